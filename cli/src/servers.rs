//! `patois coordinator`, `worker` and `credentials`.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use patois_agent::cache;
use patois_coordinator::credentials::{self, Keys};
use patois_coordinator::store::EtcdAccess;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::args::{ClusterArgs, DeviceArgs};
use crate::{block_on, output};

#[derive(Args)]
#[command(after_help = "Example:\n  patois coordinator --root /shared/patois --http 127.0.0.1:7701")]
pub struct Coordinator {
    /// Storage: a folder that every worker sees at the same path, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "DIR|URL")]
    root: PathBuf,
    /// Where clients and workers connect; off loopback it needs --credentials
    #[arg(long, value_name = "ADDR", default_value = patois_coordinator::DEFAULT_LISTEN)]
    listen: SocketAddr,
    /// Serve the status page, /metrics and probes here; off loopback it needs --credentials
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// The coordinator.json of `patois credentials`; turns on TLS and tokens
    #[arg(long, value_name = "FILE", env = "PATOIS_CREDENTIALS", hide_env_values = true)]
    credentials: Option<PathBuf>,
    /// The largest file that a job may upload
    #[arg(long, value_name = "SIZE", default_value = "64GiB")]
    max_upload: ByteSize,
    /// etcd's members
    #[arg(long, value_name = "URL", value_delimiter = ',', default_value = patois_coordinator::DEFAULT_ETCD)]
    etcd: Vec<String>,
    /// The authority of etcd's certificates, in PEM
    #[arg(long, value_name = "FILE")]
    etcd_ca: Option<PathBuf>,
    /// A client certificate for etcd, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["etcd_key", "etcd_ca"])]
    etcd_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// A user of etcd, whose password is in PATOIS_ETCD_PASSWORD
    #[arg(long, value_name = "NAME")]
    etcd_user: Option<String>,
    #[command(flatten)]
    pub logs: Logs,
}

#[derive(Args)]
#[command(after_help = "Example:\n  patois worker --coordinator http://127.0.0.1:7700 --devices 0,1")]
pub struct Worker {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    devices: DeviceArgs,
    /// Serve /metrics and probes here
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// The address at which other workers reach this one
    #[arg(long, value_name = "HOST", default_value = patois_agent::DEFAULT_ADVERTISE)]
    advertise: String,
    /// For `patois workers` and `patois drain` [default: the host's name and the process id]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// Holds this node's copies of what lies in S3 [default: ~/.cache/patois/storage]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// The most that it holds
    #[arg(long, value_name = "SIZE", default_value = "100GiB")]
    cache_size: ByteSize,
    #[command(flatten)]
    pub logs: Logs,
}

#[derive(Args)]
pub struct Logs {
    /// Of the log on standard error
    #[arg(long, value_name = "FORMAT", env = "PATOIS_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Other commands than servers have no format, and show only warnings. Libraries' lines, which may quote a request's
/// headers, are never shown.
pub fn start_logging(format: Option<LogFormat>) {
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = match format {
        Some(LogFormat::Json) => lines.json().flatten_event(true).boxed(),
        Some(LogFormat::Text) => lines.boxed(),
        None => lines.without_time().boxed(),
    };
    let ours = Targets::new().with_target("patois", if format.is_some() { Level::INFO } else { Level::WARN });
    tracing_subscriber::registry().with(lines).with(ours).init();
}

impl Coordinator {
    pub fn run(self) -> Result<()> {
        let Self { root, listen, http, credentials, max_upload, .. } = self;
        let read = |path: Option<PathBuf>| {
            path.map(|path| fs::read(&path).with_context(|| format!("cannot read {}", path.display()))).transpose()
        };
        // The variable's own error would quote it.
        let password = || std::env::var("PATOIS_ETCD_PASSWORD").ok().context("--etcd-user needs PATOIS_ETCD_PASSWORD");
        let etcd = EtcdAccess {
            urls: self.etcd,
            authority: read(self.etcd_ca)?,
            identity: read(self.etcd_cert)?.zip(read(self.etcd_key)?),
            login: self.etcd_user.map(|user| password().map(|password| (user, password))).transpose()?,
        };
        let (keys, max_upload) = (credentials.as_deref().map(Keys::read).transpose()?, max_upload.as_u64());
        block_on(patois_coordinator::serve(patois_coordinator::Options { etcd, listen, http, root, keys, max_upload }))
    }
}

impl Worker {
    pub fn run(self) -> Result<()> {
        let Self { cluster, devices, http, advertise, name, cache, cache_size, .. } = self;
        let folder = cache.or_else(|| Some(dirs::cache_dir()?.join("patois/storage"))).context("give --cache DIR")?;
        let cache = cache::Settings { folder: std::path::absolute(folder)?, bytes: cache_size.as_u64() };
        let (coordinators, devices) = (cluster.coordinators()?, devices.chosen());
        block_on(patois_agent::work(patois_agent::Options { coordinators, devices, http, advertise, name, cache }))
    }
}

pub fn credentials(folder: &Path, hosts: &[String]) -> Result<()> {
    let files = credentials::create(folder, hosts)?;
    output::text(&String::from_iter(files.iter().map(|file| output::quoted(file) + "\n")))?;
    output::note("Give each coordinator, worker and user only their own .json file, as --credentials FILE.\n");
    Ok(())
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_word = (1..=100).contains(&text.len()) && !text.chars().any(|c| c.is_whitespace() || c.is_control());
    if is_word { Ok(text.into()) } else { Err("give one word of at most 100 bytes") }
}

pub fn host(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.*".contains(&byte));
    if is_name || text.parse::<std::net::IpAddr>().is_ok() {
        Ok(text.into())
    } else {
        Err("give a host's name or address, without a port")
    }
}
