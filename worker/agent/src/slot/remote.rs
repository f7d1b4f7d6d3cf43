//! An assignment whose root is a bucket. Orders are obeyed and the trainer is watched while files travel.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use patois_job::Reader;
use patois_proto::trainer::{Assignment, Condition, Fault, Member, Order, Report, Role};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Duty, Slot, hear};
use crate::cache::{Desk, Outbox, Tell, reader, unfit};
use crate::child::Child;

/// A gang that could train, or is to stop, waits so long for a member's files.
const SHORT_WAIT: Duration = Duration::from_secs(3);
/// Any other waits almost until its members would give up joining, so that it starts at its full size.
const LONG_WAIT: Duration = Duration::from_secs(90);
/// A gang that regroups waits so long for a checkpoint's upload, since its state is in memory.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// A member whose files are slow to come leaves its gang, and counts as starting until it has them.
#[derive(Default)]
pub struct Aside {
    pub fetch: JoinSet<Result<Desk>>,
    /// The stage's key. It stays the next time, so that a fetch that fails slowly is heard of.
    left: String,
}

fn holds_state(idle: &Option<Child>, assignment: &Assignment) -> bool {
    matches!(idle.as_ref().map(Child::condition), Some(Condition::Ready(Some(held))) if held.key == assignment.stage.key)
}

impl Slot {
    pub(super) async fn run_from_bucket(
        &mut self,
        idle: &mut Option<Child>,
        aside: &mut Aside,
        duty: &mut Duty,
        mut assignment: Assignment,
    ) -> Report {
        let (reports, index, ticket) = (self.reports.clone(), self.index, duty.ticket);
        let tell: Tell = Arc::new(move |report| drop(reports.send((index, ticket, report))));
        loop {
            let desk = match self.fetch(idle, aside, duty, &assignment, &tell).await {
                Ok(desk) => desk,
                Err(closing) => return closing,
            };
            let local = desk.localise(assignment.clone());
            let mut outbox = Outbox::new(desk, &assignment.role, tell.clone());
            let closing = self.attend(idle, duty, local, Some(&mut outbox)).await;
            let closing = self.deliver(idle, duty, &assignment, outbox, closing).await;
            // An older checkpoint is fetched only when the newer one does not open.
            let loads = matches!(reader(&assignment.role), Reader::Loader(_));
            match (&closing, &mut assignment.role) {
                (Report::Failed { fault: Fault::Hopeless, .. }, Role::Member(Member { resume, .. }))
                    if loads && resume.len() > 1 =>
                {
                    resume.remove(0);
                }
                _ => return closing,
            }
        }
    }

    /// The error is the closing report.
    async fn fetch(
        &mut self,
        idle: &mut Option<Child>,
        aside: &mut Aside,
        duty: &mut Duty,
        assignment: &Assignment,
        tell: &Tell,
    ) -> Result<Desk, Report> {
        let cache = self.cache.clone().ok_or_else(|| unfit(anyhow!("only `patois worker` can use a bucket")))?;
        let mut fetch = JoinSet::new();
        fetch.spawn(cache.fetch(assignment.clone(), tell.clone()));
        let (started, key) = (Instant::now(), &assignment.stage.key);
        let member = if let Role::Member(member) = &assignment.role { Some(member) } else { None };
        let is_joiner = member.is_some_and(|member| member.donated.is_some()) && !holds_state(idle, assignment);
        let patience = if is_joiner && aside.left != *key { SHORT_WAIT } else { LONG_WAIT };
        // The others are not told to run until rank 0 does.
        let is_awaited = member.is_some_and(|member| member.rank > 0);
        loop {
            tokio::select! {
                Some(fetched) = fetch.join_next() => return fetched.unwrap_or_else(|panic| Err(panic.into())).map_err(unfit),
                Some(heard) = hear(idle) => if let Some(failure) = self.heed(idle, heard).await {
                    return Err(failure);
                },
                order = self.orders.recv() => {
                    let abandons = duty.take(order) == Some(Order::Abandon);
                    if duty.killed && let Some(child) = idle.take() {
                        child.kill().await;
                    }
                    // Its gang may have given up because another joiner was slow, and would wait for this one next.
                    if abandons && is_awaited && !holds_state(idle, assignment) {
                        break;
                    }
                    if abandons || duty.killed {
                        return Err(Report::Stopped);
                    }
                }
                () = sleep_until(started + SHORT_WAIT), if member.is_some() && duty.stop.is_some() => {
                    return Err(Report::Stopped);
                }
                () = sleep_until(started + patience), if is_awaited && duty.stop.is_none() => break,
            }
        }
        tell(Report::Log { line: "a trainer joins later, as its worker is still fetching the stage's files".into() });
        self.report(0, Report::Condition(Condition::Starting));
        *aside = Aside { fetch, left: key.clone() };
        Err(Report::Stopped)
    }

    /// Gives the closing report once the uploads before it are done.
    async fn deliver(
        &mut self,
        idle: &mut Option<Child>,
        duty: &mut Duty,
        assignment: &Assignment,
        outbox: Outbox,
        closing: Report,
    ) -> Report {
        let regroups = matches!(closing, Report::Stopped | Report::Failed { fault: Fault::Group, .. })
            && reader(&assignment.role) != Reader::Saver;
        let (mut delivered, mut last_wait) = (pin!(outbox.close(closing.clone())), pin!(sleep(LAST_WAIT)));
        while !duty.killed {
            let may_leave = regroups && duty.stop != Some(true) && holds_state(idle, assignment);
            tokio::select! {
                closing = &mut delivered => return closing,
                Some(heard) = hear(idle) => drop(self.heed(idle, heard).await),
                order = self.orders.recv() => drop(duty.take(order)),
                () = &mut last_wait, if may_leave => return closing,
            }
        }
        if let Some(child) = idle.take() {
            child.kill().await;
        }
        Report::Stopped
    }

    /// For a trainer that waits for files. Gives its failure, after which it is gone.
    async fn heed(&self, idle: &mut Option<Child>, heard: Report) -> Option<Report> {
        match heard {
            Report::Condition(_) => self.report(0, heard),
            Report::Failed { .. } => {
                idle.take()?.kill().await;
                return Some(heard);
            }
            _ => {}
        }
        None
    }
}
