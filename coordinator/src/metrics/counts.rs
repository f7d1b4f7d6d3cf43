//! The series that trainers' reports give, which the coordinator and the workers both publish.

use std::collections::BTreeMap;

use patois_job::Objective;
use patois_proto::trainer::{OBJECTIVES, Phase, Progress, Usage};

use super::sheet::{Sheet, label};

/// 0 if it is not there.
pub fn at<K: Ord, V: Copy + Default>(map: &BTreeMap<K, V>, key: K) -> V {
    map.get(&key).copied().unwrap_or_default()
}

/// Between two reports of one assignment.
pub fn seconds_in(phase: Phase, before: &Progress, now: &Progress) -> f64 {
    (at(&now.usage.seconds, phase) - at(&before.usage.seconds, phase)).max(0.0)
}

#[derive(Default)]
pub struct Work {
    steps: u64,
    skipped: u64,
    tokens: BTreeMap<Objective, u64>,
    seconds: BTreeMap<Phase, f64>,
    flops: f64,
}

impl Work {
    /// Every member tells of these, so count only one's.
    pub fn add_steps(&mut self, before: &Progress, now: &Progress) {
        self.steps += now.step.saturating_sub(before.step);
        self.skipped += now.skipped.saturating_sub(before.skipped);
        for (&objective, tokens) in &now.tokens {
            *self.tokens.entry(objective).or_default() += tokens.saturating_sub(at(&before.tokens, objective));
        }
    }

    pub fn add_usage(&mut self, before: &Progress, now: &Progress) {
        self.flops += (now.usage.flops - before.usage.flops).max(0.0);
        for phase in Phase::ALL {
            *self.seconds.entry(phase).or_default() += seconds_in(phase, before, now);
        }
    }

    pub fn publish(&self, sheet: &mut Sheet) {
        sheet.counter("steps_total", &[], self.steps as f64, "Training steps, also those made again after a fault.");
        sheet.counter("skipped_steps_total", &[], self.skipped as f64, "Steps whose loss or gradient was not finite.");
        sheet.counter("model_flops_total", &[], self.flops, "Floating-point operations that the model needed.");
        for objective in OBJECTIVES {
            let tokens = at(&self.tokens, objective) as f64;
            sheet.counter("tokens_total", &[("objective", &label(objective))], tokens, "Tokens trained on.");
        }
        for phase in Phase::ALL {
            let help = "Trainers' time in each phase of their steps.";
            sheet.counter("phase_seconds_total", &[("phase", &label(phase))], at(&self.seconds, phase), help);
        }
    }
}

/// `members` are the trainers that are making steps now.
pub fn publish_latest(sheet: &mut Sheet, latest: &Progress, stepped: f64, members: &[&Usage]) {
    let speed = if members.is_empty() { 0.0 } else { latest.tokens_per_second };
    sheet.gauge("loss", &[], latest.loss, "The latest finite loss.");
    sheet.gauge("gradient_norm", &[], latest.gradient_norm, "The latest finite gradient norm, before clipping.");
    sheet.gauge("tokens_per_second", &[], speed, "The gang's speed over its last 64 steps.");
    sheet.gauge("last_step_timestamp_seconds", &[], stepped, "When the latest step was reported.");

    let sum = |of: fn(&Usage) -> f64| members.iter().fold(0.0, |sum, member| sum + of(member));
    let peak = sum(|member| member.peak_flops_per_second);
    let utilisation = sum(|member| member.flops_per_second) / peak.max(1.0);
    sheet.gauge("peak_flops_per_second", &[], peak, "What the devices reach on large matrix products, as measured.");
    sheet.gauge("model_flop_utilisation_ratio", &[], utilisation, "The last 64 steps' model operations over the peak.");

    let memories = members.iter().map(|member| (member.memory_bytes as f64, member.memory_limit_bytes as f64));
    let (used, limit) = memories.max_by(|a, b| (a.0 * b.1).total_cmp(&(b.0 * a.1))).unwrap_or_default();
    sheet.gauge("device_memory_bytes", &[], used, "Memory held on the fullest device.");
    sheet.gauge("device_memory_limit_bytes", &[], limit, "All the memory of that device.");
}
