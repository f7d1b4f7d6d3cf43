//! `patois corpus prepare`: the first stages of `patois train`, in a folder where it will find them.

use std::path::Path;

use anyhow::Result;
use patois_coordinator::Storage;
use patois_coordinator::core::Planner;
use patois_job::{Job, Prepared, PreparedCorpus, prepared};

use crate::progress::{Display, ensure_done};
use crate::run_folder::RunFolder;
use crate::{block_on, check, output};

pub fn run(job: Job, out: &Path, json: bool) -> Result<()> {
    let submission = check::submission(job)?;
    let folder = RunFolder::claim(out, &submission)?;
    let mut display = Display::new();
    let status = block_on(patois_agent::prepare(submission.clone(), &folder.path, |update| display.update(update)));
    drop(display);
    ensure_done(&status?)?;

    let mut report =
        prepared(&submission, &Storage::single_run(&folder.path)?.trail(Planner::PREPARATION, &submission)?.0)?;
    let folders = report.corpora.iter_mut().flat_map(|corpus| [&mut corpus.text, &mut corpus.shards]);
    folders.chain([&mut report.tokenizer]).for_each(|path| *path = folder.path.join(&path));
    let printed = output::result(json, &report, &describe(&report));
    output::note(&if submission.job.languages().len() > 1 {
        let out = output::quoted(out);
        format!("Done. With the same text and settings, `patois train --out {out}` starts from here.\n")
    } else {
        "Done. To prepare text for training, name both languages at once: they share their subwords.\n".into()
    });
    printed
}

fn describe(Prepared { corpora, vocabulary, tokenizer }: &Prepared) -> String {
    format!("{}\n{vocabulary} subwords: {}\n", table(corpora), tokenizer.display())
}

pub fn table(corpora: &[PreparedCorpus]) -> String {
    let header = ["corpus", "read", "kept", "tokens", "dropped"].map(String::from);
    let rows = corpora.iter().map(|PreparedCorpus { name, read, kept, tokens, dropped, .. }| {
        let reasons = Vec::from_iter(dropped.iter().map(|(reason, lines)| format!("{lines} {reason}")));
        let reasons = if reasons.is_empty() { "none".into() } else { reasons.join(", ") };
        [name.clone(), read.to_string(), kept.to_string(), tokens.to_string(), reasons]
    });
    output::table([header].into_iter().chain(rows))
}
