//! Shows what back-translation writes: how often it only copies, and a few sentences. It has a thread of its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use patois_corpus::Tokenizer;
use patois_job::TextModel;
use patois_proto::trainer::{Report, Sample, Validation};

use super::Context;
use crate::serve::{log, report};
use crate::training::BackTranslation;

const REPORT_EVERY: Duration = Duration::from_secs(5);

pub struct Sampler(Option<(Sender<Vec<BackTranslation>>, JoinHandle<()>)>);

impl Sampler {
    pub fn start(context: &Context, text: &TextModel) -> Self {
        let (stage, tokenizer) = (context.assignment.stage.name.clone(), context.root().join(&text.tokenizer));
        let (languages, (sender, pools)) = (text.languages.clone(), channel());
        let thread = thread::spawn(move || {
            if let Err(error) = sample(&stage, &languages, &tokenizer, &pools) {
                log(format!("warning: there will be no sample translations: {error:#}"));
            }
        });
        Self(Some((sender, thread)))
    }

    pub fn add(&self, pool: Vec<BackTranslation>) {
        let _ = self.0.as_ref().map(|(sender, _)| sender.send(pool));
    }
}

/// No report may follow the one that closes the assignment.
impl Drop for Sampler {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn sample(stage: &str, languages: &[String], tokenizer: &Path, pools: &Receiver<Vec<BackTranslation>>) -> Result<()> {
    let Ok(mut seen) = pools.recv() else { return Ok(()) };
    let tokenizer = Tokenizer::load(tokenizer)?;
    while !seen.is_empty() {
        report(&Report::Sampled(summarise(stage, languages, &seen, |ids| tokenizer.decode(ids))?));
        let reported = Instant::now();
        seen.clear();
        for pool in pools {
            seen.extend(pool);
            if reported.elapsed() >= REPORT_EVERY {
                break;
            }
        }
    }
    Ok(())
}

fn summarise(
    stage: &str,
    languages: &[String],
    seen: &[BackTranslation],
    decode: impl Fn(&[u32]) -> Result<String>,
) -> Result<Vec<Validation>> {
    let mut directions = BTreeMap::<_, Vec<_>>::new();
    seen.iter().for_each(|it| directions.entry(it.languages).or_default().push(it));
    let of_direction = |([from, to], all): ([usize; 2], Vec<&BackTranslation>)| {
        // A share is sorted by length, so neighbours would be alike.
        let spread = all.iter().rev().step_by(all.len().div_ceil(Sample::MOST));
        let samples = spread.map(|it| Ok(Sample::new(&decode(&it.original)?, &decode(&it.output)?, None)));
        Ok(Validation {
            stage: stage.into(),
            from: languages[from].clone(),
            to: languages[to].clone(),
            copy_rate: all.iter().filter(|it| it.output == it.original).count() as f64 / all.len() as f64,
            samples: samples.collect::<Result<_>>()?,
            ..Validation::default()
        })
    };
    directions.into_iter().map(of_direction).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_direction_has_its_own_copy_rate_and_a_few_samples() {
        let made = |languages, word, output| BackTranslation { languages, original: vec![word], output: vec![output] };
        let mut seen = Vec::from_iter((0..8).map(|word| made([0, 1], word, word % 2)));
        seen.push(made([1, 0], 7, 7));
        let found = summarise("stage", &["a".into(), "b".into()], &seen, |ids| Ok(format!("{ids:?}"))).unwrap();
        let summary = found.iter().map(|it| (it.from.as_str(), it.to.as_str(), it.copy_rate, it.samples.len()));
        assert_eq!(Vec::from_iter(summary), [("a", "b", 0.25, Sample::MOST), ("b", "a", 1.0, 1)]);
        assert_eq!(found[0].samples[0], Sample::new("[7]", "[1]", None));
    }
}
