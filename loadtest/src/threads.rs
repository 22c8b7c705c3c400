//! Each thread of the tool is a runtime of its own, so that nothing on a hot path is shared or locked.

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime: Runtime = Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, work)
}

/// Starts `work` at once on a new thread. Dropping the returned future ends it at its next await.
pub fn on_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (mut sender, outcome) = oneshot::channel();
    std::thread::spawn(move || {
        let outcome = block_on(async {
            tokio::select! {
                outcome = work() => outcome,
                () = sender.closed() => anyhow::bail!("abandoned"),
            }
        });
        // Nobody waits for work that was abandoned.
        let _ = sender.send(outcome);
    });
    async { outcome.await.context("a thread of the load generator panicked")? }
}
