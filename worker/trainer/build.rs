//! Keeps libtorch's CUDA half linked. Nothing names a symbol of it, so the linker would drop it and no GPU be seen.

use std::path::Path;

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    let libtorch = std::env::var("LIBTORCH").expect("LIBTORCH is not set: build with `make build`");
    if Path::new(&libtorch).join("lib/libtorch_cuda.so").exists() {
        println!("cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,-ltorch_cuda,--pop-state");
    }
}
