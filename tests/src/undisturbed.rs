//! The runs without faults, with which the others are compared.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::{Row, Sandbox, UNSAVED, last_row, metrics};

/// By arguments. The tests of one binary share them.
static KNOWN: Mutex<BTreeMap<String, Vec<Row>>> = Mutex::new(BTreeMap::new());

/// The first rows of `patois train` on the demo data, for a job whose first stage has more steps.
pub fn undisturbed(arguments: &str, steps: usize) -> Vec<Row> {
    let known = || KNOWN.lock().unwrap();
    if let Some(rows) = known().get(arguments).and_then(|rows| rows.get(..steps)) {
        return rows.to_vec();
    }
    // A longer run starts afresh, since a resumed one is not undisturbed.
    let sandbox = Sandbox::with_demo_data();
    let (mut train, run) = (sandbox.spawn(&format!("train {arguments} {UNSAVED} --out run")), sandbox.path("run"));
    train.run_until("enough undisturbed steps", |_| last_row(&run).is_some_and(|row| row.step >= steps as u64));
    train.kill();
    let rows = metrics(&run);
    known().insert(arguments.into(), rows.clone());
    rows[..steps].to_vec()
}
