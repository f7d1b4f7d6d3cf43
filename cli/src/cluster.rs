//! The commands for a cluster's jobs.

use std::path::Path;

use anyhow::{Result, ensure};
use patois_coordinator::Client;
use patois_job::Submission;
use patois_proto::{State, Status};
use serde_json::json;

use crate::args::{ClientArgs, Target};
use crate::output;
use crate::progress::{Display, describe, ensure_done, suggest_translating};

impl ClientArgs {
    pub async fn connect(&self) -> Result<Client> {
        Client::connect(&self.cluster.coordinators()?).await
    }
}

pub async fn submit(submission: Submission, client: ClientArgs) -> Result<()> {
    let status = client.connect().await?.submit(&submission).await?;
    if status.state == State::Paused {
        output::note(&format!("This job is known, and {}.\n", status.reason));
    }
    output::result(client.json, &status, &format!("{}\n", status.id))
}

pub async fn jobs(client: ClientArgs) -> Result<()> {
    let jobs = client.connect().await?.jobs().await?;
    let header = ["id", "languages", "state", "priority", "workers", "progress"].map(String::from);
    let row = |job: &Status| {
        let Status { id, languages, state, priority, workers, .. } = job;
        [id.clone(), languages.join(","), state.to_string(), priority.to_string(), workers.to_string(), describe(job)]
    };
    let rows = jobs.iter().map(row);
    output::result(client.json, &jobs, &output::table([header].into_iter().chain(rows)))
}

pub async fn status(Target { id, client }: Target) -> Result<()> {
    let status = client.connect().await?.status(&id).await?;
    let rows = [
        ("id", status.id.clone()),
        ("languages", status.languages.join(",")),
        ("state", status.state.to_string()),
        ("progress", describe(&Status { reason: String::new(), ..status.clone() })),
        ("workers", status.workers.to_string()),
        ("straggler", status.straggler.clone()),
        ("alarm", status.alarm.clone()),
        ("priority", status.priority.to_string()),
        ("restarts", status.restarts.to_string()),
        ("reason", status.reason.clone()),
    ];
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.into(), value]);
    output::result(client.json, &status, &output::table(rows))
}

/// A job's, or the cluster's events.
pub async fn logs(id: Option<&str>, client: ClientArgs, follow: bool) -> Result<()> {
    let mut lines = Vec::new();
    let each = |line: &str| {
        if !client.json {
            return output::text(&format!("{line}\n"));
        }
        lines.push(line.to_owned());
        Ok(())
    };
    client.connect().await?.logs(id, follow, each).await?;
    output::result(client.json, &lines, "")
}

pub async fn wait(Target { id, client }: Target) -> Result<()> {
    let mut display = Display::new();
    let status = client.connect().await?.wait(&id, |status| display.status(status)).await?;
    drop(display);
    let printed = print_state(&status, client.json);
    ensure_done(&status).and(printed)
}

pub async fn cancel(Target { id, client }: Target) -> Result<()> {
    let status = client.connect().await?.cancel(&id).await?;
    if status.state != State::Cancelled {
        output::note("The job had already ended, so nothing was cancelled.\n");
    }
    print_state(&status, client.json)
}

pub async fn pause(Target { id, client }: Target) -> Result<()> {
    let status = client.connect().await?.pause(&id).await?;
    ensure!(!status.state.has_ended(), "job {id} cannot be paused, as its state is {}", status.state);
    print_state(&status, client.json)
}

pub async fn resume(Target { id, client }: Target) -> Result<()> {
    let status = client.connect().await?.resume(&id).await?;
    let cure = if status.state == State::Done { "" } else { "; submit it again to carry on" };
    ensure!(!status.state.has_ended(), "job {id} cannot be resumed, as its state is {}{cure}", status.state);
    print_state(&status, client.json)
}

pub async fn download(Target { id, client }: Target, run: &Path) -> Result<()> {
    let mut cluster = client.connect().await?;
    cluster.download(&id, run).await?;
    suggest_translating(run, &cluster.status(&id).await?);
    output::result(client.json, &json!({ "id": id, "run": run.to_string_lossy() }), "")
}

fn print_state(status: &Status, json: bool) -> Result<()> {
    output::result(json, status, &format!("{}\n", status.state))
}
