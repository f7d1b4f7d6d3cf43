//! Carries out an assignment: one task of a map, or one member's part in a gang.

mod handover;
mod init;
mod journal;
mod measure;
mod meter;
mod publish;
mod referee;
mod samples;
mod saver;
mod state;
mod text;
mod train;
mod validate;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use patois_job::{Precision, Work};
use patois_kernels::collective::{Group, Rendezvous};
use patois_model::Hardware;
use patois_proto::trainer::{Assignment, Member, Report, Role};
use serde::Serialize;

use crate::control::Control;
use crate::device::Claimed;
use crate::serve::report;
pub use state::State;

pub struct Context<'a> {
    pub assignment: &'a Assignment,
    pub device: Claimed,
    pub host: &'a str,
    pub control: &'a Control,
}

pub enum Outcome {
    Done(serde_json::Value),
    Stopped,
}

fn done(output: impl Serialize) -> Result<Outcome> {
    Ok(Outcome::Done(serde_json::to_value(output)?))
}

impl Context<'_> {
    fn root(&self) -> &Path {
        &self.assignment.root
    }

    /// The stage's own.
    fn folder(&self) -> PathBuf {
        self.root().join(self.assignment.stage.folder())
    }

    fn hardware(&self, precision: Precision) -> Hardware {
        let splits = if let Role::Member(member) = &self.assignment.role { member.splits } else { 0 };
        Hardware { splits, ..self.device.hardware(precision) }
    }

    fn join(&self, member: &Member) -> Result<Group> {
        if member.world == 1 {
            return Ok(Group::solo());
        }
        let rendezvous = match &member.rendezvous {
            Some(address) => Rendezvous::at(address),
            None => {
                let rendezvous = Rendezvous::listen(self.host)?;
                report(&Report::Listening { address: rendezvous.address() });
                rendezvous
            }
        };
        let rendezvous = rendezvous.with_lifeline(self.control.lifeline.clone());
        Group::join(rendezvous, self.host, member.generation, member.rank, member.world, self.device.device)
    }
}

/// `state` is what the trainer holds from one assignment to the next.
pub fn run(context: &Context, state: &mut Option<State>) -> Result<Outcome> {
    let Assignment { stage, role, .. } = context.assignment;
    state.take_if(|state| !state.belongs_to(stage));
    if !matches!(stage.work, Work::Encode { .. }) {
        text::end_encoding();
    }
    match (&stage.work, role) {
        (Work::Clean { corpora, max_words, shard_lines, held_out }, &Role::Task { index }) => {
            let rules =
                patois_corpus::Rules { max_words: *max_words, shard_lines: *shard_lines, held_out: held_out.clone() };
            done(text::clean(context, &corpora[index as usize], &rules)?)
        }
        (Work::Lexicon { pairs, seed }, &Role::Task { index }) => {
            done(text::induce_lexicon(context, &pairs[index as usize], *seed)?)
        }
        (Work::Tokenizer { samples, vocabulary }, _) => done(text::train_tokenizer(context, samples, *vocabulary)?),
        (Work::Init { files, samples }, _) => done(init::init(context, files, samples)?),
        (Work::Encode { tokenizer, parts }, &Role::Task { index }) => {
            done(text::encode(context, tokenizer, parts, index)?)
        }
        (Work::Measure { candidates, seconds }, Role::Member(member)) => {
            match context.join(member).and_then(|group| measure::measure(context, &group, candidates, *seconds)) {
                Err(_) if context.control.wish().stop => Ok(Outcome::Stopped),
                measured => done(measured?),
            }
        }
        (Work::Train(training), Role::Member(member)) => train::train(context, member, training, state),
        (Work::Statistical(work), &Role::Task { index }) => {
            done(crate::statistical::run(context.root(), &context.folder(), work, index as usize)?)
        }
        (Work::Validate { checkpoint, sets }, &Role::Task { index }) => {
            done(validate::validate(context, checkpoint, &sets[index as usize / 2], index as usize % 2)?)
        }
        (Work::Publish { checkpoint, job, stages, earlier }, _) => {
            done(publish::publish(context, checkpoint, job, stages, earlier)?)
        }
        _ => bail!("`{}` cannot run as {role:?}", stage.name),
    }
}
