//! The decoder, a token at a time, over a key/value cache that is only ever appended to.

use patois_corpus::{EOS, MASK, PAD};
use patois_kernels::ops::Lookup;
use tch::{Kind, Tensor};

use super::Request;
use crate::batch::{Packed, Sequence};
use crate::pass::Pass;
use crate::transformer::Transformer;

pub struct Decoding<'a> {
    model: &'a Transformer,
    pass: &'a Pass<'a>,
    /// For each layer, the keys and values of the sources and of what has been written.
    caches: Vec<(Tensor, Tensor)>,
    used_slots: i64,
    source: Lookup,
    written: Lookup,
    languages: Tensor,
    position: i64,
}

impl<'a> Decoding<'a> {
    /// Starts with a row for each request, and has room for `steps` steps of `rows` rows.
    pub fn new(model: &'a Transformer, pass: &'a Pass<'a>, requests: &[Request], rows: usize, steps: usize) -> Self {
        let mut sources: Vec<_> =
            requests.iter().map(|request| Sequence::sentence(request.ids, request.from)).collect();
        let lengths: Vec<_> = sources.iter().map(|source| source.ids.len() as i64).collect();
        sources.extend(Sequence::filler(lengths.iter().sum::<i64>() as usize, pass.row_multiple()));
        let source = Packed::new(pass, &sources.iter().collect::<Vec<_>>());
        let encoded = model.encode(pass, &source);
        let caches = model.decoder.iter().flat_map(|block| &block.cross).map(|cross| {
            let memory = cross.keys_values(pass, &encoded);
            let written = Tensor::empty([(rows * steps) as i64, memory.size()[1]], (memory.kind(), memory.device()));
            (memory, written)
        });

        let span = lengths.iter().copied().max().unwrap_or(1);
        let slots = source.offsets.iter().zip(&lengths);
        let slots = slots.flat_map(|(&start, &length)| (0..span).map(move |at| start as i64 + at.min(length - 1)));
        let slots = pass.upload(&slots.collect::<Vec<_>>()).view([-1, span]);
        Self {
            model,
            pass,
            caches: caches.collect(),
            used_slots: 0,
            written: Lookup { slots: slots.narrow(1, 0, 0), lengths: None },
            source: Lookup { slots, lengths: Some(pass.upload(&lengths)) },
            languages: pass.upload(&requests.iter().map(|request| request.to as i64).collect::<Vec<_>>()),
            position: 0,
        }
    }

    /// What each row reads first.
    pub fn start(&self) -> Tensor {
        self.languages.full_like(i64::from(EOS))
    }

    /// [`Self::logits`], where no special token is possible but the end mark, and that only if `may_end` and
    /// something has been written.
    pub fn step(&mut self, tokens: &Tensor, may_end: bool) -> Tensor {
        let unended = (!may_end || self.position == 0).then_some(EOS);
        let logits = self.logits(tokens);
        for id in [PAD, MASK].into_iter().chain(unended) {
            let _ = logits.select(1, i64::from(id)).fill_(f64::NEG_INFINITY);
        }
        logits
    }

    /// `[rows, vocabulary]`, for what follows `tokens`.
    pub fn logits(&mut self, tokens: &Tensor) -> Tensor {
        let (pass, rows) = (self.pass, tokens.size()[0]);
        let slots = Tensor::arange_start(self.used_slots, self.used_slots + rows, (Kind::Int64, pass.device()));
        self.written.slots = Tensor::cat(&[&self.written.slots, &slots.unsqueeze(1)], 1);
        let mut x = self.model.embedding.forward(pass, [tokens, &tokens.full_like(self.position), &self.languages]).0;
        for (block, (memory, written)) in self.model.decoder.iter().zip(&self.caches) {
            written.narrow(0, self.used_slots, rows).copy_(&block.own.keys_values(pass, &x));
            x = block.own.step(pass, &x, written, &self.written);
            if let Some(cross) = &block.cross {
                x = cross.step(pass, &x, memory, &self.source);
            }
            x = block.feed_forward.forward(pass, x).0;
        }
        self.used_slots += rows;
        self.position += 1;
        self.model.output.logits(pass, &x)
    }

    /// Goes on with these rows, in this order; a row may be taken more than once.
    pub fn keep(&mut self, rows: &Tensor) {
        self.source = self.source.select(rows);
        self.written = self.written.select(rows);
        self.languages = self.languages.index_select(0, rows);
    }
}
