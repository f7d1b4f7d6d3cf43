//! The log of each job, and that of the cluster's events, for which the job is `None`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use super::Storage;

const PAGE: u64 = 1 << 20;
/// In characters, so that a page always holds a whole line.
const LONGEST_LINE: usize = 10_000;

impl Storage {
    pub(crate) fn log(&self, job: Option<&str>) -> PathBuf {
        job.map_or_else(|| "events.log".into(), |job| self.run(job).join("job.log"))
    }

    pub fn log_length(&self, job: Option<&str>) -> u64 {
        self.medium.log_length(&self.log(job)).unwrap_or(0)
    }

    /// Every line starts with the time and a space. The text is written whole or not at all.
    pub(crate) fn append_log(&self, job: Option<&str>, time: SystemTime, text: &str) -> Result<()> {
        if job.is_none() && self.single_run {
            return Ok(());
        }
        let time = humantime::format_rfc3339_seconds(time);
        let stamp = |line: &str| format!("{time} {}\n", line.chars().take(LONGEST_LINE).collect::<String>());
        self.medium.append(&self.log(job), String::from_iter(text.lines().map(stamp)).as_bytes())
    }

    /// Writes the lines that a bucket's logs have yet to get.
    pub fn flush(&self) -> Result<()> {
        self.medium.flush()
    }

    /// Whole lines from `offset` on, and the offset after them. The events start at their last page.
    pub(crate) fn read_log(&self, job: Option<&str>, offset: u64) -> Result<(Vec<String>, u64)> {
        let log = self.log(job);
        let start = match (job, offset) {
            (None, 0) => self.medium.log_length(&log)?.saturating_sub(PAGE),
            _ => offset,
        };
        let mut page = self.medium.read_log(&log, start..start.saturating_add(PAGE))?;
        page.truncate(page.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let lines =
            String::from_utf8_lossy(&page).lines().skip(usize::from(start != offset)).map(String::from).collect();
        Ok((lines, start + page.len() as u64))
    }
}
