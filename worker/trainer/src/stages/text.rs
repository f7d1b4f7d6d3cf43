//! The tasks that prepare text.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use patois_corpus::{Cleaned, Encoded, Rows, Rules, Tokenizer, characters, encode_shard, text_shard};
use patois_job::*;
use patois_lexicon::{Direction, Lexicon};
use rayon::prelude::*;

use super::Context;
use crate::serve::log;

/// Even distant languages are closer than this, through names and loans.
const UNRELATED: f64 = 0.08;

/// What was last loaded. A stage's output never changes, so its path names it.
struct Kept<T>(Mutex<Option<(PathBuf, Arc<T>)>>);

impl<T> Kept<T> {
    fn take(&self) -> Option<(PathBuf, Arc<T>)> {
        self.0.lock().expect("no holder panics").take()
    }

    fn load(&self, path: PathBuf, load: fn(&Path) -> Result<T>) -> Result<Arc<T>> {
        let value = match self.take().filter(|(loaded, _)| *loaded == path) {
            Some((_, value)) => value,
            None => Arc::new(load(&path)?),
        };
        *self.0.lock().expect("no holder panics") = Some((path, value.clone()));
        Ok(value)
    }
}

// These last from one task of encoding to the next, with the words that they have met.
static TOKENIZER: Kept<Tokenizer> = Kept(Mutex::new(None));
static LEXICON: Kept<Lexicon> = Kept(Mutex::new(None));

pub fn end_encoding() {
    drop((TOKENIZER.take(), LEXICON.take()));
}

pub fn read(root: &Path, samples: &[Sample]) -> Result<Vec<Vec<String>>> {
    let read = |sample: &Sample| patois_corpus::sample(&root.join(&sample.cleaned), sample.side, sample.lines);
    samples.par_iter().map(read).collect()
}

pub fn clean(context: &Context, corpus: &RawCorpus, rules: &Rules) -> Result<CleanReport> {
    let Cleaned { kept, dropped, words, shards } =
        patois_corpus::clean(&corpus.sides, rules, &context.folder().join(&corpus.name))?;
    let reasons: Vec<_> = dropped.iter().map(|(reason, lines)| format!("{lines} {reason}")).collect();
    let reasons = if reasons.is_empty() { "none".to_owned() } else { reasons.join(", ") };
    log(format!("{}: kept {kept} lines; dropped {reasons}", corpus.name));
    Ok(CleanReport { kept, dropped, words, shards })
}

pub fn induce_lexicon(context: &Context, (name, pair): &(String, [Sample; 2]), seed: u64) -> Result<LexiconReport> {
    let texts = read(context.root(), pair)?;
    let lexicon = Lexicon::induce(&texts[0], &texts[1], seed)?;
    lexicon.save(&context.folder().join(name))?;
    let closeness = lexicon.closeness();
    log(format!("{name}: induced a lexicon; the languages' closeness is {closeness:.2}"));
    if closeness < UNRELATED {
        log(format!(
            "{name}: warning: almost no words could be matched, so expect poor translations; add parallel text"
        ));
    }
    Ok(LexiconReport { closeness })
}

pub fn train_tokenizer(context: &Context, samples: &[Sample], vocabulary: usize) -> Result<TokenizerReport> {
    let lines = Vec::from_iter(read(context.root(), samples)?.into_iter().flatten());
    let (tokenizer, alphabet) = rayon::join(|| Tokenizer::train(&lines, vocabulary), || characters(&lines));
    let tokenizer = tokenizer?;
    tokenizer.save(&context.folder().join(TOKENIZER_FILE))?;
    log(format!("learned {} subwords from {} lines", tokenizer.size(), lines.len()));
    Ok(TokenizerReport { vocabulary: tokenizer.size(), alphabet })
}

pub fn encode(context: &Context, tokenizer: &Path, parts: &[Part], task: u32) -> Result<EncodeReport> {
    let (part, shards) = Part::of_task(parts, task as usize).context("the stage has no such task")?;
    let (root, folder, most) = (context.root(), context.folder().join(&part.name), POSITIONS - 1);
    let tokenizer = TOKENIZER.load(root.join(tokenizer), Tokenizer::load)?;
    let encode = |shard| {
        let (rows, out) = (text_shard(&root.join(&part.cleaned), shard)?, shard_file(&folder, shard));
        match &part.gloss {
            None => encode_shard(rows, &tokenizer, most, &out),
            Some(gloss) => encode_shard([glossed(root, gloss, rows)].into_iter(), &tokenizer, most, &out),
        }
    };
    let mut all = Encoded::default();
    let each: Vec<_> = shards.clone().into_par_iter().with_max_len(1).map(encode).collect::<Result<_>>()?;
    for (shard, encoded) in shards.zip(each) {
        if let dropped @ 1.. = encoded.too_many_tokens {
            log(format!("{}, shard {shard}: dropped {dropped} too_many_tokens (over {most} subwords)", part.name));
        }
        all.add(&encoded);
    }
    let Encoded { sentences, tokens, too_many_tokens, longest } = all;
    Ok(EncodeReport { sentences, tokens, too_many_tokens, longest })
}

/// The sentences of one side, each after its word-by-word translation.
fn glossed(root: &Path, gloss: &Gloss, shard: impl Iterator<Item = Result<Rows>>) -> Result<Rows> {
    let mut sentences = Vec::new();
    for rows in shard {
        sentences.extend(rows?.iter().filter_map(|mut row| row.nth(gloss.side)).map(String::from));
    }
    let direction = if gloss.forward { Direction::Forward } else { Direction::Backward };
    let glosses = LEXICON.load(root.join(&gloss.lexicon), Lexicon::load)?.translate(direction, &sentences);
    Ok(Rows::new(glosses.into_iter().zip(sentences).map(<[String; 2]>::from)))
}
