//! An etcd that wants TLS, a client's certificate and a password.

use std::process::Command;

use etcd_client::{Certificate, Client, ConnectOptions, Identity, Permission, TlsOptions};
use patois_tests::*;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::block_on;

const PASSWORD: &str = "lower-sorbian-7";

/// One certificate serves both etcd and its client.
fn write_certificates(sandbox: &Sandbox) {
    let (mut authority, authority_key, key) =
        (CertificateParams::default(), KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    sandbox.write("ca.pem", authority.self_signed(&authority_key).unwrap().pem());
    let own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    sandbox.write("own.pem", own.signed_by(&key, &Issuer::new(authority, authority_key)).unwrap().pem());
    sandbox.write("own.key", key.serialize_pem());
}

async fn require_passwords(sandbox: &Sandbox, url: &str) -> Result<(), etcd_client::Error> {
    let tls = TlsOptions::new().ca_certificate(Certificate::from_pem(sandbox.read("ca.pem")));
    let tls = tls.identity(Identity::from_pem(sandbox.read("own.pem"), sandbox.read("own.key")));
    let mut client = Client::connect([url], Some(ConnectOptions::new().with_tls(tls))).await?;
    for name in ["root", "patois"] {
        client.user_add(name, PASSWORD, None).await?;
        client.role_add(name).await?;
        client.user_grant_role(name, name).await?;
    }
    client.role_grant_permission("patois", Permission::read_write("/patois/").with_prefix()).await?;
    client.auth_enable().await.map(drop)
}

#[test]
fn a_coordinator_uses_etcd_over_tls_with_a_password_that_it_never_shows() {
    let (sandbox, [client, peer, listen]) = (Sandbox::with_demo_data(), free_addresses());
    write_certificates(&sandbox);
    let (url, peer) = (format!("https://{client}"), format!("http://{peer}"));
    let mut command = Command::new(std::env::var_os("PATOIS_ETCD").unwrap_or("etcd".into()));
    let flags = format!(
        "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} \
         --initial-cluster default={peer} --cert-file own.pem --key-file own.key --trusted-ca-file ca.pem --client-cert-auth \
         --bcrypt-cost 4"
    );
    command.args(flags.split_whitespace()).current_dir(sandbox.path(""));
    let mut etcd = Process::spawn(command, b"");
    etcd.run_until("etcd to serve", |etcd| etcd.stderr().contains("serving client"));
    block_on(require_passwords(&sandbox, &url)).unwrap();

    let coordinator = |password, root| {
        let tls = "--etcd-ca ca.pem --etcd-cert own.pem --etcd-key own.key --etcd-user patois";
        let mut command = sandbox.command(&format!("coordinator --root {root} --listen {listen} --etcd {url} {tls}"));
        command.env("PATOIS_ETCD_PASSWORD", password);
        Process::spawn(command, b"")
    };
    let refused = coordinator("upper-sorbian-7", "root").wait().exits(1, &["authentication failed"]);
    assert!(!refused.stderr.contains("sorbian"));
    let mut leader = coordinator(PASSWORD, "root");
    leader.run_until("it leads", |leader| leader.stderr().contains("leading the cluster"));
    let id = sandbox.run(&format!("submit {MONO} --coordinator {listen}")).ok().stdout;
    assert_eq!(sandbox.run(&format!("status {id} --json --coordinator {listen}")).ok().json()["state"], "queued");
    assert!(!leader.stderr().contains("sorbian"));
    leader.signal(Signal::TERM);
    leader.wait().ok();
    coordinator(PASSWORD, "elsewhere").wait().exits(1, &["the same root"]);
    sandbox.run(&format!("coordinator --root root --listen 127.0.0.1:0 --etcd {url}")).exits(1, &["--etcd-ca"]);
}
