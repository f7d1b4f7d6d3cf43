//! The read-only status page: its files, and the JSON that it polls.

use axum::extract::{Path, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::sync::watch;
use tonic::Code;

use crate::Handle;
use crate::handle::not_leading;

/// The most lines of a log in one answer.
const TAIL: usize = 500;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/page/main.js", SCRIPT, include_str!("assets/main.js")),
    ("/page/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/page/cluster.js", SCRIPT, include_str!("assets/cluster.js")),
    ("/page/job.js", SCRIPT, include_str!("assets/job.js")),
    ("/page/chart.js", SCRIPT, include_str!("assets/chart.js")),
];

/// With trusted types required and none allowed, the browser refuses to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";
const HEADERS: [(HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

type Leader = watch::Receiver<Option<Handle>>;
type Answer = Result<Json<Value>, Refusal>;

pub fn routes(leader: Leader) -> Router {
    let mut router = Router::new()
        .route("/page/cluster", get(cluster))
        .route("/page/events/{offset}", get(events))
        .route("/page/jobs/{id}", get(job))
        .route("/page/jobs/{id}/history", get(history))
        .route("/page/jobs/{id}/log/{offset}", get(job_log));
    for (path, kind, text) in FILES {
        router = router.route(path, get(([(header::CONTENT_TYPE, kind)], text)));
    }
    router.route_layer(middleware::map_response(async |response: Response| (HEADERS, response))).with_state(leader)
}

fn leading(leader: &Leader) -> tonic::Result<Handle> {
    leader.borrow().clone().ok_or_else(not_leading)
}

async fn cluster(State(leader): State<Leader>) -> Answer {
    let handle = leading(&leader)?;
    Ok(Json(json!({ "jobs": handle.jobs()?, "workers": handle.workers()? })))
}

async fn job(State(leader): State<Leader>, Path(id): Path<String>) -> Answer {
    Ok(Json(json!(leading(&leader)?.status(&id)?)))
}

/// Apart from the status, which must still show while storage is down.
async fn history(State(leader): State<Leader>, Path(id): Path<String>) -> Answer {
    Ok(Json(json!(leading(&leader)?.history(&id).await?)))
}

async fn events(State(leader): State<Leader>, Path(offset): Path<u64>) -> Answer {
    tail(leading(&leader)?, None, offset).await
}

async fn job_log(State(leader): State<Leader>, Path((id, offset)): Path<(String, u64)>) -> Answer {
    tail(leading(&leader)?, Some(&id), offset).await
}

/// The last lines from `next` on, whether more came before them, and where to go on.
async fn tail(handle: Handle, job: Option<&str>, mut next: u64) -> Answer {
    let (mut lines, mut cut) = (Vec::new(), false);
    loop {
        let page = handle.read_log(job, next).await?;
        if page.lines.is_empty() {
            return Ok(Json(json!({ "lines": lines, "cut": cut, "next": next })));
        }
        next = page.next;
        lines.extend(page.lines);
        cut |= lines.drain(..lines.len().saturating_sub(TAIL)).count() > 0;
    }
}

struct Refusal(tonic::Status);

impl From<tonic::Status> for Refusal {
    fn from(status: tonic::Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.code() {
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::NotFound => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(json!({ "error": self.0.message() }))).into_response()
    }
}
