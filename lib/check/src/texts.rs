//! A job's files, each with its part in the job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use patois_corpus::FileFacts;
use patois_job::Job;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Mono,
    Parallel,
    Valid,
    Test,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mono => "mono",
            Self::Parallel => "parallel",
            Self::Valid => "valid",
            Self::Test => "test",
        }
    }

    pub fn trains(self) -> bool {
        matches!(self, Self::Mono | Self::Parallel)
    }
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Serialize)]
pub struct Text<'a> {
    pub role: Role,
    pub language: &'a str,
    pub path: &'a Path,
    pub lines: u64,
    pub blank: u64,
    /// The file that translates it.
    #[serde(skip)]
    pub partner: Option<&'a Path>,
}

/// In the order of their roles.
pub fn texts<'a>(job: &'a Job, facts: &BTreeMap<PathBuf, FileFacts>) -> Vec<Text<'a>> {
    let text = |role, language: &'a str, path: &'a Path, partner| {
        let FileFacts { lines, blank, .. } = facts[path];
        Text { role, language, path, lines, blank, partner }
    };
    let (data, mut texts) = (&job.data, Vec::new());
    for (language, files) in &data.mono {
        texts.extend(files.iter().map(|file| text(Role::Mono, language, file, None)));
    }
    for (role, pairs) in [(Role::Parallel, &data.parallel), (Role::Valid, &data.valid), (Role::Test, &data.test)] {
        for pair in pairs {
            let sides = pair.iter().zip(pair.values().rev());
            texts.extend(sides.map(|((language, file), partner)| text(role, language, file, Some(partner.as_path()))));
        }
    }
    texts
}
