//! Keeps one device's trainer alive, and gives every assignment exactly one closing report.

use patois_coordinator::metrics::TrainingMetrics;
use patois_proto::rpc::to_worker::Order as Wanted;
use patois_proto::rpc::{Run, ToWorker};
use patois_proto::trainer::{Assignment, Command, Order, Progress, Report, Role};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::child::Child;

pub struct Slot {
    pub index: u32,
    pub command: Command,
    pub echo: bool,
    pub orders: UnboundedReceiver<ToWorker>,
    /// With the slot's index and the assignment's ticket.
    pub reports: UnboundedSender<(u32, u64, Report)>,
    pub metrics: TrainingMetrics,
}

impl Slot {
    /// Runs until its orders end, and leaves no process behind.
    pub async fn serve(mut self) {
        // Started ahead of need, as loading libtorch takes a while. A failure comes up again with an assignment.
        let mut child = Child::spawn(&self.command, self.echo).ok();
        while let Some(ToWorker { ticket, order, .. }) = self.orders.recv().await {
            let Some(Wanted::Run(run)) = order else { continue };
            let closing = self.run(&mut child, ticket, &run).await;
            self.metrics.rest(&[&run.job, &self.index.to_string()]);
            let _ = self.reports.send((self.index, ticket, closing));
            if child.is_none() && !self.orders.is_closed() {
                child = Child::spawn(&self.command, self.echo).ok();
            }
        }
        if let Some(child) = child {
            child.kill().await;
        }
    }

    /// Returns the closing report, and leaves the child in `idle` only if it ended well.
    async fn run(&mut self, idle: &mut Option<Child>, ticket: u64, run: &Run) -> Report {
        let hopeless = |cause| Report::Failed { cause, retry: false };
        let assignment: Assignment = match serde_json::from_str(&run.assignment_json) {
            Ok(assignment) => assignment,
            Err(error) => return hopeless(format!("a worker cannot read its assignment ({error}); update its Patois")),
        };
        if !assignment.run.is_dir() {
            let run = assignment.run.display();
            return hopeless(format!("a worker cannot see {run}; mount --root at the same path on every node"));
        }
        let ready = idle.take().and_then(|mut child| child.is_alive().then_some(child));
        let mut child = match ready.map_or_else(|| Child::spawn(&self.command, self.echo), Ok) {
            Ok(child) => child,
            Err(error) => return hopeless(format!("{error:#}")),
        };
        let mut before = Progress::default();
        if let Role::Member(member) = &assignment.role {
            before.step = member.resume.first().map_or(0, |checkpoint| checkpoint.step);
        }
        child.order(&Order::Run(Box::new(assignment))).await;
        let closing = loop {
            tokio::select! {
                report = child.report() => match report {
                    Some(report @ (Report::Done { .. } | Report::Stopped)) => {
                        *idle = Some(child);
                        return report;
                    }
                    Some(failed @ Report::Failed { .. }) => break failed,
                    Some(report) => {
                        if let Report::Progress(now) = &report {
                            self.metrics.observe(&[&run.job, &self.index.to_string()], &before, now);
                            before = now.clone();
                        }
                        let _ = self.reports.send((self.index, ticket, report));
                    }
                    None => break Report::Failed { cause: child.autopsy().await, retry: true },
                },
                order = self.orders.recv() => match order {
                    Some(order) if order.ticket != ticket => {}
                    Some(ToWorker { order: Some(Wanted::Stop(_)), .. }) => child.order(&Order::Stop).await,
                    _ => break Report::Stopped,
                },
            }
        };
        child.kill().await;
        closing
    }
}
