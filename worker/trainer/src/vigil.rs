//! Tells a hang from slow work, by looking at an assignment once a second.

use std::time::Duration;

use patois_proto::trainer::{Fault, Report};

use crate::control::Control;

/// A member that has waited so long for its group says so, and again at each multiple.
const STALL_SECONDS: u32 = 5;
/// For a step that uses no processor, and for a member that cannot leave an abandoned group.
const STUCK_SECONDS: u32 = 20;
/// Under this in a second, only housekeeping threads have run.
const IDLE: Duration = Duration::from_millis(20);
/// A step that keeps a processor busy gets this long, or so many times the longest before it.
const BUSY_SECONDS: u32 = 600;
const BUSY_FACTOR: u32 = 10;

#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// Each is odd during a step, and during a wait for the group.
    turns: [u64; 2],
    abandoned: bool,
    processor_time: Duration,
}

impl Signs {
    pub fn of(control: &Control) -> Self {
        Self {
            turns: [control.turns(), control.lifeline.turns()],
            abandoned: control.lifeline.check().is_err(),
            processor_time: patois_kernels::shim::processor_time(),
        }
    }
}

/// It counts looks and not time, so a machine that slept finds nothing wrong.
#[derive(Default)]
pub struct Vigil {
    last: Signs,
    /// Looks since the last turn, and how many of the latest found it stuck.
    still: u32,
    stuck: u32,
    longest_step: u32,
}

impl Vigil {
    pub fn look(&mut self, signs: Signs) -> Option<Report> {
        let before = std::mem::replace(&mut self.last, signs);
        let doing = |signs: Signs| signs.turns.map(|turns| turns % 2 == 1);
        if signs.turns != before.turns {
            if doing(before) == [true, false] {
                self.longest_step = self.longest_step.max(self.still);
            }
            (self.still, self.stuck) = (0, 0);
            return None;
        }
        let [stepping, waiting] = doing(signs);
        let idle = signs.processor_time.saturating_sub(before.processor_time) < IDLE;
        self.still += 1;
        self.stuck = if (waiting && signs.abandoned) || (stepping && !waiting && idle) { self.stuck + 1 } else { 0 };
        let how = match (stepping, waiting, self.stuck >= STUCK_SECONDS) {
            (_, true, true) => "it cannot leave its group",
            (_, true, false) => return self.still.is_multiple_of(STALL_SECONDS).then_some(Report::Stalled),
            (true, _, true) => "its step uses no processor",
            (true, ..) if self.still >= BUSY_SECONDS.max(BUSY_FACTOR * self.longest_step) => "its step does not end",
            _ => return None,
        };
        Some(Report::Failed { cause: format!("the trainer hangs: {how}, after {} s", self.still), fault: Fault::Hang })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds after which it finds a hang, if it does within `seconds`.
    fn hangs(vigil: &mut Vigil, turns: [u64; 2], busy: bool, abandoned: bool, seconds: u32) -> Option<u32> {
        (0..seconds).find(|_| {
            let processor_time = vigil.last.processor_time + if busy { 5 * IDLE } else { IDLE / 10 };
            matches!(vigil.look(Signs { turns, abandoned, processor_time }), Some(Report::Failed { .. }))
        })
    }

    #[test]
    fn a_step_that_uses_no_processor_hangs_and_other_idle_work_does_not() {
        assert_eq!(hangs(&mut Vigil::default(), [1, 0], false, false, 100), Some(STUCK_SECONDS));
        assert_eq!(hangs(&mut Vigil::default(), [2, 2], false, true, 10_000), None);
    }

    #[test]
    fn a_slow_step_is_no_hang_and_earns_the_next_more_time() {
        let vigil = &mut Vigil::default();
        assert_eq!(hangs(vigil, [1, 0], true, false, 501), None);
        assert_eq!(hangs(vigil, [3, 0], true, false, 10_000), Some(5000));
        assert_eq!(hangs(&mut Vigil::default(), [1, 0], true, false, 10_000), Some(BUSY_SECONDS));
    }

    #[test]
    fn waiting_is_a_stall_until_the_group_is_abandoned() {
        let vigil = &mut Vigil::default();
        let signs = Signs { turns: [1, 1], ..Signs::default() };
        assert_eq!(Vec::from_iter((0..=2 * STALL_SECONDS).filter_map(|_| vigil.look(signs))), vec![Report::Stalled; 2]);
        assert_eq!(hangs(vigil, [1, 1], false, false, 1000), None);
        assert_eq!(hangs(vigil, [1, 1], false, true, 1000), Some(STUCK_SECONDS - 1));
    }
}
