//! A run's event files, as the real `tensorboard` package reads them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use patois_tests::metrics;
use serde_json::Value;

/// Each tag's steps and values.
pub type Curves = BTreeMap<String, Vec<(u64, Value)>>;

pub struct Watcher(Child);

impl Watcher {
    pub fn start(run: &Path) -> Self {
        let mut python = Command::new(std::env::var_os("PATOIS_PYTHON").expect("`make test` sets PATOIS_PYTHON"));
        python.args(["-c", include_str!("read_events.py")]).arg(run.join("tensorboard"));
        Self(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Reads on from where it was.
    pub fn look(&mut self) -> Curves {
        let mut line = String::new();
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

/// The curves have every row of the run's metrics once, numbered through the stages.
#[track_caller]
pub fn assert_has_each_step_once(curves: &Curves, run: &Path) {
    let rows = metrics(run);
    for tag in ["loss", "learning_rate", "gradient_norm", "tokens_per_second"] {
        let steps = Vec::from_iter(curves[tag].iter().map(|point| point.0));
        assert_eq!(steps, Vec::from_iter(1..=rows.len() as u64), "{tag}");
    }
    assert!(rows.iter().zip(&curves["loss"]).all(|(row, (_, loss))| *loss == f64::from(row.loss as f32)));
}
