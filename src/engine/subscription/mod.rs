//! One client's subscription, on any broker and for any transport.

mod change;
mod control;
mod ledger;
mod pace;
mod remote;
mod slow_start;
mod timer;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

pub use change::Change;
pub use control::{CommandError, Control};
use pace::{Move, Pace, Supply};
use timer::sleep_until;

use super::budget::{self, Charge};
use super::feed::FeedReader;
use super::token::Bookmark;
use super::{AckMode, ConsumePlan, Link, Parcel, token};
use crate::brokers::{BrokerError, Fetched, InvalidOption};

/// A transport takes a [`Step`], writes it, reports [`Self::written`], and takes the next. However
/// that ends, it calls [`Self::close`].
pub struct Subscription {
    source: Source,
    pace: Pace,
    queue: VecDeque<Parcel>,
    queued_bytes: usize,
    max_queued_bytes: usize,
    charge: Charge,
    /// Reported once the queue is empty.
    failure: Option<Box<BrokerError>>,
    is_writing_events: bool,
    is_blocked: bool,
    is_changing_feed: bool,
    /// How many events were open at the last look.
    open_events: usize,
}

enum Source {
    Feed(FeedReader),
    Own(Box<Control>),
}

pub enum Step {
    Events(Vec<Parcel>),
    /// Events that go out as one array.
    Batch(Vec<Parcel>),
    Heartbeat,
    /// The topics have changed, and a client that resumes by itself needs a token that says so.
    Reselected(Box<Bookmark>),
    /// The subscription has ended as asked.
    End,
}

impl Subscription {
    /// Resolves once the subscription is in place. Its clocks start then.
    pub async fn open(link: &Rc<Link>, plan: &ConsumePlan) -> Result<Self, BrokerError> {
        link.require_connected()?;
        let wants_tokens = plan.positions || plan.ids;
        let source = if can_share(link, plan) {
            Source::Feed(FeedReader::open(link, &plan.interest, wants_tokens).await?)
        } else {
            Source::Own(Box::new(Control::open(link, plan, wants_tokens).await?))
        };
        Ok(Self {
            source,
            pace: Pace::new(plan, Instant::now()),
            queue: VecDeque::new(),
            queued_bytes: 0,
            max_queued_bytes: link.connection().limits().consumer_buffer_bytes,
            charge: Charge::default(),
            failure: None,
            is_writing_events: false,
            is_blocked: false,
            is_changing_feed: false,
            open_events: 0,
        })
    }

    /// Before the first step: the token of the start, if the subscription has positions.
    pub fn start_token(&self) -> Result<Option<String>, InvalidOption> {
        let (position, reselection) = match &self.source {
            Source::Feed(reader) => (reader.position(), None),
            Source::Own(control) => (control.position(), control.reselection()),
        };
        position.map(|position| token::encode_start(position, reselection)).transpose()
    }

    /// `None` on a feed, which takes no commands.
    pub fn control(&mut self) -> Option<&mut Control> {
        match &mut self.source {
            Source::Feed(_) => None,
            Source::Own(control) => Some(control),
        }
    }

    /// Dropping the future loses nothing.
    pub async fn next_step(&mut self) -> Result<Step, BrokerError> {
        loop {
            if self.queue.is_empty()
                && let Some(bookmark) = self.control().and_then(Control::take_bookmark)
            {
                return Ok(Step::Reselected(Box::new(bookmark)));
            }
            let (fetch, until) = match self.decide()? {
                Move::Send(count) => return Ok(self.hand_over(count)),
                Move::Heartbeat => return Ok(Step::Heartbeat),
                Move::End => return Ok(Step::End),
                Move::Wait { fetch, until } => (fetch, until),
            };
            let had = self.queue.len();
            tokio::select! {
                biased;
                read = self.source.read(fetch, &mut self.queue) => self.admit(had, read),
                () = sleep_until(until) => {}
            }
        }
    }

    /// The last step is in the client's socket.
    pub fn written(&mut self) {
        self.pace.wrote(std::mem::take(&mut self.is_writing_events), Instant::now());
        if let Some(control) = self.control() {
            control.written();
        }
        self.recharge(0);
    }

    /// Goes on returning overdue events while the transport waits for a stalled client.
    pub async fn tend(&mut self) -> std::convert::Infallible {
        loop {
            sleep_until(self.return_overdue(Instant::now(), true)).await;
        }
    }

    /// `Ok` once the acknowledgements are stored and the rest is returned.
    pub async fn close(self) -> Result<(), BrokerError> {
        match self.source {
            Source::Feed(_) => Ok(()),
            Source::Own(control) => Box::pin(control.close()).await,
        }
    }

    fn decide(&mut self) -> Result<Move, BrokerError> {
        let now = Instant::now();
        let (deadlock_at, is_held_back) = match &self.source {
            Source::Own(control) if control.is_held_back() && !self.pace.is_sated() => {
                (control.check_deadlock(now)?, control.open_events() + self.queue.len() > 0)
            }
            _ => (None, false),
        };
        let next_due = self.return_overdue(now, false).into_iter().chain(deadlock_at).min();
        let (mut window, mut awaits_client, mut open_events) = (usize::MAX, false, 0);
        let has_ended = match &mut self.source {
            Source::Own(control) => {
                control.failure.clone().map_or(Ok(()), Err)?;
                if self.pace.is_sated() && control.is_mid_batch {
                    self.pace.take_one_more();
                }
                let most = if control.sends_singly() && !self.pace.is_batching() { 1 } else { usize::MAX };
                window = control.window().min(most);
                (awaits_client, open_events) = (control.awaits_client(), control.open_events());
                control.has_ended()
            }
            Source::Feed(reader) => {
                if std::mem::replace(&mut self.is_changing_feed, reader.is_moving()) || self.is_changing_feed {
                    self.pace.await_backlog(now);
                }
                reader.has_ended()
            }
        };
        let is_spent = self.pace.is_sated() || has_ended && self.queue.is_empty();
        let was_blocked = std::mem::replace(&mut self.is_blocked, (window == 0 || is_held_back) && !is_spent);
        let has_answered = std::mem::replace(&mut self.open_events, open_events) > open_events;
        if was_blocked || has_answered {
            self.pace.resumed(now);
        }
        if let Some(failure) = self.failure.as_ref().filter(|_| self.queue.is_empty() || window == 0) {
            return Err(BrokerError::clone(failure));
        }
        if is_spent && !awaits_client {
            return Ok(Move::End);
        }
        let is_full = self.queued_bytes >= self.max_queued_bytes || budget::is_spent();
        let is_final = is_full || has_ended || self.failure.is_some();
        let window = if is_spent { 0 } else { window };
        let supply = Supply { queued: self.queue.len(), window, is_final, is_held_back, is_spent };
        Ok(match self.pace.decide(supply, now) {
            Move::Wait { fetch, until } => Move::Wait { fetch, until: until.into_iter().chain(next_due).min() },
            // The silence of a broker that is down does not mean that there are no more events.
            Move::End if !is_spent => self.source.link().require_connected().map(|()| Move::End)?,
            other => other,
        })
    }

    fn return_overdue(&mut self, now: Instant, is_stalled: bool) -> Option<Instant> {
        let Source::Own(control) = &mut self.source else { return None };
        let next_due = control.return_overdue(now, &mut self.queue, is_stalled);
        if self.queue.is_empty() {
            self.queued_bytes = 0;
        }
        next_due
    }

    /// Accounts for the parcels that a read added behind the first `had`.
    fn admit(&mut self, had: usize, read: Result<(), BrokerError>) {
        self.failure = read.err().map(Box::new);
        if self.queue.len() > had {
            let skipped = self.pace.arrived(self.queue.len() - had, Instant::now());
            if skipped > 0 {
                let skipped: Vec<Parcel> = self.queue.drain(had..had + skipped).collect();
                if let Some(control) = self.control() {
                    control.skip(&skipped);
                }
            }
            self.queued_bytes += self.queue.range(had..).map(Parcel::size).sum::<usize>();
            self.recharge(0);
        }
    }

    fn hand_over(&mut self, count: usize) -> Step {
        let (parcels, bytes): (Vec<Parcel>, usize) = if count == self.queue.len() {
            // The queue gives up its buffer too: an idle stream holds none.
            (std::mem::take(&mut self.queue).into(), self.queued_bytes)
        } else {
            let parcels: Vec<Parcel> = self.queue.drain(..count).collect();
            let bytes = parcels.iter().map(Parcel::size).sum();
            (parcels, bytes)
        };
        self.queued_bytes -= bytes;
        let now = Instant::now();
        self.pace.sent(count, now);
        self.is_writing_events = true;
        if let Some(control) = self.control() {
            control.hand_over(&parcels, now);
        }
        self.recharge(bytes);
        if self.pace.is_batching() { Step::Batch(parcels) } else { Step::Events(parcels) }
    }

    fn recharge(&mut self, writing: usize) {
        let held = self.control().map_or(0, |control| control.held_bytes());
        self.charge.set(self.queued_bytes + held + writing);
    }
}

impl Step {
    /// About how many bytes the step takes to write.
    pub fn size_hint(&self) -> usize {
        match self {
            Self::Events(parcels) | Self::Batch(parcels) => parcels.iter().map(Parcel::size).sum(),
            Self::Heartbeat | Self::Reselected(_) | Self::End => 0,
        }
    }
}

impl Source {
    fn link(&self) -> &Link {
        match self {
            Self::Feed(reader) => reader.link(),
            Self::Own(control) => control.link(),
        }
    }

    async fn read(&mut self, max: usize, out: &mut VecDeque<Parcel>) -> Result<(), BrokerError> {
        match self {
            Self::Feed(reader) => reader.read(if budget::is_spent() { 1 } else { Fetched::MAX_BYTES }, out).await,
            Self::Own(control) => control.read(if budget::is_spent() { max.min(1) } else { max }, out).await,
        }
    }
}

/// Anything that is acknowledged, commanded or bounded on the broker needs a consumer of its own.
fn can_share(link: &Link, plan: &ConsumePlan) -> bool {
    let (connection, interest) = (link.connection(), &plan.interest);
    connection.limits().share_feeds
        && plan.acks == AckMode::BeforeWrite
        && !plan.commands
        && plan.named.is_none()
        && interest.group.is_none()
        && interest.offset_to.is_none()
        && connection.broker().is_broadcast(interest)
}
