//! Puts a panic's message in the trial's report, where trials that run side by side cannot garble it.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    /// `Some` while this thread runs a trial.
    static REPORT: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub fn keep_panics_for_the_report() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        REPORT.with_borrow_mut(|report| match report {
            Some(report) => *report += &format!("{:.4000}\n", panic.to_string()),
            None => print(panic),
        });
    }));
}

pub fn catch<T>(trial: impl FnOnce() -> T) -> Result<T, String> {
    REPORT.set(Some(String::new()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(trial));
    let report = REPORT.take().unwrap_or_default();
    outcome.map_err(|_| report)
}
