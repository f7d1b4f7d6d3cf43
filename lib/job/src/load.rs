//! Reading a job file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;

use crate::Job;
use crate::suggest::in_plain_words;
use crate::validate::check_version;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// What a web page or a word processor puts in, and the eye misses.
const PASTED: [(&[char], &str); 2] =
    [(&['\u{a0}', '\u{202f}'], "a no-break space"), (&['“', '”', '„', '‘', '’'], "curly quotes")];

impl Job {
    /// Reads and validates a job file. Its paths come back absolute.
    pub fn load(path: &Path) -> Result<Self> {
        let job = Self::read(path)?;
        job.validate().with_context(|| path.display().to_string())?;
        Ok(job.with_encoding_in_paths())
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
        // Windows PowerShell's `>` writes UTF-16.
        let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
        let text =
            &*encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).with_context(|| {
                let line = line_at(&bytes, Encoding::utf8_valid_up_to(&bytes));
                let place = if encoding == UTF_8 { format!("{name}, line {line}") } else { name.to_string() };
                format!("{place}: invalid {}; save the file as UTF-8", encoding.name())
            })?;
        let explain = |error: toml::de::Error| {
            let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
            let written = text.lines().nth(line - 1).unwrap_or_default().trim_ascii();
            let shown: String = written.chars().take_while(|&letter| letter != '\r').take(200).collect();
            let pasted = PASTED.iter().find(|(letters, _)| shown.contains(*letters));
            let hint = pasted.map_or(String::new(), |(_, what)| format!("; the line has {what}: type it again"));
            anyhow!("{name}, line {line}: {}{hint}\n    {shown}", in_plain_words(error.message()))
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

    /// From here on a path alone says how its text is read, wherever it is taken.
    pub(crate) fn with_encoding_in_paths(mut self) -> Self {
        if let Some(encoding) = self.data.encoding.take() {
            self.map_paths(|path| match path.to_string_lossy() {
                own if own.contains("#encoding=") => path.to_owned(),
                plain => format!("{plain}#encoding={encoding}").into(),
            });
        }
        self
    }

    /// Makes relative paths start at `folder`. `-` and the empty path are left for validation to refuse.
    pub(crate) fn anchor_paths(&mut self, folder: &Path) {
        let anchored = |path: &Path| match path.to_str() {
            Some("" | "-") => path.to_owned(),
            _ => folder.join(path).components().collect(),
        };
        self.map_paths(anchored);
        self.init_from = self.init_from.as_deref().map(anchored);
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
