//! Following a job through its folder, which needs no coordinator.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use crate::{ENDLESS, Row, last_row, metrics, undisturbed, wait_for};

/// Displays as its id. A test that fails shows its log.
pub struct Job {
    pub id: String,
    pub folder: PathBuf,
}

/// Where a generation got its state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Start,
    Memory,
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generation {
    pub number: u64,
    pub size: u32,
    pub step: u64,
    pub origin: Origin,
}

impl Generation {
    fn parse(line: &str) -> Option<Self> {
        let after = |words| line.split_once(words)?.1.split(' ').next()?.parse::<u64>().ok();
        let (number, size, step) = (after("generation ")?, after(" of size ")? as u32, after(" starts at step ")?);
        let origin = match line.rsplit(", from ").next()? {
            "the start" => Origin::Start,
            "memory" => Origin::Memory,
            "a checkpoint" => Origin::Checkpoint,
            _ => panic!("no origin in {line:?}"),
        };
        Some(Self { number, size, step, origin })
    }
}

impl Job {
    /// The job of `patois train --out FOLDER`.
    pub fn local(folder: PathBuf) -> Self {
        Self { id: folder.display().to_string(), folder }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("job.log")).unwrap_or_default()
    }

    /// Waits until the log has the phrase so many times, and gives the last line that has it.
    #[track_caller]
    pub fn await_log(&self, phrase: &str, times: usize) -> String {
        wait_for(phrase, || self.log().lines().filter(|line| line.contains(phrase)).nth(times - 1).map(String::from))
    }

    pub fn generations(&self) -> Vec<Generation> {
        let log = self.log();
        log.split_inclusive('\n').filter_map(|line| Generation::parse(line.strip_suffix('\n')?)).collect()
    }

    pub fn origins(&self) -> Vec<Origin> {
        self.generations().iter().map(|generation| generation.origin).collect()
    }

    /// The last in its metrics.
    pub fn step(&self) -> u64 {
        last_row(&self.folder).map_or(0, |row| row.step)
    }

    /// Waits until a gang of this size has made a few more steps, and gives its generation.
    #[track_caller]
    pub fn await_steps(&self, size: u32) -> Generation {
        self.await_steps_since(0, size)
    }

    /// The same, for a generation that is later than `earlier`.
    #[track_caller]
    pub fn await_successor(&self, earlier: Generation, size: u32) -> Generation {
        self.await_steps_since(earlier.number + 1, size)
    }

    #[track_caller]
    fn await_steps_since(&self, least: u64, size: u32) -> Generation {
        let (now, mut first) = (UNIX_EPOCH.elapsed().unwrap().as_secs_f64(), None);
        wait_for(&format!("steps of a gang of {size}"), || {
            let generation = self.generations().pop().filter(|it| it.number >= least && it.size == size)?;
            let row = last_row(&self.folder).filter(|row| row.time > now && row.workers == size)?;
            first = first.filter(|&(seen, _)| seen == generation).or(Some((generation, row.step)));
            (row.step >= first?.1.max(generation.step) + 3).then_some(generation)
        })
    }

    /// It has each step once, on the sentences of an undisturbed run of [`ENDLESS`]. Stop it first, to spare the cores.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        self.assert_like(ENDLESS, |row| (row.step, row.batch.clone(), row.tokens));
    }

    /// Every row has the `key` that it has in an undisturbed run with these arguments.
    #[track_caller]
    pub fn assert_like<K: PartialEq + fmt::Debug>(&self, arguments: &str, key: impl Fn(&Row) -> K) {
        let rows = metrics(&self.folder);
        assert!(!rows.is_empty(), "{self} has no metrics");
        for (row, calm) in rows.iter().zip(undisturbed(arguments, rows.len())) {
            assert_eq!(key(row), key(&calm), "{row:?} against the undisturbed {calm:?}");
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.id)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the log of {self}, which is at step {}:\n{}", self.step(), self.log());
        }
    }
}
