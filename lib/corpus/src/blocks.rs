//! Text in blocks of whole lines, so that threads can share one file and no line needs an allocation.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::thread;

use memchr::{memchr_iter, memrchr};

/// Fits in a core's own cache beside what is made of it.
const BLOCK_BYTES: usize = 1 << 18;
/// More would wait for the one that takes their results.
const MOST_THREADS: usize = 6;

/// Where each line lies, without its LF. The last may lack one.
pub(crate) fn line_ranges(block: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let unended = block.last().is_some_and(|&byte| byte != b'\n').then_some(block.len());
    let mut next = 0;
    memchr_iter(b'\n', block).chain(unended).map(move |end| std::mem::replace(&mut next, end + 1)..end)
}

/// Yields lines as soon as they have arrived, and ends at the first error.
pub(crate) struct Blocks<R> {
    source: Option<R>,
    /// The start of a line whose end has not been read.
    rest: Vec<u8>,
    longest_line: usize,
}

impl<R: Read> Blocks<R> {
    pub(crate) fn new(source: R) -> Self {
        Self::up_to(source, usize::MAX)
    }

    /// Reading ends within a line that is found to be longer than `longest_line`.
    pub(crate) fn up_to(source: R, longest_line: usize) -> Self {
        Self { source: Some(source), rest: Vec::new(), longest_line }
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut source = self.source.take()?;
        let mut block = std::mem::take(&mut self.rest);
        while block.len() <= self.longest_line {
            let start = block.len();
            block.resize(start + BLOCK_BYTES, 0);
            match source.read(&mut block[start..]) {
                Ok(0) => {
                    block.truncate(start);
                    break;
                }
                Ok(read) => block.truncate(start + read),
                Err(error) if error.kind() == ErrorKind::Interrupted => block.truncate(start),
                Err(error) => return Some(Err(error)),
            }
            if let Some(end) = memrchr(b'\n', &block[start..]) {
                (self.source, self.rest) = (Some(source), block.split_off(start + end + 1));
                break;
            }
        }
        (!block.is_empty()).then_some(Ok(block))
    }
}

/// `items.map(work)`, computed a few items ahead on other threads. They are not rayon's, so its tasks may wait here.
pub(crate) fn map_ahead<T, U: Send + 'static>(
    items: impl Iterator<Item = T> + Send + 'static,
    work: fn(T) -> U,
) -> impl Iterator<Item = U>
where
    T: 'static,
{
    let threads = rayon::current_num_threads().min(MOST_THREADS);
    let (queue, places) = sync_channel(4 * threads);
    let items = Arc::new(Mutex::new(items.fuse()));
    for _ in 0..threads {
        let (queue, items) = (queue.clone(), items.clone());
        thread::spawn(move || -> Option<()> {
            loop {
                let (result, place) = sync_channel(1);
                let mut items = items.lock().ok()?;
                // The place is taken first, so that a panic cannot pass for the end of the items.
                queue.send(place).ok()?;
                let item = items.next();
                drop(items);
                result.send(item.map(work)).ok()?;
            }
        });
    }
    places.into_iter().map_while(|place| place.recv().expect("a thread that reads text has panicked")).fuse()
}
