//! What comes before a first run: installing, reading the manual, and `patois check`.

mod check;
mod install;
mod manual;

use std::path::PathBuf;

fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}
