//! Timeouts that cost a request no timer operation.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use monoio::time::{Instant, Sleep, sleep_until};

/// Keeps any configured timeout within what `Instant` and the timer wheel can hold.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// One timer for all of a connection's deadlines. It is moved only when it would ring too late, or has rung too early.
#[derive(Default)]
pub struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    pub fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() > deadline {
            sleep.as_mut().reset(deadline);
        }
        loop {
            ready!(sleep.as_mut().poll(cx));
            if sleep.deadline() >= deadline {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(deadline);
        }
    }

    pub fn release(&mut self) {
        self.0 = None;
    }
}

pub fn after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(LONGEST)
}
