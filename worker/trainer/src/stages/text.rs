//! The tasks that prepare text.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result};
use patois_corpus::{Cleaned, Encoded, Rules, Tokenizer, encode_shard, text_shard, write_atomically};
use patois_job::*;
use patois_lexicon::{Direction, Lexicon};

use super::Context;
use crate::serve::log;

/// Even distant languages are closer than this, through names and loans.
const UNRELATED: f64 = 0.08;

fn read(context: &Context, sample: &Sample) -> Result<Vec<String>> {
    patois_corpus::sample(&context.root().join(&sample.cleaned), sample.side, sample.lines)
}

pub fn clean(context: &Context, corpus: &RawCorpus, rules: &Rules) -> Result<CleanReport> {
    let Cleaned { kept, dropped, words, shards } =
        patois_corpus::clean(&corpus.sides, rules, &context.folder().join(&corpus.name))?;
    let reasons: Vec<_> = dropped.iter().map(|(reason, lines)| format!("{lines} {reason}")).collect();
    let reasons = if reasons.is_empty() { "none".to_owned() } else { reasons.join(", ") };
    log(format!("{}: kept {kept} lines; dropped {reasons}", corpus.name));
    Ok(CleanReport { kept, dropped, words, shards })
}

pub fn induce_lexicon(context: &Context, (name, [a, b]): &(String, [Sample; 2]), seed: u64) -> Result<LexiconReport> {
    let lexicon = Lexicon::induce(&read(context, a)?, &read(context, b)?, seed)?;
    write_atomically(&context.folder().join(name), |to| lexicon.write(to))?;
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
    let lines = samples.iter().map(|sample| read(context, sample)).collect::<Result<Vec<_>>>()?.concat();
    let tokenizer = Tokenizer::train(&lines, vocabulary)?;
    tokenizer.save(&context.folder().join(TOKENIZER_FILE))?;
    log(format!("learned {} subwords from {} lines", tokenizer.size(), lines.len()));
    let mut alphabet = BTreeSet::new();
    alphabet.extend(lines.iter().flat_map(|line| line.chars()));
    Ok(TokenizerReport { vocabulary: tokenizer.size(), alphabet: alphabet.into_iter().collect() })
}

pub fn encode(context: &Context, tokenizer: &Path, parts: &[Part], task: u32) -> Result<EncodeReport> {
    let mut tasks = parts.iter().flat_map(|part| (0..part.shards).map(move |shard| (part, shard)));
    let (part, shard) = tasks.nth(task as usize).context("the stage has no such task")?;
    let tokenizer = Tokenizer::load(&context.root().join(tokenizer))?;
    let mut rows: Box<dyn Iterator<Item = _>> = Box::new(text_shard(&context.root().join(&part.cleaned), shard)?);
    if let Some(Gloss { lexicon, side, forward }) = &part.gloss {
        let sentences = rows.map(|row| Ok(row?.swap_remove(*side))).collect::<Result<Vec<_>>>()?;
        let direction = if *forward { Direction::Forward } else { Direction::Backward };
        let glosses = Lexicon::load(&context.root().join(lexicon))?.translate(direction, &sentences);
        rows = Box::new(glosses.into_iter().zip(sentences).map(|(gloss, sentence)| Ok(vec![gloss, sentence])));
    }
    let (most, out) = (POSITIONS - 1, shard_file(&context.folder().join(&part.name), shard));
    let Encoded { sentences, tokens, too_many_tokens, longest } = encode_shard(rows, &tokenizer, most, &out)?;
    if too_many_tokens > 0 {
        log(format!("{}, shard {shard}: dropped {too_many_tokens} too_many_tokens (over {most} subwords)", part.name));
    }
    Ok(EncodeReport { sentences, tokens, too_many_tokens, longest })
}
