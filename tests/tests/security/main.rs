//! A coordinator with TLS and tokens, and what it refuses.

mod etcd;
mod machines;
mod roles;
#[path = "../s3_server/mod.rs"]
mod s3_server;

use std::path::Path;

use patois_coordinator::Coordinators;
use patois_coordinator::client::{Rpc, find_leader};
use patois_coordinator::credentials::Pass;
use patois_job::{Job, Submission};
use patois_proto::rpc::SubmitRequest;
use patois_tests::Sandbox;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(work)
}

/// A client that is not `patois`, and so checks nothing itself.
async fn bare_client(address: &str, credentials: &Path) -> Rpc {
    find_leader(&Coordinators { urls: vec![address.into()], pass: Some(Pass::read(credentials).unwrap()) })
        .await
        .unwrap()
}

/// Why a job that names this file for both its languages is refused.
async fn refusal_of(rpc: &mut Rpc, language: &str, file: &Path) -> String {
    let mut job = Job::default();
    job.data.mono.extend([language, "b"].map(|language| (language.to_owned(), vec![file.with_extension(language)])));
    let digests = job.files().into_iter().map(|file| (file, "0".into())).collect();
    let submission_json = serde_json::to_string(&Submission { job, digests, ..Default::default() }).unwrap();
    rpc.submit(SubmitRequest { submission_json }).await.unwrap_err().message().into()
}

/// Copies a pass with another token.
fn forge(sandbox: &Sandbox, from: &str, to: &str, token: &str) {
    let mut pass: serde_json::Value = serde_json::from_str(&sandbox.read(from)).unwrap();
    pass["value"]["token"] = token.into();
    sandbox.write(to, pass.to_string());
}

#[track_caller]
fn assert_no_secret(sandbox: &Sandbox, text: &str) {
    let keys: serde_json::Value = serde_json::from_str(&sandbox.read("keys/coordinator.json")).unwrap();
    let tokens = keys["value"]["tokens"].as_array().unwrap().iter().map(|token| token[1].as_str().unwrap());
    for secret in tokens.chain(keys["value"]["key"].as_str().unwrap().lines().nth(1)) {
        assert!(!text.contains(secret), "a secret has leaked into {text}");
    }
}
