//! Keeps one device's trainer alive, and gives every assignment exactly one closing report.

mod remote;

use anyhow::anyhow;
use patois_coordinator::metrics::TrainingMetrics;
use patois_proto::trainer::{Assignment, Command, Condition, Order, Progress, Report, Role};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::cache::{Cache, Outbox, unfit};
use crate::child::Child;
use remote::Aside;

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
    pub cache: Option<Cache>,
}

/// The assignment in hand, and what it has been told.
struct Duty {
    ticket: u64,
    job: String,
    /// With whether to save.
    stop: Option<bool>,
    killed: bool,
}

impl Duty {
    /// Takes note of an order, or of the end of orders, and gives what the trainer is to hear.
    fn take(&mut self, order: Option<(u64, Wanted)>) -> Option<Order> {
        match order {
            Some((other, _)) if other != self.ticket => {}
            Some((_, Wanted::Tell(order))) => {
                if let Order::Stop { save } = order {
                    self.stop = self.stop.max(Some(save));
                }
                return Some(order);
            }
            _ => self.killed = true,
        }
        None
    }
}

async fn hear(child: &mut Option<Child>) -> Option<Report> {
    Some(child.as_mut()?.report().await)
}

impl Slot {
    /// Runs until its orders end, and leaves no process behind.
    pub async fn serve(mut self) {
        // Started ahead of need, as loading libtorch takes a while.
        let (mut child, mut aside) = (self.start(), Aside::default());
        loop {
            tokio::select! {
                order = self.orders.recv() => match order {
                    Some((ticket, Wanted::Run { job, assignment })) => {
                        let mut duty = Duty { ticket, job, stop: None, killed: false };
                        let closing = match patois_bucket::is_url(&assignment.root) {
                            true => self.run_from_bucket(&mut child, &mut aside, &mut duty, *assignment).await,
                            false => self.attend(&mut child, &mut duty, *assignment, None).await,
                        };
                        if child.is_none() && !self.orders.is_closed() {
                            child = self.start();
                        }
                        self.metrics.rest(&[&duty.job, &self.index.to_string()]);
                        self.report(ticket, closing);
                    }
                    Some(_) => {}
                    None => break,
                },
                Some(heard) = hear(&mut child) => match heard {
                    Report::Condition(_) if aside.fetch.is_empty() => self.report(0, heard),
                    Report::Failed { .. } => child = self.replace(child).await,
                    _ => {}
                },
                Some(_) = aside.fetch.join_next() => {
                    let condition = child.as_ref().map_or(Condition::Ready(None), |child| child.condition().clone());
                    self.report(0, Report::Condition(condition));
                }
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
    async fn attend(
        &mut self,
        idle: &mut Option<Child>,
        duty: &mut Duty,
        assignment: Assignment,
        mut outbox: Option<&mut Outbox>,
    ) -> Report {
        if !assignment.run.is_dir() {
            let run = assignment.run.display();
            return unfit(anyhow!("its worker cannot see {run}; mount --root at the same path on every node"));
        }
        let mut child = match idle.take().map_or_else(|| Child::spawn(&self.command, self.echo), Ok) {
            Ok(child) => child,
            Err(error) => return unfit(error),
        };
        let mut before = Progress::default();
        if let Role::Member(member) = &assignment.role {
            before.step = member.first_step();
        }
        child.order(Order::Run(Box::new(assignment)));
        if let Some(save) = duty.stop {
            child.order(Order::Stop { save });
        }
        let closing = loop {
            let heard = tokio::select! {
                heard = child.report() => heard,
                Some(refusal) = async { outbox.as_mut()?.refusal().await } => break refusal,
                order = self.orders.recv() => {
                    match duty.take(order) {
                        Some(order) => child.order(order),
                        None if duty.killed => break Report::Stopped,
                        None => {}
                    }
                    continue;
                }
            };
            let screened = match &mut outbox {
                Some(outbox) => outbox.screen(heard),
                None => Some(heard),
            };
            let Some(report) = screened else { continue };
            match &report {
                Report::Failed { fault, .. } if fault.ends_the_trainer() || child.is_gone() => break report,
                closing if closing.closes() => {
                    *idle = Some(child);
                    return report;
                }
                Report::Progress(now) => {
                    self.metrics.observe(&[&duty.job, &self.index.to_string()], &before, now);
                    before = now.clone();
                }
                _ => {}
            }
            self.report(duty.ticket, report);
        };
        child.kill().await;
        closing
    }
}
