//! Compiles the C++ shim. Only its graphs need CUDA's headers, and only where libtorch has CUDA.

use std::path::Path;

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    println!("cargo::rerun-if-env-changed=CUDA_HOME");
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rustc-check-cfg=cfg(libtorch_has_cuda)");
    let libtorch = std::env::var("LIBTORCH").expect("LIBTORCH is not set: build with `make build`");
    let mut shim = cc::Build::new();
    shim.cpp(true)
        .std("c++17")
        .opt_level(1)
        .include("shim/stubs")
        .flag(format!("-isystem{libtorch}/include"))
        .define("USE_DISTRIBUTED", None)
        .define("USE_C10D_GLOO", None)
        .files(["shim/tensor.cpp", "shim/collective.cpp", "shim/graph.cpp"]);
    let has_cuda = Path::new(&libtorch).join("lib/libtorch_cuda.so").exists();
    if has_cuda {
        // Of the wheels that come with torch, NVIDIA's lacks the `crt` folder, which Triton's has.
        shim.define("LIBTORCH_HAS_CUDA", None)
            .flag(format!("-isystem{libtorch}/../nvidia/cu13/include"))
            .flag(format!("-isystem{libtorch}/../triton/backends/nvidia/include"))
            .flag(format!("-isystem{}/include", std::env::var("CUDA_HOME").as_deref().unwrap_or("/usr/local/cuda")));
    }
    shim.compile("patois_shim");
    if has_cuda {
        println!("cargo::rustc-cfg=libtorch_has_cuda");
        println!("cargo::rustc-link-lib=c10_cuda");
    }
}
