//! A model to query.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::{Advice, MmapMut};
use patois_corpus::{Mmap, map_file, write_atomically};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::arpa_in::read_arpa;
use crate::layout::{Layout, MAGIC, UNIGRAM_BYTES};
use crate::state::{CONTEXT, NO_WORD, State};
use crate::table::{self, SLOTS_WITH_BACKOFF, SLOTS_WITHOUT_BACKOFF, Weights};
use crate::vocabulary::{self, START};

/// Always in the mapped form, whether that lies in a file or in memory.
pub struct Model {
    bytes: Mmap,
    layout: Layout,
}

/// Takes nothing from a pipe.
pub(crate) fn starts_with(path: &Path, prefix: &[u8]) -> bool {
    let mut start = vec![0; prefix.len()];
    path.is_file() && File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok() && start == prefix
}

impl Model {
    /// Maps the mapped form, or reads an ARPA file, plain or compressed.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        ensure!(!starts_with(path, b"mmap lm "), "{name} is in KenLM's binary form: give the ARPA file behind it");
        if !starts_with(path, &MAGIC) {
            return read_arpa(path);
        }
        let bytes = map_file(&File::open(path).with_context(|| format!("cannot open {name}"))?, path)?;
        Ok(Self { layout: Layout::verify(&bytes).with_context(|| format!("cannot use {name}"))?, bytes })
    }

    /// Takes what `bytes` gave.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let layout = Layout::verify(&bytes).context("cannot use the language model")?;
        Self::in_memory(layout, |_, out| Ok(out.write_all(&bytes)?))
    }

    /// Pages of its own align the buckets with cache lines.
    pub(crate) fn in_memory(layout: Layout, write: impl FnOnce(&Layout, &mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut bytes = MmapMut::map_anon(layout.bytes()).context("the language model does not fit in memory")?;
        // Only a matter of speed.
        let _ = bytes.advise(Advice::HugePage);
        write(&layout, &mut &mut bytes[..])?;
        Ok(Self { bytes: bytes.make_read_only()?, layout })
    }

    /// The mapped form.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, |out| Ok(out.write_all(&self.bytes)?))
    }

    pub fn order(&self) -> usize {
        self.layout.order
    }

    /// `UNKNOWN` for a word that the model lacks, and for the text `<s>` or `</s>`.
    pub fn id(&self, word: &str) -> u32 {
        vocabulary::find(self.bytes[self.layout.vocabulary.clone()].as_chunks().0, word)
    }

    /// The state at the start of a sentence.
    pub fn start(&self) -> State {
        self.step(&State::EMPTY, START).1
    }

    /// The log10 probability of a word after a state, and the state after the word. Both must be of this model.
    #[inline]
    pub fn step(&self, state: &State, word: u32) -> (f32, State) {
        let unigram: [u8; UNIGRAM_BYTES] = self.bytes[self.layout.unigrams.clone()].as_chunks().0[word as usize];
        let [probability, backoff] = [0, 1].map(|at| f32::from_le_bytes(unigram.as_chunks().0[at]));
        let mut longest = Weights { probability, backoff };
        let mut backoffs = [0.0; CONTEXT];
        backoffs[0] = backoff;
        let mut remembered = usize::from(longest.is_context());
        let mut hash = table::hash(&[word]);
        let mut matched = 0;
        // Every n-gram's shorter ends are in the model too, so the first one that is missing ends the search.
        while matched < CONTEXT && state.words[matched] != NO_WORD {
            hash = table::extend(hash, state.words[matched]);
            let table = &self.bytes.as_chunks().0[self.layout.tables[matched].clone()];
            if matched + 2 >= self.layout.order || matched + 1 == CONTEXT {
                if let Some(weights) = table::find::<SLOTS_WITHOUT_BACKOFF>(table, hash) {
                    return (weights.probability, advance(state, word, remembered, backoffs));
                }
                break;
            }
            let Some(weights) = table::find::<SLOTS_WITH_BACKOFF>(table, hash) else { break };
            longest = weights;
            matched += 1;
            backoffs[matched] = weights.backoff;
            remembered = if weights.is_context() { matched + 1 } else { remembered };
        }
        let backoff: f32 = state.backoffs[matched..].iter().sum();
        (longest.probability + backoff, advance(state, word, remembered, backoffs))
    }
}

/// As the mapped form, so that other files can hold a model.
impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::deserialize(deserializer)?;
        Self::from_bytes(bytes).map_err(|error| de::Error::custom(format!("{error:#}")))
    }
}

#[inline(always)]
fn advance(state: &State, word: u32, remembered: usize, backoffs: [f32; CONTEXT]) -> State {
    let [a, b, c, d, _] = state.words;
    let words = [word, a, b, c, d];
    // A mask, since a branch on the length is hard to predict.
    State { words: std::array::from_fn(|at| words[at] | u32::from(at >= remembered).wrapping_neg()), backoffs }
}
