//! The two stacks, and the loss of a batch with its gradients.

use std::ops::Range;
use std::rc::Rc;

use patois_job::Shape;
use patois_kernels::ops::{Layout, Spans};
use patois_kernels::shim::Mark;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::batch::{Batch, Packed};
use crate::layers::block::{self, Block, Memory};
use crate::layers::embedding::{self, Embedding};
use crate::layers::output::Output;
use crate::parameters::Parameters;
use crate::pass::Pass;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub shape: Shape,
    pub vocabulary: usize,
    pub languages: usize,
    /// Pretraining has the encoder alone.
    pub decoder: bool,
}

pub struct Transformer {
    pub architecture: Architecture,
    pub parameters: Parameters,
    pub embedding: Embedding,
    encoder: Vec<Block>,
    pub decoder: Vec<Block>,
    pub output: Output,
}

struct StackTape {
    layout: Layout,
    embedding: embedding::Tape,
    blocks: Vec<block::Tape>,
}

impl Transformer {
    pub fn new(architecture: Architecture) -> Self {
        let Architecture { shape, vocabulary, languages, decoder } = architecture;
        let mut parameters = Parameters::default();
        let embedding = Embedding::new(&mut parameters, vocabulary as i64, languages as i64, shape);
        let output = Output::new(&mut parameters, embedding.words, vocabulary as i64);
        let mut stack = |name, layers, decodes| {
            (0..layers).map(|at| Block::new(&mut parameters, &format!("{name}.{at}"), shape, decodes)).collect()
        };
        let encoder = stack("encoder", shape.layers, false);
        let decoder = stack("decoder", if decoder { shape.layers } else { 0 }, true);
        parameters.lay_out();
        Self { architecture, parameters, embedding, encoder, decoder, output }
    }

    fn layout(&self, queries: &Rc<Spans>, keys: &Rc<Spans>, causal: bool) -> Layout {
        Layout::new(queries, keys, self.architecture.shape.heads as i64, causal)
    }

    /// The decoder if there is a memory, else the encoder.
    fn stack(&self, decodes: bool) -> &[Block] {
        if decodes { &self.decoder } else { &self.encoder }
    }

    fn forward(&self, pass: &Pass, text: &Packed, memory: Option<&Memory>) -> (Tensor, StackTape) {
        let layout = self.layout(&text.spans, &text.spans, memory.is_some());
        let (mut x, embedding) = self.embedding.forward(pass, text.columns.each_ref());
        let mut blocks = Vec::new();
        for block in self.stack(memory.is_some()) {
            let (y, tape) = block.forward(pass, x, &layout, memory);
            blocks.push(tape);
            x = y;
        }
        (x, StackTape { layout, embedding, blocks })
    }

    fn backward(
        &self,
        pass: &Pass,
        mut grad: Tensor,
        tape: StackTape,
        mut memory: Option<(&Memory, Tensor)>,
        finished: Mark,
    ) {
        let before = if memory.is_some() { 0 } else { self.decoder.len() };
        for (count, (block, saved)) in (before + 1..).zip(self.stack(memory.is_some()).iter().zip(tape.blocks).rev()) {
            grad = block.backward(pass, grad, saved, &tape.layout, memory.as_mut().map(|(memory, sum)| (*memory, sum)));
            finished(count);
        }
        self.embedding.backward(pass, grad, tape.embedding);
    }

    /// The flat gradients in the order in which a backward pass finishes them: each layer's matrices, then the rest.
    pub fn buckets(&self) -> Vec<Vec<Range<i64>>> {
        let layers = |name, stack: &[Block]| (0..stack.len()).rev().map(move |at| format!("{name}.{at}."));
        let layers = layers("decoder", &self.decoder).chain(layers("encoder", &self.encoder));
        let rest = 0..self.parameters.matrices[0].offset;
        layers.map(|prefix| self.parameters.matrices_of(&prefix)).chain([vec![rest]]).collect()
    }

    pub fn encode(&self, pass: &Pass, source: &Packed) -> Tensor {
        self.forward(pass, source, None).0
    }

    /// Adds the gradients of the summed loss to the pass's, and gives each prediction's without smoothing. After
    /// each layer, `finished` hears how many of [`Self::buckets`] this pass is done with.
    pub fn learn(&self, pass: &Pass, batch: &Batch, smoothing: f64, finished: Mark) -> Tensor {
        let (encoded, encoder_tape) = self.forward(pass, &batch.source, None);
        let decoding = batch.target.as_ref().map(|target| {
            let states = encoded.narrow(0, 0, target.source_rows);
            let memory = Memory { states, layout: self.layout(&target.text.spans, &target.sources, false) };
            (self.forward(pass, &target.text, Some(&memory)), memory)
        });
        let decoded = decoding.as_ref().map(|((decoded, _), _)| decoded);

        let (loss, encoded_grad, decoded_grad) = match (&batch.predicting, decoded) {
            (Some(rows), _) => {
                let both = Tensor::cat(&[&encoded].into_iter().chain(decoded).collect::<Vec<_>>(), 0);
                let (loss, grad) = self.output.learn(pass, &both.index_select(0, rows), &batch.labels, smoothing);
                let (grad, border) = (both.zeros_like().index_add_(0, rows, &grad), encoded.size()[0]);
                (loss, grad.slice(0, None, border, 1), grad.slice(0, border, None, 1))
            }
            (None, decoded) => {
                let decoded = decoded.expect("a batch predicts something");
                let (loss, grad) = self.output.learn(pass, decoded, &batch.labels, smoothing);
                (loss, encoded.zeros_like(), grad)
            }
        };
        if let Some(((_, tape), memory)) = decoding {
            let memory_grad = encoded_grad.narrow(0, 0, memory.states.size()[0]);
            self.backward(pass, decoded_grad, tape, Some((&memory, memory_grad)), finished);
        }
        self.backward(pass, encoded_grad, encoder_tape, None, finished);
        loss
    }
}
