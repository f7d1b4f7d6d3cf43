//! A `patois coordinator` process, and what Linux tells of it.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// `/proc` counts in these, whatever the kernel's own rate.
const TICKS_A_SECOND: f64 = 100.0;

/// Killed when dropped.
pub struct Coordinator(Child);

impl Coordinator {
    pub fn start(etcd: &str, listen: &str, root: &Path) -> Result<Self> {
        let binary = std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.join("patois");
        let mut command = Command::new(&binary);
        command.args(["coordinator", "--etcd", etcd, "--listen", listen, "--root"]).arg(root).stdout(Stdio::null());
        Ok(Self(command.spawn().with_context(|| format!("cannot start {}; run `make build`", binary.display()))?))
    }

    /// User and system time, of all its threads.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        stat.split(' ').skip(13).take(2).map(|ticks| Ok(ticks.parse::<f64>()? / TICKS_A_SECOND)).sum()
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let kib =
            status.split_whitespace().skip_while(|word| *word != "VmRSS:").nth(1).context("the leader has died")?;
        Ok(kib.parse::<f64>()? * 1024.0)
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
