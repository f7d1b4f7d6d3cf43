//! A real etcd on free loopback ports. The end-to-end tests use this file too.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

/// Killed when dropped.
pub struct EtcdServer {
    pub url: String,
    process: Child,
    _data: tempfile::TempDir,
}

pub fn free_addresses<const N: usize>() -> [String; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().to_string())
}

impl EtcdServer {
    /// Returns at once; a coordinator waits for it.
    pub fn start() -> Self {
        let [url, peer] = free_addresses().map(|address| format!("http://{address}"));
        let data = tempfile::tempdir().unwrap();
        let process = Command::new(std::env::var_os("PATOIS_ETCD").unwrap_or("etcd".into()))
            .arg("--data-dir")
            .arg(data.path().join("etcd"))
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .args(["--initial-cluster", &format!("default={peer}")])
            .args(["--heartbeat-interval", "20", "--election-timeout", "200"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("cannot start etcd: run `make test`, or set PATOIS_ETCD");
        Self { url, process, _data: data }
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
