//! `patois doctor`: the trainer's own checks, and those that need no libtorch.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use clap::Args;
use patois_agent::libtorch::trainer_command;
use patois_coordinator::Client;
use patois_proto::trainer::{Check, Command, Device};
use serde::de::DeserializeOwned;

use crate::args::ClusterArgs;
use crate::{block_on, output};

const GIB: u64 = 1 << 30;

#[derive(Args)]
#[command(after_help = "Example:\n  patois doctor --root /scratch --gradients")]
pub struct Doctor {
    /// The folder that runs will be stored in
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// Also check that this coordinator answers
    #[arg(long, value_name = "URL", value_delimiter = ',', env = "PATOIS_COORDINATOR")]
    coordinator: Vec<String>,
    /// Your credentials for it
    #[arg(long, value_name = "FILE", env = "PATOIS_CREDENTIALS", hide_env_values = true)]
    credentials: Option<PathBuf>,
    /// Also compare the first GPU's losses and gradients with the CPU's (without a GPU, bf16 and integers with f32)
    #[arg(long)]
    gradients: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let failure = |name, error| vec![check(name, Err(error))];
        let mut checks = trainer().unwrap_or_else(|error| failure("trainer", error));
        if self.gradients {
            checks.extend(gradients().unwrap_or_else(|error| failure("gradients", error)));
        }
        checks.push(check("storage", storage(&self.root)));
        if !self.coordinator.is_empty() {
            let cluster = ClusterArgs { urls: self.coordinator.clone(), credentials: self.credentials.clone() };
            checks.push(check("coordinator", block_on(coordinator(&cluster))));
        }
        let rows = checks
            .iter()
            .map(|Check { name, ok, detail }| [if *ok { "ok" } else { "FAILED" }.into(), name.clone(), detail.clone()]);
        let printed = output::result(self.json, &checks, &output::table(rows));
        let failed = Vec::from_iter(checks.iter().filter(|check| !check.ok).map(|check| check.name.as_str()));
        ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
        printed
    }
}

fn check(name: &str, outcome: Result<String>) -> Check {
    Check { name: name.into(), ok: outcome.is_ok(), detail: outcome.unwrap_or_else(|error| format!("{error:#}")) }
}

/// The trainer's JSON, whatever its exit status: a check that fails is still reported.
fn ask<T: DeserializeOwned>(command: &Command) -> Result<T> {
    let output = trainer_command(command)?.stdin(Stdio::null()).output().context("cannot start patois-trainer")?;
    serde_json::from_slice(&output.stdout).ok().with_context(|| {
        format!("patois-trainer gave no report ({}): {}", output.status, String::from_utf8_lossy(&output.stderr).trim())
    })
}

fn trainer() -> Result<Vec<Check>> {
    let mut checks: Vec<Check> = ask(&Command::Doctor)?;
    checks.insert(0, check("trainer", Ok("patois-trainer starts, and finds libtorch".into())));
    Ok(checks)
}

fn gradients() -> Result<Vec<Check>> {
    let cpu = Device::Cpu { threads: std::thread::available_parallelism()?.get() };
    let gpus: Vec<Device> = ask(&Command::Gpus)?;
    ask(&Command::Agree { device: gpus.first().copied().unwrap_or(cpu) })
}

fn storage(root: &Path) -> Result<String> {
    let root = std::path::absolute(root)?;
    let name = root.display();
    tempfile::tempfile_in(&root)
        .and_then(|mut file| file.write_all(b"patois").and_then(|()| file.sync_all()))
        .with_context(|| format!("cannot write in {name}; name a folder of your own with --root"))?;
    let disk = rustix::fs::statvfs(&root).with_context(|| format!("cannot measure the free space in {name}"))?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let shown = format!("{:.1} GiB free", free as f64 / GIB as f64);
    ensure!(free >= GIB, "{name} has only {shown}; make room for shards and checkpoints, 1 GiB at the least");
    Ok(format!("{name} is writable, with {shown}"))
}

async fn coordinator(cluster: &ClusterArgs) -> Result<String> {
    let jobs = Client::connect(&cluster.coordinators()?).await?.jobs().await?;
    Ok(format!("{} has a leader; jobs: {}", cluster.urls.join(","), jobs.len()))
}
