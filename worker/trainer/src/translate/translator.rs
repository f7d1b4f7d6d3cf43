//! Lines of text through the network: cut into sentences, translated, and joined again.

use std::collections::HashSet;
use std::{iter, thread};

use anyhow::{Result, anyhow};
use patois_corpus::Tokenizer;
use patois_job::{Sampling, TOKENIZER_FILE};
use patois_model::{Hardware, Network, Request, Scored, Search};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::output::{Candidate, Lines};
use super::unseen::{Alphabet, Withheld};
use super::{Direction, combinations};
use crate::checkpoint::Checkpoint;

/// Fewer are tokenised sooner than another thread wakes.
const LINES_FOR_A_THREAD: usize = 32;

pub struct Translator {
    network: Network,
    tokenizer: Tokenizer,
    alphabet: Alphabet,
    longest: usize,
    direction: Direction,
}

struct Line {
    pieces: Vec<Piece>,
    withheld: Withheld,
}

/// A sentence, or as much of one as the model reads at once.
struct Piece {
    ids: Vec<u32>,
    /// Without any, it is copied.
    has_letters: bool,
}

impl Line {
    /// One for each piece that the model translates.
    fn requests(&self, &Direction { from, to }: &Direction) -> impl Iterator<Item = Request<'_>> + use<'_> {
        let translated = self.pieces.iter().filter(|piece| piece.has_letters);
        translated.map(move |Piece { ids, .. }| Request { ids, from, to, limit: 2 * ids.len() + 10 })
    }

    /// Given an output for each request.
    fn join<'a>(&'a self, tokenizer: &Tokenizer, mut outputs: impl Iterator<Item = &'a Vec<u32>>) -> Result<String> {
        let written = self.pieces.iter().filter_map(|it| if it.has_letters { outputs.next() } else { Some(&it.ids) });
        Ok(self.withheld.restore(&tokenizer.decode(&Vec::from_iter(written.flatten().copied()))?))
    }

    /// Its score is the mean of its sentences'.
    fn candidate(&self, tokenizer: &Tokenizer, outputs: Vec<&Scored>) -> Result<Candidate> {
        let score = outputs.iter().fold(0.0, |sum, output| sum + output.score) / outputs.len().max(1) as f32;
        Ok(Candidate { text: self.join(tokenizer, outputs.iter().map(|output| &output.ids))?, score })
    }
}

impl Translator {
    pub fn load(checkpoint: &Checkpoint, direction: Direction, hardware: Hardware) -> Result<Self> {
        let text = &checkpoint.manifest.training.text;
        thread::scope(|scope| {
            let tokenizer = scope.spawn(|| Tokenizer::load(&checkpoint.file(TOKENIZER_FILE)?));
            Ok(Self {
                network: checkpoint.network(hardware)?,
                tokenizer: tokenizer.join().map_err(|_| anyhow!("loading the tokenizer crashed"))??,
                alphabet: Alphabet::new(&text.alphabet),
                longest: text.longest,
                direction,
            })
        })
    }

    pub fn translate(&mut self, lines: &[String], search: Search) -> Result<Vec<String>> {
        let lines = self.cut(lines)?;
        let outputs = self.network.translate(&self.requests(&lines), search);
        self.finish(&lines, &outputs, 1, |line, tokenizer, outputs| line.join(tokenizer, outputs.iter()))
    }

    /// The `count` best for each line, the best first. They differ in their text, so there may be fewer.
    pub fn candidates(&mut self, lines: &[String], beam: usize, count: usize) -> Result<Vec<Vec<Candidate>>> {
        let lines = self.cut(lines)?;
        let outputs = self.network.candidates(&self.requests(&lines), beam);
        self.finish(&lines, &outputs, 1, |line, tokenizer, lists| {
            // Other subwords may spell the same text.
            let distinct = |list| {
                let mut seen = HashSet::new();
                Vec::from_iter(<[Scored]>::iter(list).filter(|output| seen.insert(tokenizer.decode(&output.ids).ok())))
            };
            let lists = Vec::from_iter(lists.iter().map(Vec::as_slice).map(distinct));
            let scores = Vec::from_iter(lists.iter().map(|list| list.iter().map(|output| output.score).collect()));
            let picked = |picks: Vec<usize>| lists.iter().zip(picks).map(|(list, pick)| list[pick]).collect();
            combinations::best(&scores, count).into_iter().map(|it| line.candidate(tokenizer, picked(it))).collect()
        })
    }

    /// `count` independent draws for each line.
    pub fn samples(&mut self, lines: &Lines, sampling: Sampling, count: usize) -> Result<Vec<Vec<Candidate>>> {
        let (first, lines) = (lines.first, self.cut(&lines.texts)?);
        let (mut requests, mut keys) = (Vec::new(), Vec::new());
        for (line, number) in lines.iter().zip(first..) {
            for (request, piece) in line.requests(&self.direction).zip(0..) {
                let key = |draw: u64| xxh3_64([number, piece, draw].map(u64::to_le_bytes).as_flattened());
                requests.extend(iter::repeat_n(request, count));
                keys.extend((0..count as u64).map(key));
            }
        }
        let outputs = self.network.sample(&requests, &keys, sampling);
        self.finish(&lines, &outputs, count, |line, tokenizer, outputs| {
            (0..count)
                .map(|draw| line.candidate(tokenizer, outputs.iter().skip(draw).step_by(count).collect()))
                .collect()
        })
    }

    fn cut(&self, lines: &[String]) -> Result<Vec<Line>> {
        let Self { tokenizer, alphabet, longest, .. } = self;
        let tokenise = |line: &String| {
            let (known, withheld) = alphabet.withhold(line);
            let piece =
                |ids: Vec<u32>| Ok(Piece { has_letters: tokenizer.decode(&ids)?.contains(char::is_alphabetic), ids });
            let pieces = tokenizer.split(&known, *longest)?.into_iter().map(piece).collect::<Result<_>>()?;
            Ok(Line { pieces, withheld })
        };
        lines.par_iter().with_min_len(LINES_FOR_A_THREAD).map(tokenise).collect()
    }

    fn requests<'a>(&self, lines: &'a [Line]) -> Vec<Request<'a>> {
        lines.iter().flat_map(|line| line.requests(&self.direction)).collect()
    }

    /// Hands `join` each line with its own outputs, of which a request has `each`.
    fn finish<T: Sync, U: Send>(
        &self,
        lines: &[Line],
        mut outputs: &[T],
        each: usize,
        join: impl Fn(&Line, &Tokenizer, &[T]) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let own = |line: &Line| outputs.split_off(..each * line.requests(&self.direction).count()).unwrap_or_default();
        let (owned, tokenizer) = (Vec::from_iter(lines.iter().map(own)), &self.tokenizer);
        let pairs = lines.par_iter().zip(owned).with_min_len(LINES_FOR_A_THREAD);
        pairs.map(|(line, outputs)| join(line, tokenizer, outputs)).collect()
    }
}
