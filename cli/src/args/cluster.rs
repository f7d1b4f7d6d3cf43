//! The flags that name devices, coordinators, jobs and nodes.

use std::path::PathBuf;

use clap::Args;
use patois_agent::Devices;
use patois_coordinator::Coordinators;
use patois_coordinator::credentials::Pass;

#[derive(Args)]
pub struct DeviceArgs {
    /// GPU numbers such as 0,1, or cpu:N for N trainers on the CPU [default: every GPU, or else the CPU]
    #[arg(long)]
    devices: Option<Devices>,
}

impl DeviceArgs {
    pub fn chosen(self) -> Devices {
        self.devices.unwrap_or_default()
    }
}

#[derive(Args)]
pub struct ClusterArgs {
    /// The coordinator, or several with commas between them
    #[arg(long = "coordinator", value_name = "URL", value_delimiter = ',', env = "PATOIS_COORDINATOR")]
    #[arg(default_value = patois_coordinator::DEFAULT_URL)]
    pub urls: Vec<String>,
    /// Your file from `patois credentials`, for a coordinator that has them
    #[arg(long, value_name = "FILE", env = "PATOIS_CREDENTIALS", hide_env_values = true)]
    pub credentials: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn coordinators(&self) -> anyhow::Result<Coordinators> {
        Ok(Coordinators { urls: self.urls.clone(), pass: self.credentials.as_deref().map(Pass::read).transpose()? })
    }
}

#[derive(Args)]
pub struct ClientArgs {
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Target {
    /// The job's id, as `submit` printed it
    pub id: String,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(Args)]
pub struct NodeArgs {
    /// A worker's name or host, as `workers` prints them
    pub node: String,
    #[command(flatten)]
    pub client: ClientArgs,
}
