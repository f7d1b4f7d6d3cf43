//! Keeps one device's trainer alive, and gives every assignment exactly one closing report.

use patois_coordinator::metrics::TrainingMetrics;
use patois_proto::trainer::{Assignment, Command, Condition, Fault, Order, Progress, Report, Role};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::child::Child;

pub enum Wanted {
    Run { job: String, assignment: Box<Assignment> },
    Tell(Order),
    Kill,
}

pub struct Slot {
    pub index: u32,
    pub command: Command,
    pub echo: bool,
    /// With the assignment's ticket.
    pub orders: UnboundedReceiver<(u64, Wanted)>,
    /// With the slot's index and the assignment's ticket.
    pub reports: UnboundedSender<(u32, u64, Report)>,
    pub metrics: TrainingMetrics,
}

impl Slot {
    /// Runs until its orders end, and leaves no process behind.
    pub async fn serve(mut self) {
        // Started ahead of need, as loading libtorch takes a while.
        let mut child = self.start();
        loop {
            tokio::select! {
                order = self.orders.recv() => match order {
                    Some((ticket, Wanted::Run { job, assignment })) => {
                        let closing = self.run(&mut child, ticket, &job, assignment).await;
                        if child.is_none() && !self.orders.is_closed() {
                            child = self.start();
                        }
                        self.metrics.rest(&[&job, &self.index.to_string()]);
                        self.report(ticket, closing);
                    }
                    Some(_) => {}
                    None => break,
                },
                Some(heard) = async { Some(child.as_mut()?.report().await) } => match heard {
                    Report::Condition(_) => self.report(0, heard),
                    Report::Failed { .. } => child = self.replace(child).await,
                    _ => {}
                },
            }
        }
        if let Some(child) = child {
            child.kill().await;
        }
    }

    fn report(&self, ticket: u64, report: Report) {
        let _ = self.reports.send((self.index, ticket, report));
    }

    /// A trainer that cannot start counts as ready. It is tried again with an assignment, whose job then hears why.
    fn start(&self) -> Option<Child> {
        let child = Child::spawn(&self.command, self.echo).ok();
        self.report(0, Report::Condition(if child.is_some() { Condition::Starting } else { Condition::Ready(None) }));
        child
    }

    async fn replace(&self, idle: Option<Child>) -> Option<Child> {
        let had_started = idle.as_ref()?.has_started();
        idle?.kill().await;
        if had_started {
            return self.start();
        }
        self.report(0, Report::Condition(Condition::Ready(None)));
        None
    }

    /// Returns the closing report, and leaves the child in `idle` only if it can be trusted.
    async fn run(&mut self, idle: &mut Option<Child>, ticket: u64, job: &str, assignment: Box<Assignment>) -> Report {
        let unfit = |cause| Report::Failed { cause, fault: Fault::Unfit };
        if !assignment.run.is_dir() {
            let run = assignment.run.display();
            return unfit(format!("its worker cannot see {run}; mount --root at the same path on every node"));
        }
        let mut child = match idle.take().map_or_else(|| Child::spawn(&self.command, self.echo), Ok) {
            Ok(child) => child,
            Err(error) => return unfit(format!("{error:#}")),
        };
        let mut before = Progress::default();
        if let Role::Member(member) = &assignment.role {
            before.step = member.first_step();
        }
        child.order(Order::Run(assignment));
        let closing = loop {
            tokio::select! {
                report = child.report() => match report {
                    Report::Failed { ref fault, .. } if fault.ends_the_trainer() || child.is_gone() => break report,
                    report if report.closes() => {
                        *idle = Some(child);
                        return report;
                    }
                    report => {
                        if let Report::Progress(now) = &report {
                            self.metrics.observe(&[job, &self.index.to_string()], &before, now);
                            before = now.clone();
                        }
                        self.report(ticket, report);
                    }
                },
                order = self.orders.recv() => match order {
                    Some((other, _)) if other != ticket => {}
                    Some((_, Wanted::Tell(order))) => child.order(order),
                    _ => break Report::Stopped,
                },
            }
        };
        child.kill().await;
        closing
    }
}
