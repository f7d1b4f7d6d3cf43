//! The kernels without a GPU: NVRTC compiles them, and the same source runs on the CPU under `cuda/emulation.h`.

use std::ffi::{CString, c_void};
use std::process::Command;

use tch::{Device, Kind, Tensor};

use super::kernels::{Kernels, Launch, NAMES, SOURCE};
use super::{Cuda, compare, compare_kernels};

#[test]
#[cfg_attr(not(libtorch_has_cuda), ignore = "NVRTC comes with a CUDA build of torch")]
fn every_kernel_compiles_for_an_h100() {
    let code = super::nvrtc::compile((9, 0)).unwrap();
    for name in NAMES {
        assert!(String::from_utf8_lossy(&code).contains(&format!(".text.{name}\0")), "{name}");
    }
    assert_eq!(SOURCE.matches("__global__").count(), NAMES.len());
}

/// A library from `dlopen`.
struct Emulation(usize);

impl Emulation {
    fn build() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [source, library] = ["kernels.cpp", "kernels.so"].map(|name| folder.path().join(name));
        let entries = NAMES.map(|name| format!("EMULATE({name})\n")).concat();
        std::fs::write(&source, [include_str!("../../../cuda/emulation.h"), SOURCE, &entries].concat()).unwrap();
        let mut compiler = Command::new("c++");
        let output =
            compiler.args(["-std=c++20", "-shared", "-fPIC", "-o"]).args([&library, &source]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // SAFETY: it was built just now, from our own source.
        let library =
            unsafe { libc::dlopen(CString::new(library.to_str().unwrap()).unwrap().as_ptr(), libc::RTLD_NOW) };
        assert!(!library.is_null());
        Self(library as usize)
    }
}

impl Launch for Emulation {
    fn device(&self) -> Device {
        Device::Cpu
    }

    unsafe fn launch(&self, name: &str, blocks: u32, threads: u32, arguments: &mut [*mut c_void]) {
        type Entry = unsafe extern "C" fn(u32, u32, *mut *mut c_void, usize);
        // SAFETY: `EMULATE` gives every entry this type.
        unsafe {
            let entry = libc::dlsym(self.0 as *mut c_void, CString::new(format!("emulate_{name}")).unwrap().as_ptr());
            std::mem::transmute::<*mut c_void, Entry>(entry)(blocks, threads, arguments.as_mut_ptr(), arguments.len());
        }
    }
}

#[test]
fn the_emulated_kernels_match_their_plain_forms() {
    tch::manual_seed(1);
    let kernels = Kernels(Box::new(Emulation::build()));
    let x = Tensor::randn([70, 264], (Kind::BFloat16, Device::Cpu));
    let sums = Tensor::ones([264], (Kind::Float, Device::Cpu));
    kernels.add_column_sums(&x, &sums);
    assert!(compare::error(&[sums], &[x.sum_dim_intlist(0, false, Kind::Float) + 1]) < 1e-5);
    for (name, error) in compare_kernels(&Cuda(Some(kernels)), Device::Cpu) {
        assert!(error < 0.02, "{name} is off by {error}");
    }
}
