//! Takes an assignment's outputs to the bucket, and holds back each report until what it speaks of is there.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use patois_job::{METRICS_FILE, TENSORBOARD_FOLDER, VALIDATION_FILE};
use patois_proto::trainer::{Checkpoint, Fault, Report, Role};
use tokio::task::JoinSet;

use super::{Desk, Tell, unfit};

pub struct Outbox {
    desk: Arc<Desk>,
    tell: Tell,
    /// `None` for a task.
    generation: Option<u64>,
    /// One checkpoint at most.
    sending: JoinSet<Result<()>>,
    /// The newest of those that were written meanwhile.
    waiting: Option<Checkpoint>,
}

impl Outbox {
    pub fn new(desk: Desk, role: &Role, tell: Tell) -> Self {
        let generation = if let Role::Member(member) = role { Some(member.generation) } else { None };
        Self { desk: Arc::new(desk), tell, generation, sending: JoinSet::new(), waiting: None }
    }

    /// Takes a trainer's report, and gives what is to be passed on now.
    pub fn screen(&mut self, report: Report) -> Option<Report> {
        let Report::Saved(checkpoint) = report else { return Some(self.desk.publicise(report)) };
        // An earlier generation's writer may end late, and its desk is gone.
        if Some(checkpoint.generation) == self.generation {
            self.waiting.replace(checkpoint).inspect(|superseded| self.desk.discard(&superseded.folder));
            self.send_next();
        }
        None
    }

    fn send_next(&mut self) {
        let Some(checkpoint) = self.waiting.take_if(|_| self.sending.is_empty()) else { return };
        let (desk, tell) = (self.desk.clone(), self.tell.clone());
        self.sending.spawn(async move {
            let folder = checkpoint.folder.clone();
            desk.send_folder(&folder, &tell).await?;
            tell(Report::Saved(checkpoint));
            for rows in [METRICS_FILE, VALIDATION_FILE].into_iter().filter(|rows| desk.has(&folder.join(rows))) {
                desk.send(&folder.join(rows), &desk.run.join(rows), &tell).await?;
            }
            let events = desk.run.join(TENSORBOARD_FOLDER);
            if desk.has(&events) {
                desk.send_folder(&events, &tell).await?;
            }
            desk.discard(&folder);
            Ok(())
        });
    }

    /// Keeps checkpoints going out. Gives the failure if the bucket refuses one, and `None` once all are there. Safe
    /// to cancel.
    pub async fn refusal(&mut self) -> Option<Report> {
        while let Some(sent) = self.sending.join_next().await {
            if let Err(error) = sent.unwrap_or_else(|panic| Err(panic.into())) {
                return Some(unfit(error));
            }
            self.send_next();
        }
        None
    }

    /// Gives the closing report when it may go.
    pub async fn close(mut self, closing: Report) -> Report {
        // There may be time for only one.
        if self.waiting.is_some() {
            self.sending.shutdown().await;
            self.send_next();
        }
        if let Some(refusal) = self.refusal().await {
            return refusal;
        }
        match closing {
            Report::Done { .. } if self.generation.is_none() => {
                self.desk.send_folder(Path::new(""), &self.tell).await.map_or_else(unfit, |()| closing)
            }
            Report::Failed { ref cause, fault: Fault::Damaged(_) | Fault::Hopeless | Fault::Storage } => {
                if !self.desk.drop_damaged_inputs().await {
                    return closing;
                }
                let cause = format!("a copy in the worker's cache was damaged, and is fetched again: {cause}");
                Report::Failed { cause, fault: Fault::Storage }
            }
            closing => closing,
        }
    }
}
