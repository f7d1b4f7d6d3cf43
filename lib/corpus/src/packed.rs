//! Text in any form as one compressed plain file, for another machine to read.

use std::io::{self, BufRead, Cursor, Read};

use anyhow::Result;

use crate::{Lines, Source, read_lines};

/// The lines of [`read_lines`] in zstd. Nothing else of the files, such as another column, is in it.
pub fn open_packed(source: impl Into<Source>) -> Result<Box<dyn Read + Send>> {
    let text = Joined { lines: read_lines(source)?, line: Cursor::default() };
    Ok(Box::new(zstd::stream::read::Encoder::new(text, 1)?))
}

struct Joined {
    lines: Lines,
    line: Cursor<String>,
}

impl Read for Joined {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty()
            && let Some(line) = self.lines.next()
        {
            self.line = Cursor::new(line.map_err(|error| io::Error::other(format!("{error:#}")))? + "\n");
        }
        self.line.read(out)
    }
}
