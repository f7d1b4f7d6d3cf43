//! The `--http` address of a coordinator or a worker.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use axum_server::tls_rustls::RustlsConfig;

use crate::credentials::Keys;

/// Answers 200 while the condition holds, and otherwise 503 with the reason.
pub fn probe(holds: impl Fn() -> bool + Clone + Send + Sync + 'static, otherwise: &'static str) -> MethodRouter {
    get(move || {
        std::future::ready(if holds() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) })
    })
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another address with --http"))
}

/// Serves the routes and `/healthz` in the background, over TLS if there are keys.
pub async fn serve(listener: TcpListener, routes: Router, keys: Option<&Keys>) -> Result<()> {
    listener.set_nonblocking(true)?;
    let (address, service) = (listener.local_addr()?, routes.route("/healthz", get("ok")).into_make_service());
    match keys {
        Some(Keys { certificate, key, .. }) => {
            let tls = RustlsConfig::from_pem(certificate.clone().into(), key.clone().into()).await;
            let tls = tls.context("the certificate or key in the credentials is damaged")?;
            tokio::spawn(axum_server::from_tcp_rustls(listener, tls)?.serve(service))
        }
        None => tokio::spawn(axum_server::from_tcp(listener)?.serve(service)),
    };
    tracing::info!("metrics at http{}://{address}/metrics", if keys.is_some() { "s" } else { "" });
    Ok(())
}
