//! Where a subscription's events go, and the one loop that takes them there.

use super::timer::Alarm;
use super::{Control, Subscription};
use crate::brokers::BrokerError;
use crate::engine::Events;
use crate::engine::token::Bookmark;

/// Whatever takes events and says what became of them. Under `at-least-once` they are acknowledged once it reports them
/// delivered. Until then, and if it stops before, they come again.
pub trait Sink {
    /// Why it takes no more.
    type Stop: From<BrokerError>;
    /// What its client asks of the subscription.
    type Command;

    /// Takes a step, without waiting. It is then busy until it has reported [`Report::Delivered`].
    fn send(&mut self, step: Step) -> Result<(), Self::Stop>;

    fn is_busy(&self) -> bool;

    /// Does the sink's own work until there is something to tell. Dropping the future loses nothing.
    async fn report(&mut self) -> Result<Report<Self::Command>, Self::Stop>;

    /// A subscription on a feed has no control. Nothing else happens meanwhile.
    async fn obey(&mut self, command: Self::Command, control: Option<&mut Control>) -> Result<(), Self::Stop>;
}

pub enum Step {
    Events(Events),
    /// Events that go out as one array.
    Batch(Events),
    Heartbeat,
    /// The topics have changed, and a client that resumes by itself needs a token that says so.
    Reselected(Box<Bookmark>),
    /// The position has moved past events that the filter hides. It serves as a heartbeat too.
    Position(Box<Bookmark>),
    /// The ids of open events that a rebalance has taken from the client.
    Revoked(Vec<String>),
}

pub enum Report<C> {
    Delivered,
    Command(C),
    /// The client must leave, but may first acknowledge what it holds.
    WindDown,
}

impl Subscription {
    /// `Ok` when the subscription has ended as asked. However it ends, call [`Self::close`].
    pub async fn deliver<S: Sink>(&mut self, sink: &mut S) -> Result<(), S::Stop> {
        let mut alarm = Alarm::default();
        loop {
            let is_busy = sink.is_busy();
            let report = tokio::select! {
                biased;
                report = sink.report() => report?,
                step = self.next_step(is_busy, &mut alarm) => match step? {
                    Some(step) => {
                        sink.send(step)?;
                        continue;
                    }
                    None => return Ok(()),
                },
            };
            match report {
                Report::Delivered => self.delivered(),
                Report::WindDown => self.wind_down(),
                // Boxed, so that an idle stream does not carry its state.
                Report::Command(command) => Box::pin(sink.obey(command, self.control())).await?,
            }
        }
    }
}

impl Step {
    pub fn events(&self) -> usize {
        match self {
            Self::Events(events) | Self::Batch(events) => events.len(),
            Self::Heartbeat | Self::Reselected(_) | Self::Position(_) | Self::Revoked(_) => 0,
        }
    }
}
