//! A real S3 server, SeaweedFS, with one bucket and one pair of keys. It listens on loopback, behind a relay.
#![allow(dead_code, reason = "each test binary uses a part")]

mod relay;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;

use patois_tests::{Process, free_addresses};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use relay::Relay;

pub const ACCESS_KEY: &str = "patois-test-access-key";
pub const SECRET_KEY: &str = "patois-test-secret-key";
const ROOT: &str = "patois/cluster";

/// Killed when dropped.
pub struct S3Server {
    pub relay: Relay,
    /// Serves the same files without S3's signatures.
    filer: String,
    /// It puts these in `/tmp`, whatever it is told.
    sockets: Vec<String>,
    _process: Process,
    _data: TempDir,
}

impl S3Server {
    /// Returns when it takes files. Clients reach it at `host`.
    pub fn start_on(host: &str) -> Self {
        let data = tempfile::tempdir().unwrap();
        let keys = json!({"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY});
        let identity = json!({"name": "patois", "credentials": [keys], "actions": ["Read", "Write", "List"]});
        std::fs::write(data.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        let mut command = Command::new(std::env::var_os("PATOIS_WEED").expect("source scripts/env.sh for PATOIS_WEED"));
        let flags = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
            -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=1MiB -filer.localSocket=filer.sock \
            -s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0";
        command.args(flags.split_whitespace()).current_dir(data.path()).env_clear();
        // A second volume would be made only after 15 s of warming up, and writes would wait for it.
        command.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let addresses = free_addresses::<8>();
        let (mut ports, mut sockets) = (addresses.iter().flat_map(|address| address.rsplit(':').next()), Vec::new());
        for part in ["s3", "filer", "master", "volume"] {
            let (http, grpc) = (ports.next().unwrap(), ports.next().unwrap());
            command.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
            sockets.push(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock"));
        }
        let [s3, _, filer, ..] = addresses.clone();
        let mut process = Process::spawn(command, b"");
        process.run_until("S3 to take files", |_| {
            TcpStream::connect(&s3).is_ok() && request(&filer, "PUT", "patois/ready", b"yes").is_some()
        });
        Self { relay: Relay::start(host, s3), filer, sockets, _process: process, _data: data }
    }

    /// For the coordinator and the workers. One that lacks the keys must not ask a cloud for some.
    pub fn env(&self) -> Vec<(String, String)> {
        let variables = [
            ("AWS_ENDPOINT", format!("http://{}", self.relay.address)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            ("AWS_METADATA_ENDPOINT", format!("http://{}", self.relay.address)),
        ];
        variables.map(|(name, value)| (name.into(), value)).into()
    }

    pub fn root(&self) -> String {
        format!("s3://{ROOT}")
    }

    /// Paths are relative to the root.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        request(&self.filer, "GET", &format!("{ROOT}/{path}"), b"")
    }

    pub fn write(&self, path: &str, content: &[u8]) {
        request(&self.filer, "PUT", &format!("{ROOT}/{path}"), content).unwrap();
    }

    /// Everything under a folder.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let listing = self.read(&format!("{folder}/?limit=1000")).and_then(|page| serde_json::from_slice(&page).ok());
        let listing: Value = listing.unwrap_or_default();
        let within = |entry: &Value| {
            let path = entry["FullPath"].as_str().unwrap().split_once(&format!("{ROOT}/")).unwrap().1;
            let is_folder = entry["Mode"].as_u64().unwrap() >> 31 == 1;
            if is_folder { self.files(path) } else { vec![path.to_owned()] }
        };
        listing["Entries"].as_array().into_iter().flatten().flat_map(within).collect()
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| drop(std::fs::remove_file(socket)));
    }
}

/// The body of the answer, if it succeeds.
fn request(filer: &str, method: &str, path: &str, body: &[u8]) -> Option<Vec<u8>> {
    let mut stream = TcpStream::connect(filer).ok()?;
    let headers = format!("Accept: application/json\r\nContent-Length: {}", body.len());
    let head = format!("{method} /buckets/{path} HTTP/1.0\r\n{headers}\r\n\r\n");
    stream.write_all(&[head.as_bytes(), body].concat()).ok()?;
    let (mut reader, mut answer) = (BufReader::new(&stream), Vec::new());
    let head = Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    // The server may otherwise keep the connection open for ten seconds.
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    if length.is_none() {
        stream.shutdown(Shutdown::Write).ok()?;
    }
    reader.take(length.unwrap_or(u64::MAX)).read_to_end(&mut answer).ok()?;
    head.first()?.starts_with("HTTP/1.0 2").then_some(answer)
}
