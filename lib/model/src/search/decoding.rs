//! The decoder, a token at a time, over a key/value cache that is only ever appended to.

use patois_corpus::{EOS, MASK, PAD};
use patois_kernels::ops::Lookup;
use tch::{Kind, Tensor};

use super::Request;
use crate::batch::{Packed, Sequence};
use crate::pass::Pass;
use crate::transformer::Transformer;

/// What a search drives. It starts with a row for each request. No special token is ever chosen but the end mark, and
/// that not first. Greedy search calls the first two methods, and beam search the others.
pub trait Decoder {
    /// `[rows]`: each row's likeliest token, which it reads next.
    fn choose(&mut self, may_end: bool) -> Tensor;

    /// Goes on with these rows, in this order.
    fn keep(&mut self, rows: &[i64]);

    /// Both `[rows, count]`: the log-probabilities of each row's likeliest tokens, and their ids. The next call may
    /// overwrite them.
    fn offer(&mut self, count: i64) -> (Tensor, Tensor);

    /// Goes on with a copy of each parent row, which reads its token next.
    fn branch(&mut self, parents: &[i64], tokens: &[i64]);
}

/// A layer's keys and values, each `[slots, 2 × width]`.
pub struct Cache {
    pub source: Tensor,
    pub written: Tensor,
}

pub struct Sources {
    /// Each layer's keys and values.
    pub memories: Vec<Tensor>,
    pub starts: Vec<i64>,
    pub lengths: Vec<i64>,
    pub longest: i64,
}

impl Transformer {
    pub(super) fn read(&self, pass: &Pass, requests: &[Request]) -> Sources {
        let sources: Vec<_> = requests.iter().map(|request| Sequence::sentence(request.ids, request.from)).collect();
        let encoded = self.encode(pass, &Packed::new(pass, &sources.iter().collect::<Vec<_>>()));
        let lengths: Vec<_> = sources.iter().map(|source| source.ids.len() as i64).collect();
        let crosses = self.decoder.iter().flat_map(|block| &block.cross);
        Sources {
            memories: crosses.map(|cross| cross.keys_values(pass, &encoded)).collect(),
            starts: lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect(),
            longest: lengths.iter().copied().max().unwrap_or(1),
            lengths,
        }
    }

    /// `[rows, vocabulary]`, for what follows the rows' tokens, positions and languages. `store` puts the new keys and
    /// values into a cache, where `written` already names them.
    pub(super) fn decode(
        &self,
        pass: &Pass,
        read: [&Tensor; 3],
        caches: &[Cache],
        [source, written]: [&Lookup; 2],
        store: impl Fn(&Tensor, &Tensor),
    ) -> Tensor {
        let mut x = self.embedding.forward(pass, read).0;
        for (block, cache) in self.decoder.iter().zip(caches) {
            store(&cache.written, &block.own.keys_values(pass, &x));
            x = block.own.step(pass, &x, &cache.written, written);
            if let Some(cross) = &block.cross {
                x = cross.step(pass, &x, &cache.source, source);
            }
            x = block.feed_forward.forward(pass, x).0;
        }
        self.output.logits(pass, &x)
    }
}

/// Rules out the special tokens, the end mark among them unless it `may_end`.
pub fn ban(logits: Tensor, may_end: bool) -> Tensor {
    for id in [PAD, MASK].into_iter().chain((!may_end).then_some(EOS)) {
        let _ = logits.select(1, i64::from(id)).fill_(f64::NEG_INFINITY);
    }
    logits
}

/// The decoder without graphs, whose tensors have just the size that each step needs.
pub struct Decoding<'a> {
    model: &'a Transformer,
    pass: &'a Pass<'a>,
    caches: Vec<Cache>,
    used_slots: i64,
    source: Lookup,
    written: Lookup,
    tokens: Tensor,
    languages: Tensor,
    position: i64,
}

impl<'a> Decoding<'a> {
    /// Has room for `steps` steps of `rows` rows.
    pub fn new(model: &'a Transformer, pass: &'a Pass<'a>, requests: &[Request], rows: usize, steps: usize) -> Self {
        let Sources { memories, starts, lengths, longest } = model.read(pass, requests);
        let cache = |source: Tensor| {
            let written = Tensor::empty([(rows * steps) as i64, source.size()[1]], (source.kind(), source.device()));
            Cache { source, written }
        };
        let source = Lookup::runs(&pass.upload(&starts), pass.upload(&lengths), longest);
        let languages = pass.upload(&requests.iter().map(|request| request.to as i64).collect::<Vec<_>>());
        Self {
            model,
            pass,
            caches: memories.into_iter().map(cache).collect(),
            used_slots: 0,
            written: Lookup::new(source.slots.narrow(1, 0, 0), None),
            source,
            tokens: languages.full_like(i64::from(EOS)),
            languages,
            position: 0,
        }
    }

    /// `[rows, vocabulary]`, for what follows `tokens`.
    pub fn logits(&mut self, tokens: &Tensor) -> Tensor {
        let (first, rows) = (self.used_slots, tokens.size()[0]);
        let slots = Tensor::arange_start(first, first + rows, (Kind::Int64, self.pass.device()));
        self.written = Lookup::new(Tensor::cat(&[&self.written.slots, &slots.unsqueeze(1)], 1), None);
        let read = [tokens, &tokens.full_like(self.position), &self.languages];
        self.used_slots += rows;
        self.position += 1;
        let store = |cache: &Tensor, new: &Tensor| cache.narrow(0, first, rows).copy_(new);
        self.model.decode(self.pass, read, &self.caches, [&self.source, &self.written], store)
    }

    /// The logits of each row's next token, with the special ones banned.
    pub fn step(&mut self, may_end: bool) -> Tensor {
        let (tokens, may_end) = (std::mem::take(&mut self.tokens), may_end && self.position > 0);
        ban(self.logits(&tokens), may_end)
    }

    fn select(&mut self, rows: &Tensor) {
        self.source = self.source.select(rows);
        self.written = self.written.select(rows);
        self.languages = self.languages.index_select(0, rows);
    }
}

impl Decoder for Decoding<'_> {
    fn choose(&mut self, may_end: bool) -> Tensor {
        self.tokens = self.pass.ops.argmax(&self.step(may_end));
        self.tokens.shallow_clone()
    }

    fn keep(&mut self, rows: &[i64]) {
        let rows = self.pass.upload(rows);
        self.select(&rows);
        self.tokens = self.tokens.index_select(0, &rows);
    }

    fn offer(&mut self, count: i64) -> (Tensor, Tensor) {
        self.pass.ops.likeliest(&self.step(true), count)
    }

    fn branch(&mut self, parents: &[i64], tokens: &[i64]) {
        self.select(&self.pass.upload(parents));
        self.tokens = self.pass.upload(tokens);
    }
}
