//! Compiles the C++ shim. It reaches CUDA through libtorch's device-neutral interfaces, so it needs no CUDA headers
//! and builds against a CPU-only libtorch too.

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    println!("cargo::rerun-if-changed=shim");
    let libtorch = std::env::var("LIBTORCH").expect("LIBTORCH is not set: build with `make build`");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .include("shim/stubs")
        .flag(format!("-isystem{libtorch}/include"))
        .define("USE_DISTRIBUTED", None)
        .define("USE_C10D_GLOO", None)
        .files(["shim/tensor.cpp", "shim/collective.cpp"])
        .compile("patois_shim");
}
