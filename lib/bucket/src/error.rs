//! What went wrong, in words that hold no secret. S3's own answers repeat the access key and the signed headers.

use std::error::Error;
use std::fmt;

use anyhow::{Result, anyhow};
use object_store::client::{HttpError, HttpErrorKind};

/// Marks an error after which the same request may succeed.
#[derive(Debug)]
pub struct Outage(pub String);

impl fmt::Display for Outage {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(to)
    }
}

impl Error for Outage {}

/// object_store tells the status and S3's name for the error only in its message.
fn answer(error: &object_store::Error) -> (Option<u16>, String) {
    let text = error.to_string();
    let word_after = |mark| {
        let word = text.split_once(mark)?.1.chars().take_while(char::is_ascii_alphanumeric);
        Some(String::from_iter(word))
    };
    let status = word_after("status code: ").and_then(|status| status.parse().ok());
    (status, word_after("<Code>").or_else(|| word_after("(code: ")).unwrap_or_default())
}

pub fn explain(error: object_store::Error) -> anyhow::Error {
    let causes = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| error.source());
    if let Some(transport) = causes().find_map(|cause| cause.downcast_ref::<HttpError>()) {
        let cause = causes().last().map(ToString::to_string).unwrap_or_default();
        return match transport.kind() {
            HttpErrorKind::InvalidRequest => {
                anyhow!("no request can be made ({cause}); check AWS_ENDPOINT, and for http:// set AWS_ALLOW_HTTP=true")
            }
            _ => Outage(format!("S3 cannot be reached ({cause})")).into(),
        };
    }
    if error.to_string().contains("redirect without LOCATION") {
        return anyhow!("the bucket is in another region; set AWS_REGION");
    }
    let (status, code) = answer(&error);
    let said = format!("{} {code}", status.map_or("with an error".into(), |status| status.to_string()));
    let said = format!("S3 answered {}", said.trim_end());
    match (status, code.as_str()) {
        (_, "NoSuchBucket") => anyhow!("{said}; create the bucket, or correct --root"),
        (Some(401 | 403), _) | (_, "AccessDenied" | "ExpiredToken") => {
            anyhow!("{said}; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what the bucket allows them")
        }
        // A server that has restarted may have forgotten an upload.
        (None | Some(408 | 409 | 429 | 500 | 502..), _) | (_, "RequestTimeout" | "NoSuchUpload") => Outage(said).into(),
        _ => anyhow!("{said}; check AWS_ENDPOINT and AWS_REGION"),
    }
}

/// Turns a missing file, but not a missing bucket, into `None`.
pub fn present<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error @ object_store::Error::NotFound { .. }) if answer(&error).1 != "NoSuchBucket" => Ok(None),
        outcome => outcome.map(Some).map_err(explain),
    }
}
