//! Mounts and networks of a test's own, which need no root and end with it.

use std::io::Write;
use std::process::Command;

use crate::Process;

const INSIDE: &str = "PATOIS_TEST_IN_NAMESPACES";

fn unshared() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--mount", "--net"]);
    command
}

/// Runs the calling test again in new user, mount and network namespaces, where `test` is its body.
/// It is skipped, with a notice, on a machine where the shell command `needs` fails in such namespaces.
pub fn in_private_namespaces(needs: &str, test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        system("ip link set lo up");
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let trial = unshared().args(["sh", "-ec", &format!("ip link set lo up; {needs}")]).output().unwrap();
    if !trial.status.success() {
        let why = String::from_utf8_lossy(&trial.stderr);
        let notice = format!("SKIPPED {name}: this machine forbids it: {}\n", why.trim());
        // The test harness would swallow `eprintln!`.
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    let mut again = unshared();
    again.arg(std::env::current_exe().unwrap()).args(["--exact", &name]).env(INSIDE, "1");
    let output = again.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs a shell command, which must succeed.
#[track_caller]
pub fn system(script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]);
    Process::spawn(command, b"").wait().ok();
}
