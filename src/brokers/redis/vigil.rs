//! Drives a connection to Redis, and ends it when Redis stops answering.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{sleep, timeout};

use crate::brokers::BrokerError;

const PING_PERIOD: Duration = Duration::from_secs(2);
/// A link without any answer for so many periods is given up. They are counted rather than timed,
/// so that a pause of the gateway itself is not held against Redis.
const SILENT_PERIODS: u32 = 4;

/// Dropping it closes the connection.
pub struct Vigil {
    answered: Rc<Cell<bool>>,
    ending: watch::Receiver<Option<BrokerError>>,
    driver: AbortHandle,
}

impl Vigil {
    /// `driver` runs the connection until it breaks. `ping` sends a `PING` and waits for the answer.
    pub fn keep(driver: impl Future<Output = BrokerError> + 'static, ping: impl AsyncFnMut() + 'static) -> Self {
        let answered = Rc::new(Cell::new(true));
        let (end, ending) = watch::channel(None);
        let silence = silence(ping, Rc::clone(&answered));
        let driver = spawn_local(async move {
            let cause = tokio::select! {
                biased;
                cause = driver => cause,
                () = silence => silent(),
            };
            end.send_replace(Some(cause));
        });
        Self { answered, ending, driver: driver.abort_handle() }
    }

    pub fn note_answer(&self) {
        self.answered.set(true);
    }

    /// Why the link is gone, if it is.
    pub fn ended(&self) -> Option<BrokerError> {
        self.ending.borrow().clone()
    }

    pub async fn lost(&self) -> BrokerError {
        let _ = self.ending.clone().wait_for(Option::is_some).await;
        self.ended().unwrap_or_else(closed)
    }
}

impl Drop for Vigil {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

pub fn closed() -> BrokerError {
    BrokerError::Unavailable("the link to Redis was closed".to_owned())
}

pub fn silent() -> BrokerError {
    BrokerError::Unavailable("Redis did not answer in time".to_owned())
}

/// Resolves once Redis has stopped answering. Only a quiet link is pinged.
async fn silence(mut ping: impl AsyncFnMut(), answered: Rc<Cell<bool>>) {
    loop {
        sleep(PING_PERIOD).await;
        if answered.replace(false) {
            continue;
        }
        let mut pong = Box::pin(ping());
        let mut silent_periods = 0;
        while timeout(PING_PERIOD, &mut pong).await.is_err() {
            silent_periods = if answered.replace(false) { 0 } else { silent_periods + 1 };
            if silent_periods == SILENT_PERIODS {
                return;
            }
        }
    }
}
