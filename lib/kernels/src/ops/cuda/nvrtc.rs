//! Compiles the kernels when a process starts, with the NVRTC that comes with torch, and queues them on a GPU.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Result, ensure};
use cudarc::driver::result as driver;
use cudarc::driver::sys::CUfunction;
use cudarc::nvrtc::{result as nvrtc, sys};
use tch::{Device, Kind, Tensor};

use super::kernels::{Launch, NAMES, SOURCE};
use crate::shim::{Gpu, stream};

/// NVRTC lies beside the CUDA runtime that libtorch loads, which is not on the library path. Once they are loaded,
/// cudarc finds NVRTC by name, and NVRTC its built-ins.
fn load_nvrtc() -> Result<()> {
    // SAFETY: these are libtorch's own libraries, and `dladdr` gives a string that lives as long as they do.
    unsafe {
        let (libtorch, mut runtime) = (libc::dlopen(c"libtorch_cuda.so".as_ptr(), libc::RTLD_LAZY), std::mem::zeroed());
        let found =
            !libtorch.is_null() && libc::dladdr(libc::dlsym(libtorch, c"cudaMalloc".as_ptr()), &mut runtime) != 0;
        ensure!(found, "this libtorch was built without CUDA");
        let runtime = Path::new(OsStr::from_bytes(CStr::from_ptr(runtime.dli_fname).to_bytes()));
        for name in ["libnvrtc-builtins.so.13.0", "libnvrtc.so.13"] {
            libc::dlopen(
                CString::new(runtime.with_file_name(name).into_os_string().into_vec())?.as_ptr(),
                libc::RTLD_LAZY,
            );
        }
        ensure!(
            sys::is_culib_present(),
            "libnvrtc.so.13 is neither beside {} nor on the library path",
            runtime.display()
        );
    }
    Ok(())
}

/// Machine code, so that the driver need not be as new as the compiler.
pub fn compile((major, minor): (i32, i32)) -> Result<Vec<u8>> {
    load_nvrtc()?;
    let (source, mut code) = (CString::new(SOURCE)?, Vec::new());
    let program = nvrtc::create_program(&source, Some(c"kernels.cu"))?;
    // SAFETY: the program is destroyed last, and `code` has the size that NVRTC names.
    unsafe {
        let compiled = nvrtc::compile_program(program, &[format!("-arch=sm_{major}{minor}"), "-std=c++17".into()]);
        let log = nvrtc::get_program_log(program)?;
        ensure!(compiled.is_ok(), "NVRTC: {}", CStr::from_ptr(log.as_ptr()).to_string_lossy());
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        code.resize(size, 0_u8);
        sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
        nvrtc::destroy_program(program)?;
    }
    Ok(code)
}

/// It stays loaded for as long as the process lives.
pub struct Module {
    index: usize,
    /// Each a `CUfunction`.
    functions: HashMap<&'static str, usize>,
}

impl Module {
    pub fn load(index: usize) -> Result<Self> {
        let code = compile(Gpu::describe(index)?.capability)?;
        // libtorch's first kernel makes its context this thread's current one, and the module goes there.
        let _ = Tensor::f_ones([1], (Kind::Float, Device::Cuda(index)))?;
        // SAFETY: NVRTC has just made this image, and the module is never unloaded.
        let module = unsafe { driver::module::load_data(code.as_ptr().cast()) }?;
        let function =
            |name| Ok((name, unsafe { driver::module::get_function(module, CString::new(name)?) }? as usize));
        Ok(Self { index, functions: NAMES.into_iter().map(function).collect::<Result<_>>()? })
    }
}

impl Launch for Module {
    fn device(&self) -> Device {
        Device::Cuda(self.index)
    }

    unsafe fn launch(&self, name: &str, blocks: u32, threads: u32, arguments: &mut [*mut c_void]) {
        let function = self.functions[name] as CUfunction;
        let launched = stream::current(self.index).and_then(|stream| {
            // SAFETY: the caller's promise.
            Ok(unsafe {
                driver::launch_kernel(function, (blocks, 1, 1), (threads, 1, 1), 0, stream.cast(), arguments)
            }?)
        });
        launched.unwrap_or_else(|error| panic!("the CUDA kernel {name} failed: {error:#}"));
    }
}
