//! The jobs, which follow the real recipe, and what their tasks are made to report.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use patois_coordinator::Client;
use patois_job::{CleanReport, EncodeReport, Job, Submission, TokenizerReport, Work};
use serde_json::{Value, json};

pub const GANG: usize = 8;
const LINES: u64 = 100_000;

/// They share their text, and each trains a model of its own.
pub struct Jobs {
    next: Submission,
}

impl Jobs {
    pub fn new(folder: &Path) -> Result<Self> {
        let (mut job, mut digests) = (Job { workers: Some(GANG as u32), ..Job::default() }, BTreeMap::new());
        job.train.checkpoint_steps = Some(40);
        job.data.parallel = vec![["de", "en"].map(|name| (name.into(), folder.join(name))).into()];
        for (language, file) in &job.data.parallel[0] {
            std::fs::write(file, "text\n")?;
            digests.insert(file.clone(), language.clone());
        }
        Ok(Self { next: Submission { job, digests, ..Default::default() } })
    }

    /// At four steps a second, they take between half a minute and five minutes.
    pub async fn submit(&mut self, client: &mut Client) -> Result<()> {
        let job = &mut self.next.job;
        job.seed += 1;
        job.steps = Some(120 + job.seed * 397 % 1080);
        client.submit(&self.next).await.map(drop)
    }
}

pub fn task_output(work: &Work) -> Value {
    let words = vec![20 * LINES; 2];
    match work {
        Work::Clean { .. } => json!(CleanReport { kept: LINES, dropped: BTreeMap::new(), words, shards: 1 }),
        Work::Tokenizer { vocabulary, .. } => {
            json!(TokenizerReport { vocabulary: *vocabulary, alphabet: (' '..='~').collect() })
        }
        Work::Encode { .. } => {
            json!(EncodeReport { sentences: LINES, tokens: words, too_many_tokens: 0, longest: 100 })
        }
        _ => Value::Null,
    }
}
