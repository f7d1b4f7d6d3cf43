//! Naming the member for which a gang keeps waiting.

use super::{Core, JobKey};

/// Of its own time for a step to the others' median: where a member is named, and where no longer.
const NAMED: f64 = 1.5;
const CLEARED: f64 = 1.25;

impl Core {
    pub(super) fn find_straggler(&mut self, job: JobKey) {
        let gang = self.gang(job);
        let mut paces = Vec::from_iter(gang.paces.iter().map(|(slot, seconds)| (*seconds, *slot)));
        if gang.abandoned || paces.len() < gang.terms.world.max(2) as usize {
            return;
        }
        paces.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (slowest, slot) = paces[paces.len() - 1];
        let ratio = slowest / paces[(paces.len() - 1) / 2].0;
        if ratio < CLEARED || !self.trainers.contains_key(&slot) {
            return self.job(job).record.status.straggler.clear();
        }
        let name = self.name_of(slot);
        if ratio >= NAMED && std::mem::replace(&mut self.job(job).record.status.straggler, name.clone()) != name {
            self.announce(Some(job), format!("{name} is a straggler: its steps take {ratio:.1} times the others'"));
        }
    }
}
