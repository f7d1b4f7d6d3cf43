//! A sum in bf16, a bucket at a time, on a stream beside the work that fills the later buckets.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Group;
use crate::shim::stream::SideStream;

pub struct Buckets {
    /// In the order in which they are filled: each one's flat f32 parts.
    parts: Vec<Vec<Tensor>>,
    /// Summed last, and in f32, so that its counts stay exact.
    tail: Tensor,
    /// A bucket in bf16. They take turns on the stream, so one serves all.
    narrowed: Tensor,
    stream: SideStream,
    sent: usize,
    failure: Option<anyhow::Error>,
}

fn lengths(parts: &[Tensor]) -> Vec<i64> {
    parts.iter().map(|part| part.size()[0]).collect()
}

impl Buckets {
    pub fn new(parts: Vec<Vec<Tensor>>, tail: Tensor) -> Result<Self> {
        let largest = parts.iter().map(|parts| lengths(parts).iter().sum()).max().unwrap_or(0_i64);
        let narrowed = Tensor::f_empty([largest], (Kind::BFloat16, tail.device()))?;
        Ok(Self { stream: SideStream::new(tail.device(), true)?, parts, tail, narrowed, sent: 0, failure: None })
    }

    /// Starts to sum those of the first `filled` buckets that are not yet under way. However the members' calls differ,
    /// the group sees the same sums in the same order. A failure is kept for [`Self::finish`].
    pub fn send(&mut self, group: &Group, filled: usize) {
        while self.sent < filled.min(self.parts.len()) && self.failure.is_none() {
            let parts = &mut self.parts[self.sent];
            let summed = self.stream.fork(|| {
                let lengths = lengths(parts);
                let bucket = self.narrowed.narrow(0, 0, lengths.iter().sum());
                let mut pieces = bucket.split_with_sizes(&lengths, 0);
                pieces.iter_mut().zip(&*parts).try_for_each(|(piece, part)| piece.f_copy_(part))?;
                group.queue_sum(&bucket)?;
                Ok(parts.iter_mut().zip(&pieces).try_for_each(|(part, piece)| part.f_copy_(piece))?)
            });
            self.failure = summed.err();
            self.sent += 1;
        }
    }

    /// Sends the rest, and returns when all is summed, as [`Group::all_reduce`] does.
    pub fn finish(&mut self, group: &Group) -> Result<()> {
        group.confirm(&self.tail.shallow_clone(), || {
            self.send(group, self.parts.len());
            self.sent = 0;
            let summed = self.failure.take().map_or_else(|| self.stream.fork(|| group.queue_sum(&self.tail)), Err);
            summed.and(self.stream.join())
        })
    }
}
