//! Who may do what. Every request passes here before its body is read.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt, Host};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::credentials::Keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Submitter,
    Worker,
    Reader,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

const READERS: &[Role] = &[Role::Reader, Role::Submitter];

/// `None` on a coordinator without credentials, which listens on loopback only.
pub type Gate = Option<Arc<Keys>>;

/// A call that is not named here is a submitter's.
fn allowed(call: &str) -> &'static [Role] {
    match call {
        "Greet" => &[Role::Reader, Role::Submitter, Role::Worker],
        "Work" => &[Role::Worker],
        "GetJob" | "ListJobs" | "ReadLog" | "ListWorkers" | "ListCheckpoints" => READERS,
        _ => &[Role::Submitter],
    }
}

/// A browser can send a token only as a password.
fn role_of(keys: &Keys, headers: &HeaderMap) -> Option<Role> {
    let bearer = headers.typed_get::<Authorization<Bearer>>().map(|bearer| bearer.token().to_owned());
    let given = bearer.or_else(|| Some(headers.typed_get::<Authorization<Basic>>()?.password().to_owned()))?;
    keys.tokens.iter().find(|(_, token)| token.as_bytes().ct_eq(given.as_bytes()).into()).map(|(role, _)| *role)
}

pub async fn guard_calls(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let allowed = allowed(request.uri().path().rsplit('/').next().unwrap_or_default());
    let refusal = match gate.map(|keys| role_of(&keys, request.headers())) {
        Some(None) => {
            tonic::Status::unauthenticated("the token is missing or wrong; give this cluster's --credentials")
        }
        Some(Some(role)) if !allowed.contains(&role) => tonic::Status::permission_denied(format!(
            "a {role}'s credentials do not allow this; use {}.json",
            allowed[0]
        )),
        _ => return next.run(request).await,
    };
    refusal.into_http()
}

pub async fn guard_pages(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    match gate {
        Some(keys) if !role_of(&keys, request.headers()).is_some_and(|role| READERS.contains(&role)) => {
            let advice = "Give the token in reader.token, as a bearer token or as the password for any user name.\n";
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"Patois\"")], advice).into_response()
        }
        // Another site's script could reach loopback through a name of its own that it points there.
        None if request.headers().typed_get::<Host>().is_some_and(|host| !is_local(host.hostname())) => {
            (StatusCode::FORBIDDEN, "Without credentials, open this page as localhost or by its address.\n")
                .into_response()
        }
        _ => next.run(request).await,
    }
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
