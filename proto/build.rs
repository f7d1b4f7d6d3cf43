fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=patois.proto");
    tonic_prost_build::configure().compile_protos(&["patois.proto"], &["."])
}
