//! The log of each job, and that of the cluster's events, for which the job is `None`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::Storage;
use crate::versioned::present;

const PAGE: u64 = 1 << 20;
/// In characters, so that a page always holds a whole line.
const LONGEST_LINE: usize = 10_000;

impl Storage {
    fn log(&self, job: Option<&str>) -> PathBuf {
        job.map_or_else(|| self.root.join("events.log"), |job| self.run(job).join("job.log"))
    }

    pub fn log_length(&self, job: Option<&str>) -> u64 {
        fs::metadata(self.log(job)).map_or(0, |log| log.len())
    }

    /// Every line starts with the time and a space. The text is written whole or not at all.
    pub(crate) fn append_log(&self, job: Option<&str>, time: SystemTime, text: &str) -> Result<()> {
        if job.is_none() && self.single_run {
            return Ok(());
        }
        let (time, path) = (humantime::format_rfc3339_seconds(time), self.log(job));
        let stamp = |line: &str| format!("{time} {}\n", line.chars().take(LONGEST_LINE).collect::<String>());
        let lines: String = text.lines().map(stamp).collect();
        let append = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            let mut log = File::options().append(true).create(true).open(&path)?;
            let length = log.metadata()?.len();
            log.write_all(lines.as_bytes()).inspect_err(|_| drop(log.set_len(length)))
        };
        append().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Whole lines from `offset` on, and the offset after them. The events start at their last page.
    pub(crate) fn read_log(&self, job: Option<&str>, offset: u64) -> Result<(Vec<String>, u64)> {
        let start = if job.is_none() && offset == 0 { self.log_length(job).saturating_sub(PAGE) } else { offset };
        let mut page = Vec::new();
        if let Some(mut log) = present(File::open(self.log(job)))? {
            log.seek(SeekFrom::Start(start))?;
            log.take(PAGE).read_to_end(&mut page)?;
        }
        page.truncate(page.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let lines =
            String::from_utf8_lossy(&page).lines().skip(usize::from(start != offset)).map(String::from).collect();
        Ok((lines, start + page.len() as u64))
    }
}
