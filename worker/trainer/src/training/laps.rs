//! Divides a member's time into phases by its device's clock, so that the host never has to wait for the device.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use patois_kernels::collective::Group;
use patois_kernels::shim::Moment;
use patois_proto::trainer::Phase;
use tch::Device;

/// The end of a phase, which began where the one before ended.
pub struct Lap {
    phase: Phase,
    end: Moment,
    /// For the group, in all laps so far.
    waited: Duration,
}

pub struct Laps<'a> {
    device: Device,
    group: &'a Group,
    ended: Vec<Lap>,
    last_read: Lap,
}

impl<'a> Laps<'a> {
    pub fn start(device: Device, group: &'a Group) -> Result<Self> {
        let last_read = Lap { phase: Phase::Data, end: Moment::now(device)?, waited: group.waited() };
        Ok(Self { device, group, ended: Vec::new(), last_read })
    }

    pub fn end(&mut self, phase: Phase) -> Result<()> {
        self.ended.push(Lap { phase, end: Moment::now(self.device)?, waited: self.group.waited() });
        Ok(())
    }

    /// Those that have ended since the last call. Read them in order, once the device has passed them.
    pub fn take(&mut self) -> Vec<Lap> {
        std::mem::take(&mut self.ended)
    }

    /// Waiting for the group counts as reduction, in whichever phase it happened.
    pub fn read(&mut self, laps: Vec<Lap>) -> Result<BTreeMap<Phase, f64>> {
        let mut seconds = BTreeMap::new();
        for lap in laps {
            let whole = lap.end.seconds_since(&self.last_read.end)?.max(0.0);
            let waited = (lap.waited - self.last_read.waited).as_secs_f64().min(whole);
            *seconds.entry(lap.phase).or_default() += whole - waited;
            *seconds.entry(Phase::Reduction).or_default() += waited;
            self.last_read = lap;
        }
        Ok(seconds)
    }
}
