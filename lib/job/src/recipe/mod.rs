//! The recipes. Each is straight-line code that is run again after every stage, and stops at the first stage that
//! has no result yet; so later stages can depend on what earlier ones found.

mod phases;
mod planner;
mod prepare;
mod sizes;
mod train;

use anyhow::Result;

use crate::{Finished, Job, Recipe, Stage, Submission};
use planner::{Halt, Planner};

/// The stage that follows those finished, or `None` at the end of the job. A pure function.
pub fn next_stage(submission: &Submission, finished: &[Finished]) -> Result<Option<Stage>> {
    let mut planner = Planner::new(submission, finished);
    match prepare::prepare(&mut planner).and_then(|corpora| train::train(&mut planner, &corpora)) {
        Ok(()) => Ok(None),
        Err(Halt::Next(stage)) => Ok(Some(*stage)),
        Err(Halt::Failed(error)) => Err(error),
    }
}

/// The names of the job's stages, in order. Enough parallel text makes `auto` skip those of the lexicon start.
pub fn outline(job: &Job) -> Vec<&'static str> {
    let languages = job.languages().len();
    let back_translates =
        !job.data.mono.is_empty() || prepare::parallel_pairs(job).len() < languages * (languages - 1) / 2;
    let (lexicon, training): (_, &[_]) = match job.recipe {
        Recipe::Auto if back_translates => (true, &[phases::WARM_START, phases::BACK_TRANSLATE]),
        Recipe::Auto => (false, &[phases::TRAIN]),
        Recipe::Xlm if back_translates => (false, &[phases::PRETRAIN, phases::BACK_TRANSLATE]),
        Recipe::Xlm => (false, &[phases::PRETRAIN, phases::TRAIN]),
    };
    let mut names = vec!["clean"];
    names.extend(lexicon.then_some("lexicon"));
    names.extend(["tokenizer", "encode"]);
    names.extend(lexicon.then_some("gloss"));
    names.extend(job.time.map(|_| "measure"));
    for name in training {
        names.push(name.train);
        names.extend(name.validate.filter(|_| !job.data.valid.is_empty()));
    }
    names.push("publish");
    names
}
