//! What a trainer asks of the kernel for its own process.

use std::time::Duration;

/// From now on the process dies with its parent, even while it is stopped, and lives through the signals that
/// schedulers send to every process of a job: its parent has it save first.
pub fn follow_parent() {
    // SAFETY: these set properties of this process, and install no handler.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1] {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
}

/// Used by all its threads so far.
pub fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills the structure.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
