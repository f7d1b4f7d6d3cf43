//! A model's files on the Hugging Face Hub, kept in the cache that its other clients use.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hf_hub::{Cache, CacheRepo};
use patois_corpus::write_atomically;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Method, StatusCode, redirect};

const ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const COMMIT_HEADER: &str = "x-repo-commit";

pub struct Repository {
    name: String,
    cache: CacheRepo,
    token: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| matches!(value.to_lowercase().as_str(), "1" | "true" | "yes" | "on"))
}

impl Repository {
    /// `None` if no model can have that name.
    pub fn named(name: &str) -> Option<Self> {
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let home = match (variable("HF_HOME"), variable("XDG_CACHE_HOME")) {
            (None, Some(caches)) => Cache::new(PathBuf::from(caches).join("huggingface/hub")),
            _ => Cache::from_env(),
        };
        let token = variable("HF_TOKEN").or_else(|| home.token()).filter(|_| !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        let cache = variable("HF_HUB_CACHE").map_or(home, |folder| Cache::new(folder.into())).model(name.to_owned());
        name.splitn(2, '/').all(is_word).then(|| Self { name: name.to_owned(), cache, token })
    }

    /// Downloads it unless it is cached. All files are of one commit: that of the cached config.json.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        if let Some(path) = self.cache.get(name) {
            return Ok(Some(path));
        }
        let config = self.cache.get("config.json");
        let pinned = config.as_ref().and_then(|path| path.parent()?.file_name()?.to_str());
        if is_set("HF_HUB_OFFLINE") {
            ensure!(pinned.is_some(), "it is no folder, and is not in Hugging Face's cache; unset HF_HUB_OFFLINE");
            return Ok(None);
        }
        let commit = pinned.map_or_else(|| self.newest_commit(), |commit| Ok(commit.to_owned()))?;
        let mut response = self.send(self.request(Method::GET, &commit, name, redirect::Policy::default())?)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        ensure_granted(&response)?;
        if let Some(megabytes @ 1..) = response.content_length().map(|bytes| bytes / 1_000_000) {
            eprintln!("downloading {name} ({megabytes} MB)");
        }
        let path = self.cache.pointer_path(&commit).join(name);
        let cut_short = || format!("the download of {name} broke off; run the command again");
        write_atomically(&path, |file| response.copy_to(file).map(drop).with_context(cut_short))?;
        self.cache.create_ref(&commit)?;
        Ok(Some(path))
    }

    /// hf-hub's own client looks for it in the answer to a GET, where mirrors leave it out.
    fn newest_commit(&self) -> Result<String> {
        // A renamed model redirects to its new name. A file's own redirect is the answer.
        let renamed = redirect::Policy::custom(|attempt| {
            let is_renamed = attempt.url().path().ends_with("/resolve/main/config.json");
            if is_renamed && attempt.previous().len() < 10 { attempt.follow() } else { attempt.stop() }
        });
        let response = self.send(self.request(Method::HEAD, "main", "config.json", renamed)?)?;
        ensure_granted(&response)?;
        let commit = response.headers().get(COMMIT_HEADER).and_then(|commit| commit.to_str().ok());
        let commit =
            commit.filter(|commit| !commit.is_empty() && commit.bytes().all(|digit| digit.is_ascii_hexdigit()));
        Ok(commit.context("the Hub's answer names no commit; check HF_ENDPOINT")?.to_owned())
    }

    fn request(&self, method: Method, revision: &str, file: &str, policy: redirect::Policy) -> Result<RequestBuilder> {
        // It fails only if there is one already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but all TLS here is built on it")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // It bounds each wait for data, and not the whole download.
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let timeout = Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
        let client = Client::builder().redirect(policy).timeout(timeout).build()?;
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT.to_owned());
        Ok(client
            .request(method, format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name)))
    }

    fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        // A URL may hold a password or a signature.
        request.send().map_err(reqwest::Error::without_url).context(
            "it is no folder, and the Hub cannot be reached; check the network and HF_ENDPOINT, or set HF_HUB_OFFLINE=1 \
             to use only the cache",
        )
    }
}

fn ensure_granted(response: &Response) -> Result<()> {
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            bail!("it is no folder, and the Hub answers {status}; check the name, and for a private model set HF_TOKEN")
        }
        status if status.is_client_error() || status.is_server_error() => bail!("the Hub answers {status}; try later"),
        _ => Ok(()),
    }
}
