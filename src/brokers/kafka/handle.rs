//! One librdkafka client, made fit for a thread that must not block.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rdkafka::ClientConfig;
use tokio::task::{AbortHandle, spawn_blocking, spawn_local};

use super::config::Config;
use super::errors::failed;
use super::native::{Event, Kind, Native, Owned, Queue};
use crate::brokers::BrokerError;

/// How long the cluster may take over one question.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// A member that leaves its queue alone for `max.poll.interval.ms` is thrown out of its group.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const EVENTS_PER_TURN: usize = 64;
const SYSLOG_WARNING: i32 = 4;
/// Warnings of `properties` that are meant for another kind of client, and of each failed attempt to connect.
const NOISE: &[&str] = &["CONFWARN", "FAIL"];

/// A client whose own queue is served for as long as this is held.
pub struct Handle<C: Native> {
    client: Arc<Owned<C>>,
    listener: AbortHandle,
}

impl<C: Native> Handle<C> {
    /// `on_event` gets all that the client reports, but for its log and its need of a token, and
    /// then `None` each time that the queue is empty.
    pub async fn open(
        config: &Arc<Config>,
        settings: ClientConfig,
        on_event: impl FnMut(Option<&Event<'_>>) + 'static,
    ) -> Result<Self, BrokerError> {
        let client = unblocked(move || settings.create().map(Owned::new)).await;
        let client = client.map_err(|error| failed("make a client of these settings", &error))?;
        let listener = spawn_local(listen(Arc::clone(&client), Arc::clone(config), on_event)).abort_handle();
        Ok(Self { client, listener })
    }

    pub fn client(&self) -> &Arc<Owned<C>> {
        &self.client
    }

    /// Runs a call that blocks. It goes on to its end even if the future is dropped.
    pub async fn call<T: Send + 'static>(&self, call: impl FnOnce(&Owned<C>) -> T + Send + 'static) -> T {
        let client = Arc::clone(&self.client);
        unblocked(move || call(&client)).await
    }

    /// Leaves further events to the client's own end.
    pub fn stop_listening(&self) {
        self.listener.abort();
    }
}

impl<C: Native> Drop for Handle<C> {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

async fn listen<C: Native>(client: Arc<Owned<C>>, config: Arc<Config>, mut on_event: impl FnMut(Option<&Event<'_>>)) {
    let queue = Queue::of(&client);
    let mut ticks = tokio::time::interval(POLL_INTERVAL);
    poll_fn(|context| {
        while ticks.poll_tick(context).is_ready() {}
        queue.waker().register(context.waker());
        for _ in 0..EVENTS_PER_TURN {
            let Some(event) = queue.pop() else {
                on_event(None);
                return Poll::Pending;
            };
            match event.kind() {
                Kind::Log { level, facility, text } if level <= SYSLOG_WARNING && !NOISE.contains(&&*facility) => {
                    tracing::warn!(facility = &*facility, "librdkafka: {text}");
                }
                Kind::Log { facility, text, .. } => tracing::debug!(facility = &*facility, "librdkafka: {text}"),
                Kind::TokenWanted => {
                    let (client, config) = (Arc::clone(&client), Arc::clone(&config));
                    spawn_blocking(move || match &config.tokens {
                        Some(tokens) => client.set_token(tokens.current()),
                        None => client.set_token(Err("the connection's `sasl` table names no token".to_owned())),
                    });
                }
                _ => on_event(Some(&event)),
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

pub async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is ending, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}
