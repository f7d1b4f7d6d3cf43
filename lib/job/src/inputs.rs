//! What each kind of work reads, for a node that must fetch it first.

use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::{Part, Sample, Training, Work};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    File(PathBuf),
    Folder(PathBuf),
    /// These shards of a cleaned corpus.
    Text(PathBuf, Range<u32>),
    /// A checkpoint's folder, but for its [`crate::OPTIMISER_FILE`].
    Model(PathBuf),
}

/// A trainer's part in the work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reader<'a> {
    Task(u32),
    /// A gang's member that holds the state, or is handed it.
    Member,
    /// The member that loads the state from this checkpoint, or else begins the stage.
    Loader(Option<&'a Path>),
    /// It writes a checkpoint and makes no step.
    Saver,
}

impl Work {
    /// Each once. The job's own files are named as the job names them, and the rest relative to the root.
    pub fn inputs(&self, reader: Reader) -> Vec<Input> {
        let task = if let Reader::Task(index) = reader { index as usize } else { 0 };
        let file = |path: &PathBuf| Input::File(path.clone());
        let corpus = |sample: &Sample| Input::Folder(sample.cleaned.clone());
        let mut inputs = IndexSet::new();
        match self {
            Self::Clean { corpora, .. } => {
                inputs.extend(corpora.get(task).iter().flat_map(|corpus| &corpus.sides).flatten().map(file))
            }
            Self::Lexicon { pairs, .. } => inputs.extend(pairs.get(task).iter().flat_map(|pair| &pair.1).map(corpus)),
            Self::Tokenizer { samples, .. } => inputs.extend(samples.iter().map(corpus)),
            Self::Init { files, samples } => inputs.extend(files.iter().map(file).chain(samples.iter().map(corpus))),
            Self::Encode { tokenizer, parts } => {
                if let Some((part, shards)) = Part::of_task(parts, task) {
                    inputs.extend([file(tokenizer), Input::Text(part.cleaned.clone(), shards)]);
                    inputs.extend(part.gloss.iter().map(|gloss| file(&gloss.lexicon)));
                }
            }
            Self::Measure { candidates, .. } => {
                let stages = candidates.iter().flat_map(|candidate| &candidate.stages);
                inputs.extend(stages.flat_map(|(training, _)| shards(training)));
            }
            Self::Train(training) => {
                inputs.insert(file(&training.text.tokenizer));
                inputs.extend(shards(training).filter(|_| reader != Reader::Saver));
                if let Some(validation) = training.validation.as_ref().filter(|_| reader != Reader::Saver) {
                    inputs.extend(validation.sets.iter().flat_map(|set| set.values()).map(file));
                    inputs.extend(validation.own_text.iter().flat_map(|text| &text.shards).map(file));
                }
                inputs.extend(match reader {
                    Reader::Loader(Some(checkpoint)) => Some(Input::Folder(checkpoint.into())),
                    Reader::Loader(None) => training.start.clone().map(Input::Model),
                    _ => None,
                });
            }
            Self::Statistical(work) => inputs.extend(work.inputs(task)),
            Self::Validate { checkpoint, sets } => {
                inputs.insert(Input::Model(checkpoint.clone()));
                inputs.extend(sets.get(task / 2).iter().flat_map(|set| set.values()).map(file));
            }
            Self::Publish { checkpoint, .. } => inputs.extend([Input::Model(checkpoint.clone())]),
        }
        inputs.into_iter().collect()
    }

    /// The job's own files, where the work names them to read them.
    pub fn files_mut(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Clean { corpora, .. } => corpora.iter_mut().flat_map(|corpus| &mut corpus.sides).flatten().collect(),
            Self::Validate { sets, .. } => sets.iter_mut().flat_map(|set| set.values_mut()).collect(),
            Self::Init { files, .. } => files.iter_mut().collect(),
            Self::Train(training) => {
                let sets = training.validation.iter_mut().flat_map(|validation| &mut validation.sets);
                sets.flat_map(|set| set.values_mut()).collect()
            }
            Self::Statistical(work) => work.files_mut(),
            _ => Vec::new(),
        }
    }
}

fn shards(training: &Training) -> impl Iterator<Item = Input> {
    training.streams.iter().map(|stream| Input::Folder(stream.folder.clone()))
}
