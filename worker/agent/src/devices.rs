//! Which trainers a node runs.

use std::num::NonZeroUsize;
use std::process::Stdio;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use patois_proto::trainer::{Command, Device};

use crate::libtorch::trainer_command;

const MOST_CPU_TRAINERS: usize = 256;

/// The value of `--devices`. Parses from `cpu`, `cpu:N` or GPU numbers such as `0,1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Devices {
    /// Every GPU, or else the CPU.
    #[default]
    Auto,
    /// So many trainers, which divide the cores among them.
    Cpu(usize),
    Gpus(Vec<usize>),
}

impl FromStr for Devices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = || "write cpu:N for N trainers on the CPU, or GPU numbers such as 0,1".to_string();
        if text == "cpu" {
            return Ok(Self::Cpu(1));
        }
        if let Some(count) = text.strip_prefix("cpu:") {
            return count.parse::<NonZeroUsize>().map(|count| Self::Cpu(count.get())).map_err(|_| usage());
        }
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self::Gpus).map_err(|_| usage())
    }
}

impl Devices {
    /// One device for each trainer. `Auto` gives `cpu_trainers` of them where there is no GPU.
    pub(crate) async fn resolve(&self, cpu_trainers: usize) -> Result<Vec<Device>> {
        let cores = std::thread::available_parallelism()?.get();
        match self {
            Self::Cpu(trainers) => divide(cores, *trainers),
            Self::Auto => match gpus().await? {
                gpus if gpus.is_empty() => divide(cores, cpu_trainers),
                gpus => Ok(gpus),
            },
            Self::Gpus(indices) => {
                let present = gpus().await?;
                let find = |&index| {
                    ensure!(
                        present.contains(&Device::Cuda { index }),
                        "there is no GPU {index}: libtorch sees {} here. Run `patois doctor`, or use --devices cpu:1",
                        present.len()
                    );
                    Ok(Device::Cuda { index })
                };
                indices.iter().map(find).collect()
            }
        }
    }
}

/// Shares are equal, since a gang moves at the pace of its slowest member.
fn divide(cores: usize, trainers: usize) -> Result<Vec<Device>> {
    ensure!(
        (1..=MOST_CPU_TRAINERS).contains(&trainers),
        "a node runs from 1 to {MOST_CPU_TRAINERS} CPU trainers, not {trainers}"
    );
    Ok(vec![Device::Cpu { threads: (cores / trainers).max(1) }; trainers])
}

async fn gpus() -> Result<Vec<Device>> {
    let mut command = tokio::process::Command::from(trainer_command(&Command::Gpus)?);
    let output = command.stdin(Stdio::null()).output().await.context("cannot start patois-trainer")?;
    ensure!(
        output.status.success(),
        "patois-trainer could not list the GPUs ({}); run `patois doctor`\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    serde_json::from_slice(&output.stdout).context("patois-trainer's list of GPUs is unreadable")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_parse_or_are_refused() {
        assert_eq!("cpu".parse(), Ok(Devices::Cpu(1)));
        assert_eq!("cpu:3".parse(), Ok(Devices::Cpu(3)));
        assert_eq!("2,0,0".parse(), Ok(Devices::Gpus(vec![2, 0, 0])));
        for bad in ["", "cpu:0", "cpu:x", "gpu", "0,", "-1"] {
            assert!(bad.parse::<Devices>().is_err(), "{bad}");
        }
    }

    #[test]
    fn every_cpu_trainer_gets_an_equal_share_and_at_least_a_thread() {
        assert_eq!(divide(7, 2).unwrap(), [Device::Cpu { threads: 3 }; 2]);
        assert_eq!(divide(2, 3).unwrap(), [Device::Cpu { threads: 1 }; 3]);
        assert!(divide(2, 0).is_err() && divide(2, 100_000).is_err());
    }
}
