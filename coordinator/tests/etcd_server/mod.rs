//! A real etcd on free loopback ports. The end-to-end tests use this file too.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

/// Killed when dropped.
pub struct EtcdServer {
    pub url: String,
    command: Command,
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
        let [client, peer] = free_addresses();
        Self::member(0, &client, &[peer])
    }

    /// Three members of one etcd. Returns at once.
    pub fn cluster() -> [Self; 3] {
        let addresses = free_addresses::<6>();
        let (clients, peers) = addresses.split_at(3);
        std::array::from_fn(|index| Self::member(index, &clients[index], peers))
    }

    fn member(index: usize, client: &str, peers: &[String]) -> Self {
        let (url, peer) = (format!("http://{client}"), format!("http://{}", peers[index]));
        let members = Vec::from_iter(peers.iter().enumerate().map(|(index, peer)| format!("m{index}=http://{peer}")));
        let data = tempfile::tempdir().unwrap();
        let mut command = Command::new(std::env::var_os("PATOIS_ETCD").unwrap_or("etcd".into()));
        command
            .arg("--data-dir")
            .arg(data.path().join("etcd"))
            .args(["--name", &format!("m{index}"), "--initial-cluster", &members.join(",")])
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .args(["--heartbeat-interval", "30", "--election-timeout", "300"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let process = command.spawn().expect("cannot start etcd: run `make test`, or set PATOIS_ETCD");
        Self { url, command, process, _data: data }
    }

    /// The process's id, which a restart changes.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// SIGKILL. Its data stays.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Kills it if it runs, and starts it on the same ports and data. Returns at once.
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().unwrap();
    }

    pub fn freeze(&self) {
        self.signal("STOP");
    }

    pub fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        self.kill();
    }
}
