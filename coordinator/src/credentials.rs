//! A cluster's certificate and tokens, as one file for each kind of holder.
//!
//! Nothing here has `Debug`, and no error quotes a file's content, so no secret can reach a log.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::distr::{Alphanumeric, SampleString};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::access::Role;
use crate::versioned::{encode, names_in};

/// Clients check the certificate for this name, so a coordinator may have any address.
pub const SERVER_NAME: &str = "patois";
/// 256 bits.
const TOKEN_LENGTH: usize = 43;

/// The coordinator's. Keys and certificates are in PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    pub(crate) certificate: String,
    pub(crate) key: String,
    pub(crate) tokens: Vec<(Role, String)>,
}

/// A client's or a worker's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub authority: String,
    pub token: String,
}

impl Keys {
    pub fn read(path: &Path) -> Result<Self> {
        let keys: Self = read(path, "coordinator.json")?;
        ensure!(
            keys.tokens.iter().all(|(_, token)| token.len() >= TOKEN_LENGTH),
            "{} has too short a token",
            path.display()
        );
        Ok(keys)
    }
}

impl Pass {
    pub fn read(path: &Path) -> Result<Self> {
        read(path, "submitter.json, reader.json or worker.json")
    }
}

fn read<T: DeserializeOwned>(path: &Path, wanted: &str) -> Result<T> {
    let name = path.to_string_lossy();
    // What was given in a path's place may be the secret itself.
    let may_be_secret =
        name.split(|letter: char| !letter.is_ascii_alphanumeric()).any(|word| word.len() >= TOKEN_LENGTH);
    let text = fs::read_to_string(path).with_context(|| match may_be_secret {
        true => "cannot read the credentials; give the file's path, and not its content".into(),
        false => format!("cannot read the credentials {name}"),
    })?;
    let value = crate::versioned::decode(text.trim_start_matches('\u{feff}').as_bytes(), "").ok();
    value.with_context(|| {
        format!("{} is not the {wanted} that this version's `patois credentials` writes", path.display())
    })
}

/// Fills a new or empty folder, and gives its files. `hosts` are the names under which browsers reach a coordinator.
pub fn create(folder: &Path, hosts: &[String]) -> Result<Vec<PathBuf>> {
    let unusable = || format!("cannot write in {}", folder.display());
    let is_empty = names_in(folder).with_context(unusable)?.is_empty();
    ensure!(is_empty, "{} is not empty, and no credentials are overwritten; name a new folder", folder.display());
    let (authority, certificate, key) = certificates(hosts).context("cannot make a certificate for these hosts")?;
    let token = |role| (role, Alphanumeric.sample_string(&mut rand::rng(), TOKEN_LENGTH));
    let tokens = Vec::from([Role::Submitter, Role::Worker, Role::Reader].map(token));

    let mut files = vec![("ca.pem".to_owned(), authority.clone().into_bytes())];
    for (role, token) in &tokens {
        files.push((format!("{role}.json"), encode(&Pass { authority: authority.clone(), token: token.clone() })?));
        files.extend((*role == Role::Reader).then(|| ("reader.token".into(), token.clone().into_bytes())));
    }
    files.push(("coordinator.json".into(), encode(&Keys { certificate, key, tokens })?));
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(unusable)?;
    let write = |(name, content): (String, Vec<u8>)| {
        let path = folder.join(name);
        File::options().write(true).create_new(true).mode(0o600).open(&path)?.write_all(&content).map(|()| path)
    };
    files.into_iter().map(write).collect::<Result<_, _>>().with_context(unusable)
}

/// An authority, and a certificate with its key. The authority's own key is not kept, so it can vouch for nothing else.
fn certificates(hosts: &[String]) -> Result<(String, String, String)> {
    let (mut authority, authority_key) = (CertificateParams::default(), KeyPair::generate()?);
    authority.distinguished_name.push(DnType::CommonName, "Patois cluster");
    (authority.is_ca, authority.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    let names = [SERVER_NAME, "localhost", "127.0.0.1"].map(String::from).into_iter().chain(hosts.iter().cloned());
    let (mut server, key) = (CertificateParams::new(Vec::from_iter(names))?, KeyPair::generate()?);
    server.distinguished_name.push(DnType::CommonName, SERVER_NAME);
    (server.extended_key_usages, server.use_authority_key_identifier_extension) =
        (vec![ExtendedKeyUsagePurpose::ServerAuth], true);
    let root = authority.self_signed(&authority_key)?.pem();
    Ok((root, server.signed_by(&key, &Issuer::new(authority, authority_key))?.pem(), key.serialize_pem()))
}
