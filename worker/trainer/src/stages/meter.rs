//! Sums a member's steps up into reports of progress.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use patois_kernels::shim::{memory_in_use, memory_limit};
use patois_proto::trainer::{Member, Phase, Progress, Report, Usage};
use tch::Device;

use super::Context;
use super::samples::Sampler;
use crate::checkpoint::Manifest;
use crate::serve::report;
use crate::training::Figures;

const REPORT_EVERY: Duration = Duration::from_millis(250);
/// Long enough to even out the pool's refills.
const RECENT_STEPS: usize = 64;

struct Step {
    seconds: f64,
    waited: f64,
    tokens: f64,
    flops: f64,
}

pub struct Meter {
    progress: Progress,
    device: Device,
    recent: VecDeque<Step>,
    reported: Option<Instant>,
    has_news: bool,
    /// Rank 0's alone, as is the sampler.
    pub last_saved: Option<Instant>,
    sampler: Option<Sampler>,
}

impl Meter {
    pub fn start(context: &Context, member: &Member, start: &Manifest) -> Result<Self> {
        let device = context.device.device;
        let usage = Box::new(Usage {
            peak_flops_per_second: context.device.product_rate(start.training.precision)?,
            memory_limit_bytes: memory_limit(device)?,
            ..Usage::default()
        });
        Ok(Self {
            progress: Progress { step: start.step, steps: start.steps, usage, ..Progress::default() },
            device,
            recent: VecDeque::new(),
            reported: None,
            has_news: false,
            last_saved: None,
            sampler: (member.rank == 0).then(|| Sampler::start(context, &start.training.text)),
        })
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn add(&mut self, figures: Figures) {
        let progress = &mut self.progress;
        progress.step = figures.step;
        match figures.was_skipped() {
            true => progress.skipped += 1,
            false => (progress.loss, progress.gradient_norm) = (figures.loss, figures.gradient_norm),
        }
        for (&objective, tokens) in &figures.consumed.tokens {
            *progress.tokens.entry(objective).or_default() += tokens;
        }
        for (&phase, seconds) in &figures.seconds {
            *progress.usage.seconds.entry(phase).or_default() += seconds;
        }
        progress.usage.flops += figures.flops;
        if let Some(&pause) = figures.seconds.get(&Phase::Checkpoint) {
            progress.checkpoint_pause_seconds = pause;
        }
        self.recent.push_back(Step {
            seconds: figures.seconds.values().sum(),
            waited: figures.seconds[&Phase::Reduction],
            tokens: figures.consumed.total() as f64,
            flops: figures.flops,
        });
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_STEPS));
        if let Some(sampler) = self.sampler.as_ref().filter(|_| !figures.translated.is_empty()) {
            sampler.add(figures.translated);
        }
        self.has_news = true;
        if self.reported.is_none_or(|reported| reported.elapsed() >= REPORT_EVERY) {
            self.report();
        }
    }

    /// Over recent steps.
    pub fn tokens_per_second(&self) -> f64 {
        let sum = |of: fn(&Step) -> f64| self.recent.iter().map(of).sum::<f64>();
        sum(|step| step.tokens) / sum(|step| step.seconds).max(1e-6)
    }

    /// Unless there has been no step since the last report.
    pub fn report(&mut self) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        let sum = |of: fn(&Step) -> f64| self.recent.iter().map(of).sum::<f64>();
        let (seconds, count) = (sum(|step| step.seconds).max(1e-6), self.recent.len() as f64);
        self.progress.tokens_per_second = self.tokens_per_second();
        let progress = &mut self.progress;
        if self.recent.len() >= RECENT_STEPS / 2 {
            progress.own_seconds = (seconds - sum(|step| step.waited)) / count;
        }
        progress.seconds_left = (progress.steps - progress.step) as f64 * seconds / count;
        progress.unsaved_seconds = self.last_saved.map_or(0.0, |saved| saved.elapsed().as_secs_f64());
        progress.usage.flops_per_second = sum(|step| step.flops) / seconds;
        // No figure is worth a step's row.
        progress.usage.memory_bytes = memory_in_use(self.device).unwrap_or_default();
        report(&Report::Progress(progress.clone()));
        self.reported = Some(Instant::now());
    }
}
