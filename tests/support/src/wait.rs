//! Waiting for a condition, in place of sleeping.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything that must happen may take. Generous, because the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `holds` does. `what` completes the sentence "gave up waiting until".
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Waits until `attempt` gives a value.
#[track_caller]
pub fn eventually_some<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, what, attempt)
}

#[track_caller]
pub(crate) fn within<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        let waited = started.elapsed();
        assert!(waited < limit, "gave up waiting until {what}");
        sleep((waited / 4).clamp(Duration::from_millis(5), Duration::from_millis(500)));
    }
}
