//! Fault injection for tests. Without the `fault-injection` feature, none of the variables below is read.

use std::sync::atomic::{AtomicUsize, Ordering};

#[cfg(feature = "fault-injection")]
fn get_switch(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

#[cfg(not(feature = "fault-injection"))]
fn get_switch(_name: &str) -> Option<String> {
    None
}

/// Marks a point between two side effects. With `CONFER_CRASH_AT=n`, the process is killed at its `n`th fail point.
pub(crate) fn trigger_fail_point(name: &str) {
    static PASSED_COUNT: AtomicUsize = AtomicUsize::new(0);
    if get_switch("CONFER_CRASH_AT")
        .is_some_and(|index| index == (PASSED_COUNT.fetch_add(1, Ordering::SeqCst) + 1).to_string())
    {
        eprintln!("killed at {name}");
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

/// Whether `CONFER_BREAK` is `invariant` or `all`. Tests use it to prove that their check of `invariant` can fail.
pub(crate) fn is_invariant_disabled(invariant: &str) -> bool {
    get_switch("CONFER_BREAK").is_some_and(|disabled| disabled == invariant || disabled == "all")
}

/// Returns `CONFER_WALL_CLOCK_ERROR`, in seconds. It simulates a clock change or a suspend: only the wall clock moves.
pub(crate) fn get_wall_clock_error() -> jiff::SignedDuration {
    jiff::SignedDuration::from_secs(
        get_switch("CONFER_WALL_CLOCK_ERROR").and_then(|secs| secs.parse().ok()).unwrap_or(0),
    )
}
