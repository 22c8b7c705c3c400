//! One client's subscription, on any broker and for any transport.

mod change;
mod control;
mod filtering;
mod ledger;
mod membership;
mod pace;
mod sink;
mod slow_start;
mod stage;
#[cfg(test)]
mod tests;
mod timer;
mod tokens;

use std::rc::Rc;
use std::time::Instant;

pub use change::Change;
pub use control::{CommandError, Control};
use filtering::Filtering;
use pace::{Move, Pace, Supply};
pub use sink::{Report, Sink, Step};
use stage::DeliveryStages;
use timer::Alarm;

use super::feed::FeedReader;
use super::{AckMode, ConsumePlan, Events, Link};
use crate::brokers::{BrokerError, Fetched};
use crate::budget::{self, Priority};

/// It [delivers](Self::deliver) to a [`Sink`], and is then [closed](Self::close).
pub struct Subscription {
    source: Upstream,
    pace: Pace,
    filtering: Option<Box<Filtering>>,
    stages: Option<Box<DeliveryStages>>,
    queue: Events,
    queued_bytes: usize,
    max_queued_bytes: usize,
    /// Reported once the queue is empty.
    failure: Option<Box<BrokerError>>,
    is_writing_events: bool,
    is_blocked: bool,
    is_changing_feed: bool,
    /// It has gone past `take`, to reach the end of a broker's batch.
    is_past_take: bool,
    /// Its last step has been given.
    is_over: bool,
    /// How many events were open at the last look.
    open_events: usize,
}

enum Upstream {
    Feed(FeedReader),
    Own(Box<Control>),
}

impl Subscription {
    /// Resolves once the subscription is in place. Its clocks start then.
    pub async fn open(link: &Rc<Link>, plan: &ConsumePlan) -> Result<Self, BrokerError> {
        link.require_connected()?;
        let wants_tokens = plan.positions || plan.ids;
        let source = if can_share(link, plan) {
            Upstream::Feed(FeedReader::open(link, plan, wants_tokens).await?)
        } else {
            budget::require_room(Priority::Bulk).map_err(|shortage| BrokerError::Crowded(shortage.to_string()))?;
            Upstream::Own(Box::new(Control::open(link, plan, wants_tokens).await?))
        };
        let (mut pace, filtering) = (Pace::new(plan, Instant::now()), Filtering::of(plan));
        filtering
            .as_ref()
            .and_then(|filtering| filtering.silent_beat())
            .into_iter()
            .for_each(|interval| pace.beat_every(interval));
        Ok(Self {
            source,
            pace,
            filtering,
            stages: DeliveryStages::of(plan),
            queue: Events::default(),
            queued_bytes: 0,
            max_queued_bytes: link.connection().limits().consumer_buffer_bytes,
            failure: None,
            is_writing_events: false,
            is_blocked: false,
            is_changing_feed: false,
            is_past_take: false,
            is_over: false,
            open_events: 0,
        })
    }

    /// `None` on a feed, which takes no commands.
    fn control(&mut self) -> Option<&mut Control> {
        match &mut self.source {
            Upstream::Feed(_) => None,
            Upstream::Own(control) => Some(control),
        }
    }

    /// The ids of the events that the client would lose by a close now, or has lost since it was told to leave.
    pub fn unacknowledged(&mut self) -> Vec<String> {
        self.control().map(Control::unacknowledged).unwrap_or_default()
    }

    /// No more events are sent, and the subscription ends once none is open.
    fn wind_down(&mut self) {
        self.pace.take_no_more();
        self.control().into_iter().for_each(Control::wind_down);
    }

    /// `Ok` once the acknowledgements are stored and the rest is returned.
    pub async fn close(self) -> Result<(), BrokerError> {
        match self.source {
            Upstream::Feed(_) => Ok(()),
            Upstream::Own(control) => Box::pin(control.close()).await,
        }
    }

    /// `None` when the subscription has ended as asked. While the sink is busy, this only returns overdue events.
    /// Dropping the future loses nothing.
    async fn next_step(&mut self, is_sink_busy: bool, alarm: &mut Alarm) -> Result<Option<Step>, BrokerError> {
        loop {
            let (fetch, until) = if is_sink_busy {
                (None, self.return_overdue(Instant::now(), true))
            } else if self.is_over {
                return Ok(None);
            } else if let Some(ids) = self.control().and_then(Control::take_revoked) {
                return Ok(Some(Step::Revoked(ids)));
            } else if let Some(bookmark) = self.take_bookmark() {
                return Ok(Some(Step::Reselected(bookmark)));
            } else {
                match self.decide()? {
                    Move::Send(count) => return Ok(Some(self.hand_over(count))),
                    Move::Heartbeat => match self.beat() {
                        Some(step) => return Ok(Some(step)),
                        None => continue,
                    },
                    Move::End => {
                        self.is_over = true;
                        // After `take` events the client goes on from the last of them.
                        return Ok(if self.pace.is_sated() { None } else { self.take_position() });
                    }
                    Move::Wait { fetch, until } => (Some(fetch), until),
                }
            };
            tokio::select! {
                biased;
                () = self.read(fetch.unwrap_or(0)), if fetch.is_some() => {}
                () = alarm.wait(until) => {}
            }
        }
    }

    fn is_staging(&self) -> bool {
        self.stages.as_ref().is_some_and(|stages| stages.is_running())
    }

    /// The sink has delivered the last step.
    fn delivered(&mut self) {
        self.pace.wrote(std::mem::take(&mut self.is_writing_events), Instant::now());
        if let Some(control) = self.control() {
            control.delivered();
        }
    }

    fn decide(&mut self) -> Result<Move, BrokerError> {
        let now = Instant::now();
        let (deadlock_at, is_held_back) = match &self.source {
            Upstream::Own(control) if control.is_held_back() && !self.pace.is_sated() => {
                (control.check_deadlock(now)?, control.open_events() + self.queue.len() > 0)
            }
            _ => (None, false),
        };
        let next_due = self.return_overdue(now, false).into_iter().chain(deadlock_at).min();
        let (mut window, mut awaits_client, mut open_events) = (usize::MAX, false, 0);
        let has_ended = match &mut self.source {
            Upstream::Own(control) => {
                control.failure.clone().map_or(Ok(()), Err)?;
                if self.pace.is_sated() && control.is_mid_batch {
                    self.pace.take_one_more();
                    self.is_past_take = true;
                } else if self.is_past_take && !control.is_mid_batch && self.queue.is_empty() {
                    // The rest of the batch was hidden.
                    self.pace.take_no_more();
                }
                let most = if control.sends_singly() && !self.pace.is_batching() { 1 } else { usize::MAX };
                window = control.window().min(most);
                (awaits_client, open_events) = (control.awaits_client(), control.open_events());
                control.has_ended()
            }
            Upstream::Feed(reader) => {
                if std::mem::replace(&mut self.is_changing_feed, reader.is_moving()) || self.is_changing_feed {
                    self.pace.await_backlog(now);
                }
                reader.has_ended()
            }
        };
        let has_ended = has_ended && !self.is_staging();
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
        let is_full = self.queued_bytes >= self.max_queued_bytes || !budget::has_room(Priority::Bulk);
        let is_final = is_full || has_ended || self.failure.is_some();
        let window = if is_spent { 0 } else { window };
        let supply = Supply { queued: self.queue.len(), window, is_final, is_held_back, is_spent };
        Ok(match self.pace.decide(supply, now) {
            Move::Wait { fetch, until } => Move::Wait { fetch, until: until.into_iter().chain(next_due).min() },
            // The silence of a broker or registry that is down does not mean that there are no more events.
            Move::End if !is_spent => self.source.require_flowing().map(|()| Move::End)?,
            other => other,
        })
    }

    fn return_overdue(&mut self, now: Instant, is_stalled: bool) -> Option<Instant> {
        let Upstream::Own(control) = &mut self.source else { return None };
        let next_due = control.return_overdue(now, &mut self.queue, is_stalled);
        if self.queue.is_empty() {
            self.queued_bytes = 0;
        }
        next_due
    }

    /// Adds what passes the stages to the queue. Dropping the future loses nothing.
    async fn read(&mut self, max: usize) {
        let mut events = Events::default();
        if !self.is_staging() {
            let extra = self.stages.as_ref().filter(|_| max > 0).map_or(0, |stages| stages.will_drop());
            let mut max = max.saturating_add(extra);
            if let Some(filtering) = &mut self.filtering {
                filtering.await_turn().await;
                max = filtering.fetch_size(max);
            }
            self.failure = self.source.read(max, &mut events).await.err().map(Box::new);
            if let Some(hidden) = self.filtering.as_mut().filter(|_| !events.is_empty()).map(|it| it.sift(&mut events))
            {
                self.control().into_iter().for_each(|control| control.skip(&hidden));
            }
            if events.is_empty() {
                return;
            }
            self.stages.iter_mut().for_each(|stages| stages.start(std::mem::take(&mut events)));
        }
        if let Some(stages) = &mut self.stages {
            let dropped;
            (events, dropped) = stages.finish().await;
            self.control().into_iter().for_each(|control| control.skip(&dropped));
        }
        self.pace.arrived(Instant::now());
        self.queued_bytes += if self.filtering.is_some() { events.held_size() } else { events.size() };
        self.queue.append(events);
    }

    fn hand_over(&mut self, count: usize) -> Step {
        let (events, now) = (self.queue.take_first(count), Instant::now());
        self.queued_bytes = if self.queue.is_empty() { 0 } else { self.queued_bytes - events.size() };
        self.pace.sent(count, now);
        self.is_writing_events = true;
        if let Some(control) = self.control() {
            control.hand_over(&events, now);
        }
        if self.pace.is_batching() { Step::Batch(events) } else { Step::Events(events) }
    }
}

impl Upstream {
    fn link(&self) -> &Link {
        match self {
            Self::Feed(reader) => reader.link(),
            Self::Own(control) => control.link(),
        }
    }

    fn require_flowing(&self) -> Result<(), BrokerError> {
        let interest = match self {
            Self::Feed(reader) => reader.interest(),
            Self::Own(control) => control.interest(),
        };
        let registry = self.link().connection().schema_registry().filter(|_| interest.decoding.is_some());
        self.link().require_connected()?;
        registry.map_or(Ok(()), |registry| registry.require_no_stall(&interest.selection))
    }

    async fn read(&mut self, max: usize, out: &mut Events) -> Result<(), BrokerError> {
        match self {
            Self::Feed(reader) => {
                reader.read(if budget::has_room(Priority::Bulk) { Fetched::MAX_BYTES } else { 1 }, out).await
            }
            Self::Own(control) => control.read(max, out).await,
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
