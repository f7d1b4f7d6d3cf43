//! The wheel, the torch that it finds, and completions.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use patois_tests::{MONO, Outcome, Process, Sandbox, TINY, binary};

use crate::repository;

fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set: run `make test`")).into()
}

fn run(sandbox: &Sandbox, program: &Path, arguments: &[&str]) -> Outcome {
    let mut command = sandbox.program(program);
    command.args(arguments);
    Process::spawn(command, b"").wait()
}

#[test]
fn the_wheel_installs_and_runs_with_its_environments_torch_and_no_variable() {
    let (sandbox, python, torch) = (Sandbox::with_demo_data(), variable("PATOIS_PYTHON"), variable("LIBTORCH"));
    let (backend, built) = (repository().join("scripts/build_backend.py"), binary("patois").with_file_name(""));
    let wheel = run(&sandbox, &python, &[backend.to_str().unwrap(), built.to_str().unwrap(), "dist"]).ok().stdout;
    run(&sandbox, &python, &["-m", "venv", "--without-pip", "venv"]).ok();
    let install = "-m pip --python venv/bin/python install --no-index --no-compile";
    let install = Vec::from_iter(install.split(' ').chain([wheel.trim()]));
    run(&sandbox, &python, &install).exits(1, &["torch=="]);
    run(&sandbox, &python, &[&install[..], &["--no-deps"]].concat()).ok();

    let patois = |arguments: &str| {
        let mut command = sandbox.program(sandbox.path("venv/bin/patois"));
        command.args(arguments.split_whitespace()).env_clear().env("HOME", sandbox.path("home"));
        command.env("OMP_WAIT_POLICY", "passive");
        Process::spawn(command, b"").wait()
    };
    let own_torch = sandbox.glob("venv/lib/python3*/site-packages")[0].join("torch");
    let other_torch = |version: &str| {
        for (file, text) in [("__init__.py", ""), ("lib/libtorch_cpu.so", ""), ("version.py", version)] {
            sandbox.write(own_torch.join(file).to_str().unwrap(), text);
        }
    };
    let train = format!("train {MONO} {TINY} --steps 2 --devices cpu:1 --out run");
    other_torch("__version__ = '2.1.0'\n");
    patois(&train).exits(1, &["is torch 2.1.0", "pip install torch=="]);
    if torch.join("lib/libtorch_cuda.so").exists() {
        other_torch(&fs::read_to_string(torch.join("version.py")).unwrap());
        patois(&train).exits(1, &["CPU-only", "pip install --force-reinstall torch=="]);
    }

    fs::remove_dir_all(&own_torch).unwrap();
    symlink(&torch, &own_torch).unwrap();
    patois(&train).ok();
    let translation = patois("translate run valid.dia --from dia --to std --beam 1").ok().stdout;
    assert_eq!(translation.lines().count(), sandbox.read("valid.dia").lines().count());

    fs::remove_file(sandbox.path("venv/bin/patois-trainer")).unwrap();
    patois(&format!("check {MONO}")).ok();
    patois(&train).exits(1, &["patois-trainer is missing", "pip install"]);
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::empty();
    sandbox.write("completions", sandbox.run("completions bash").ok().stdout);
    let script = r#"source completions; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#
        _patois patois "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (words, completion) in [(&["transl"][..], "translate"), (&["train", "--para"], "--parallel")] {
        let arguments = [&["-c", script, "patois"], words].concat();
        assert_eq!(run(&sandbox, Path::new("bash"), &arguments).ok().stdout.trim(), completion);
    }
    for shell in ["zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}")).ok().stdout.contains("translate"));
    }
}
