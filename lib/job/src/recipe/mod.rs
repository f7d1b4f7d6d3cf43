//! The recipes. Each is straight-line code that is run again after every stage, and stops at the first stage that
//! has no result yet; so later stages can depend on what earlier ones found.

mod budget;
mod encode;
mod phases;
mod planner;
mod prepare;
mod sizes;
mod statistical;
mod train;

use anyhow::{Result, bail};

use crate::{Finished, Job, Recipe, Stage, Submission};
pub use encode::{Prepared, PreparedCorpus};
use planner::{Halt, Planned, Planner};

/// The stage that follows those finished, or `None` at the end of the job. A pure function.
pub fn next_stage(submission: &Submission, finished: &[Finished]) -> Result<Option<Stage>> {
    if submission.job.recipe == Recipe::Statistical {
        return halted_at(statistical::train(&mut Planner::new(submission, finished)));
    }
    let at_first = submission.earlier.first().map(|length| length.given_to(&submission.job));
    let mut planner = Planner::new(submission, finished).following(at_first.as_ref().unwrap_or(&submission.job));
    halted_at(prepare::prepare(&mut planner).and_then(|corpora| train::train(&mut planner, &corpora)))
}

/// [`next_stage`] for a job that ends once its text is encoded. Its stages are the first of every recipe.
pub fn next_preparation_stage(submission: &Submission, finished: &[Finished]) -> Result<Option<Stage>> {
    halted_at(encode::encode_text(&mut Planner::new(submission, finished)))
}

pub fn preparation_outline(job: &Job) -> Vec<&'static str> {
    vec!["clean", if job.init_from.is_some() { "init" } else { "tokenizer" }, "encode"]
}

/// What the stages of [`next_preparation_stage`] have made.
pub fn prepared(submission: &Submission, finished: &[Finished]) -> Result<Prepared> {
    match encode::encode_text(&mut Planner::new(submission, finished)) {
        Ok(encoded) => Ok(encoded.summary()),
        Err(Halt::Next(stage)) => bail!("the stage `{}` has not finished; run the command again", stage.name),
        Err(Halt::Failed(error)) => Err(error),
    }
}

fn halted_at<T>(planned: Planned<T>) -> Result<Option<Stage>> {
    match planned {
        Ok(_) => Ok(None),
        Err(Halt::Next(stage)) => Ok(Some(*stage)),
        Err(Halt::Failed(error)) => Err(error),
    }
}

pub(crate) fn back_translates(job: &Job) -> bool {
    let languages = job.languages().len();
    !job.data.mono.is_empty() || encode::parallel_pairs(job).len() < languages * (languages - 1) / 2
}

/// The names of the job's stages, in order. Enough parallel text, or the model of `init_from`, can make some needless.
pub fn outline(job: &Job) -> Vec<&'static str> {
    let back_translates = back_translates(job);
    let (lexicon, training): (_, &[_]) = match job.recipe {
        Recipe::Statistical => return statistical::outline(job),
        Recipe::Auto if back_translates => (true, &[phases::WARM_START, phases::BACK_TRANSLATE]),
        Recipe::Auto => (false, &[phases::TRAIN]),
        Recipe::Xlm if back_translates => (false, &[phases::PRETRAIN, phases::BACK_TRANSLATE]),
        Recipe::Xlm => (false, &[phases::PRETRAIN, phases::TRAIN]),
    };
    let mut names = preparation_outline(job);
    names.extend(["lexicon", "gloss"].into_iter().filter(|_| lexicon));
    names.extend(job.time.map(|_| "measure"));
    for name in training {
        names.push(name.train);
        names.extend(name.validate.filter(|_| !job.data.valid.is_empty()));
    }
    names.push("publish");
    names
}
