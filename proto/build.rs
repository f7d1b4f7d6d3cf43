fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=patois.proto");
    let descriptors = std::path::Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("descriptors.bin");
    tonic_prost_build::configure().file_descriptor_set_path(descriptors).compile_protos(&["patois.proto"], &["."])
}
