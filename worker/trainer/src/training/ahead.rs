//! Builds the coming steps' shares on another thread. Every trainer draws and deals the whole group's sentences, which
//! in a large group would take as long as a GPU's step.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use anyhow::Result;

use super::feed::{Feed, Share};

pub struct Ahead {
    built: Receiver<Result<Share>>,
    looked_at: VecDeque<Share>,
}

impl Ahead {
    /// The thread keeps up to `steps` shares ready, and ends with the stage or when this is dropped.
    pub fn start(mut feed: Feed, rank: usize, world: usize, steps: usize) -> Self {
        let (sender, built) = sync_channel(steps);
        std::thread::spawn(move || {
            std::iter::from_fn(|| feed.next(rank, world).transpose()).try_for_each(|share| sender.send(share).ok())
        });
        Self { built, looked_at: VecDeque::new() }
    }

    /// The next `steps` steps, all of which must be in the stage.
    pub fn peek(&mut self, steps: usize) -> Result<&[Share]> {
        while self.looked_at.len() < steps {
            self.looked_at.push_back(self.built.recv().expect("the thread that builds batches has panicked")?);
        }
        Ok(&self.looked_at.make_contiguous()[..steps])
    }

    pub fn take(&mut self) -> Result<Share> {
        self.peek(1)?;
        Ok(self.looked_at.pop_front().expect("it was just looked at"))
    }
}
