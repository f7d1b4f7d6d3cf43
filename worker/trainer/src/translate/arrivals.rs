//! Gathers lines into batches as they arrive, on a thread that reads ahead of the model.

use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Error, Result};
use patois_corpus::{Source, read_lines};

/// Enough to sort into batches of like length.
const LINES_AT_ONCE: usize = 4096;
/// A pipe that has been silent this long has said all that it has for now.
const LULL: Duration = Duration::from_millis(2);
/// A steady trickle delays its first line by no more than this.
const LONGEST_GATHERING: Duration = Duration::from_millis(100);

/// Yields every line before a faulty one, and then the fault.
pub struct Arrivals {
    lines: Receiver<Result<String>>,
    /// A file's batches are always full, so timing cannot change them, nor the rounding that depends on them.
    is_file: bool,
    fault: Option<Error>,
}

impl Arrivals {
    pub fn start(input: &Source) -> Self {
        let is_redirected = || fs::metadata("/dev/stdin").is_ok_and(|metadata| metadata.is_file());
        let is_file = if input.is_standard_input() { is_redirected() } else { input.is_stored() };
        let ((sender, lines), input) = (sync_channel(LINES_AT_ONCE), input.to_owned());
        thread::spawn(move || match read_lines(&input) {
            Ok(mut lines) => lines.try_for_each(|line| sender.send(line)),
            Err(error) => sender.send(Err(error)),
        });
        Self { lines, is_file, fault: None }
    }

    /// The next line, if it comes soon enough to join the `gathered` lines whose first came at `since`.
    fn another(&self, gathered: usize, since: Instant) -> Option<Result<String>> {
        match gathered {
            LINES_AT_ONCE => None,
            _ if self.is_file => self.lines.recv().ok(),
            // The writer of a lone line is probably waiting for its answer.
            1 => self.lines.try_recv().ok(),
            _ => self.lines.recv_timeout(LULL.min(LONGEST_GATHERING.saturating_sub(since.elapsed()))).ok(),
        }
    }
}

impl Iterator for Arrivals {
    type Item = Result<Vec<String>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut batch = match self.fault.take().map(Err).or_else(|| self.lines.recv().ok())? {
            Ok(first) => vec![first],
            Err(fault) => return Some(Err(fault)),
        };
        let since = Instant::now();
        while let Some(line) = self.another(batch.len(), since) {
            match line {
                Ok(line) => batch.push(line),
                Err(fault) => self.fault = Some(fault),
            }
        }
        Some(Ok(batch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_comes_in_full_batches_up_to_its_fault() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, ["line\n".repeat(2 * LINES_AT_ONCE + 3).as_bytes(), b"caf\xe9\nafter\n"].concat()).unwrap();
        let sizes: Vec<_> =
            Arrivals::start(&file.path().into()).map(|batch| batch.ok().map(|lines| lines.len())).collect();
        assert_eq!(sizes, [Some(LINES_AT_ONCE), Some(LINES_AT_ONCE), Some(3), None]);
    }
}
