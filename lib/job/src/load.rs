//! Reading a job file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::Job;
use crate::validate::check_version;

const MAX_FILE_BYTES: u64 = 1 << 20;

impl Job {
    /// Reads and validates a job file. Its paths come back absolute.
    pub fn load(path: &Path) -> Result<Self> {
        let job = Self::read(path)?;
        job.validate().with_context(|| path.display().to_string())?;
        Ok(job)
    }

    /// Leaves validation to the caller, since flags may yet complete the job.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| anyhow!("cannot read {name}: {error}; give a job file, which `patois init` writes"))?;
        ensure!(
            bytes.len() as u64 <= MAX_FILE_BYTES,
            "{name} is over 1 MiB, too large for a job file; name text files with --mono or --parallel"
        );
        let text = str::from_utf8(&bytes).map_err(|error| {
            anyhow!("{name}, line {}: invalid UTF-8; save the file as UTF-8", line_at(&bytes, error.valid_up_to()))
        })?;
        let explain = |error: toml::de::Error| {
            let line = line_at(&bytes, error.span().map_or(0, |span| span.start));
            let shown: String = text.lines().nth(line - 1).unwrap_or_default().trim().chars().take(200).collect();
            anyhow!("{name}, line {line}: {}\n    {shown}", in_plain_words(error.message()))
        };

        // The version is read first, since another version's keys would be reported as mistakes.
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        if let Some(version) = toml::from_str::<Versioned>(text).map_err(explain)?.version {
            check_version(version).with_context(|| name.to_string())?;
        }

        let mut job: Self = toml::from_str(text).map_err(explain)?;
        let absolute = std::path::absolute(path)?;
        job.anchor_paths(absolute.parent().unwrap_or(&absolute));
        Ok(job)
    }

    /// Makes relative paths start at `folder`. `-` and the empty path are left for validation to refuse.
    pub(crate) fn anchor_paths(&mut self, folder: &Path) {
        self.map_paths(|path| match path.to_str() {
            Some("" | "-") => path.to_owned(),
            _ => folder.join(path).components().collect(),
        });
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Serde speaks of fields and variants, where a user wrote keys and values.
pub(crate) fn in_plain_words(message: &str) -> String {
    message.trim().replacen("unknown field", "unknown key", 1).replacen("unknown variant", "unknown name", 1)
}
