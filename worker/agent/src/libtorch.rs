//! Finds `patois-trainer` and the libtorch that it needs, so that users never set a library path.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result, ensure};
use patois_proto::trainer::{Command, Device};

/// The trainer's process, ready to be given its standard streams and started.
pub fn trainer_command(command: &Command) -> Result<process::Command> {
    let trainer = env::current_exe()?.with_file_name("patois-trainer");
    ensure!(
        trainer.is_file(),
        "{} is missing, and this command needs it: keep it beside `patois`, or install both with `pip install .` in \
         Patois's sources (`cargo install` gives only the client and the coordinator)",
        trainer.display()
    );
    let torch = find_torch(&trainer)?;
    check_version(&torch)?;
    check_cuda(&torch, &trainer)?;

    let mut libraries = vec![torch.join("lib")];
    libraries.extend(link_nccl(&torch, &env::temp_dir())?);
    // An empty entry would mean the working folder.
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    libraries.extend(env::split_paths(&inherited).filter(|folder| !folder.as_os_str().is_empty()));

    let mut child = process::Command::new(trainer);
    child.arg(serde_json::to_string(command)?).env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
    if matches!(command, Command::Serve { .. }) {
        // Making a backtrace takes memory, and deadlocks in a trainer that has just run out of it.
        child.env("RUST_BACKTRACE", "0");
    }
    if let Command::Serve { device: Device::Cpu { threads }, .. } = command {
        child.envs(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"].map(|name| (name, threads.to_string())));
    }
    Ok(child)
}

fn pinned_version() -> &'static str {
    let requirements = include_str!("../../../scripts/requirements.txt");
    requirements.lines().find_map(|line| line.strip_prefix("torch==")).expect("the requirements pin torch")
}

fn cure() -> String {
    let version = pinned_version();
    format!("run `pip install torch=={version}`, or set LIBTORCH to the `torch` folder of that release")
}

fn holds_libtorch(folder: &Path) -> bool {
    folder.join("lib/libtorch_cpu.so").is_file()
}

fn find_torch(trainer: &Path) -> Result<PathBuf> {
    if let Some(chosen) = env::var_os("LIBTORCH").filter(|chosen| !chosen.is_empty()).map(PathBuf::from) {
        ensure!(holds_libtorch(&chosen), "LIBTORCH={} has no lib/libtorch_cpu.so: {}", chosen.display(), cure());
        return Ok(std::path::absolute(chosen)?);
    }
    // pip puts the programs beside their environment's Python, which need not be on the path.
    let found = torch_of_python(&trainer.with_file_name("python3"))
        .or_else(|| torch_of_build(trainer))
        .or_else(|| torch_of_python(Path::new("python3")));
    found.with_context(|| format!("libtorch was not found, and `python3` has no torch: {}", cure()))
}

/// The build may have been on another machine, or in a temporary folder. So here a stranger may own that path.
fn torch_of_build(trainer: &Path) -> Option<PathBuf> {
    let torch = Path::new(option_env!("LIBTORCH")?);
    let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|found| found.uid());
    let trusted = [Some(0), owner(trainer), owner(Path::new("/proc/self/"))];
    (holds_libtorch(torch) && torch.ancestors().all(|folder| trusted.contains(&owner(folder)))).then(|| torch.into())
}

/// Importing torch would take seconds. The working folder is left out of the search, since it is not to be trusted.
fn torch_of_python(python: &Path) -> Option<PathBuf> {
    let script = "import sys; sys.path = [entry for entry in sys.path if entry]; import importlib.util; \
                  print(importlib.util.find_spec('torch').submodule_search_locations[0], end='')";
    let output = process::Command::new(python).args(["-c", script]).output().ok()?;
    let torch = PathBuf::from(OsString::from_vec(output.stdout));
    (output.status.success() && holds_libtorch(&torch)).then_some(torch)
}

/// pip takes a CPU-only build for the pinned release, but a trainer that was linked to CUDA cannot load with it.
fn check_cuda(torch: &Path, trainer: &Path) -> Result<()> {
    const LIBRARY: &str = "libtorch_cuda.so";
    if torch.join("lib").join(LIBRARY).is_file() {
        return Ok(());
    }
    // A program names the libraries that it needs near its start, before any string of its own.
    let mut start = Vec::new();
    File::open(trainer)?.take(1 << 16).read_to_end(&mut start)?;
    ensure!(
        !start.windows(LIBRARY.len()).any(|name| name == LIBRARY.as_bytes()),
        "{} is a CPU-only torch, but this Patois was built for the one with CUDA, which needs no GPU either: run \
         `pip install --force-reinstall torch=={}`, or build Patois with LIBTORCH set to this folder",
        torch.display(),
        pinned_version()
    );
    Ok(())
}

/// libtorch has no stable ABI: another release fails to load, or worse, loads.
fn check_version(torch: &Path) -> Result<()> {
    let of_wheel = || {
        let module = fs::read_to_string(torch.join("version.py")).ok()?;
        let value = module.lines().find_map(|line| line.strip_prefix("__version__ = "))?;
        Some(value.trim_matches(['\'', '"']).to_owned())
    };
    let of_archive = || fs::read_to_string(torch.join("build-version")).ok();
    let (folder, pinned) = (torch.display(), pinned_version());
    let found = of_wheel().or_else(of_archive);
    let found = found.with_context(|| format!("{folder} does not say which torch it is: {}", cure()))?;
    let found = found.trim();
    ensure!(
        found.split('+').next() == Some(pinned),
        "{folder} is torch {found}, but Patois needs {pinned}: {}",
        cure()
    );
    Ok(())
}

/// The wheel has only `libnccl.so.2`, a name that cudarc never tries. Gives a folder that holds a `libnccl.so`.
fn link_nccl(torch: &Path, temporary: &Path) -> Result<Option<PathBuf>> {
    let Ok(nccl) = torch.join("../nvidia/nccl/lib/libnccl.so.2").canonicalize() else { return Ok(None) };
    let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(&nccl);
    let folder = private_folder(temporary)?.join(format!("{key:016x}"));
    unless_there(fs::create_dir(&folder))
        .and_then(|()| unless_there(symlink(&nccl, folder.join("libnccl.so"))))
        .with_context(|| format!("cannot link NCCL into {}", folder.display()))?;
    Ok(Some(folder))
}

/// Libraries are loaded from here, so nobody else may be able to write to it.
fn private_folder(temporary: &Path) -> Result<PathBuf> {
    let user = fs::metadata("/proc/self")?.uid();
    let folder = temporary.join(format!("patois-libraries-{user}"));
    let cure = "set TMPDIR to a folder of your own";
    unless_there(DirBuilder::new().mode(0o700).create(&folder))
        .with_context(|| format!("cannot create {}: {cure}", folder.display()))?;
    let found = fs::symlink_metadata(&folder)?;
    let private = found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0;
    ensure!(private, "{} is not private to this user: remove it, or {cure}", folder.display());
    Ok(folder)
}

fn unless_there(created: io::Result<()>) -> io::Result<()> {
    created.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_the_pinned_release_is_accepted() {
        let torch = tempfile::tempdir().unwrap();
        let check = |version: &str| {
            fs::write(torch.path().join("version.py"), format!("__version__ = '{version}'\n")).unwrap();
            check_version(torch.path())
        };
        check(pinned_version()).unwrap();
        check(&format!("{}+cu130", pinned_version())).unwrap();
        let message = check("2.1.0+cpu").unwrap_err().to_string();
        assert!(message.contains("is torch 2.1.0+cpu") && message.contains("pip install torch=="), "{message}");
    }

    #[test]
    fn nccl_is_linked_in_a_private_folder_or_not_at_all() {
        let root = tempfile::tempdir().unwrap();
        let (root, torch) = (root.path(), root.path().join("torch"));
        fs::create_dir(&torch).unwrap();
        assert_eq!(link_nccl(&torch, root).unwrap(), None);

        fs::create_dir_all(root.join("nvidia/nccl/lib")).unwrap();
        fs::write(root.join("nvidia/nccl/lib/libnccl.so.2"), "library").unwrap();
        let folder = link_nccl(&torch, root).unwrap().unwrap();
        assert_eq!(fs::read_to_string(folder.join("libnccl.so")).unwrap(), "library");
        assert_eq!(link_nccl(&torch, root).unwrap().as_ref(), Some(&folder));

        fs::set_permissions(folder.parent().unwrap(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(link_nccl(&torch, root).unwrap_err().to_string().contains("not private"));
    }
}
