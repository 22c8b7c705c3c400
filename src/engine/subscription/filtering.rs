//! A subscription's filter at work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::timer::sleep_until;
use crate::engine::filter::Filter;
use crate::engine::{ConsumePlan, Events};

/// How often a stream without heartbeats is told how far its position has moved.
const POSITION_INTERVAL: Duration = Duration::from_secs(15);
/// Hidden events never fill a socket, so nothing else would make a costly filter leave the shard to others.
const TURN: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(1);
/// The least that is fetched at a time, where fetching ahead takes nothing from anyone.
const FETCH_AHEAD: usize = 256;

pub(super) struct Filtering {
    filter: Arc<Filter>,
    wants_tokens: bool,
    has_heartbeat: bool,
    may_fetch_ahead: bool,
    /// The last event was hidden, so the position is past the client's last token.
    is_ahead: bool,
    worked: Duration,
    paused_until: Option<Instant>,
}

impl Filtering {
    pub fn of(plan: &ConsumePlan) -> Option<Box<Self>> {
        Some(Box::new(Self {
            filter: plan.filter.clone()?,
            wants_tokens: plan.positions || plan.ids,
            has_heartbeat: plan.heartbeat.is_some(),
            may_fetch_ahead: !plan.is_shared && !plan.commands,
            is_ahead: false,
            worked: Duration::ZERO,
            paused_until: None,
        }))
    }

    /// The interval of beats that the client has not asked for, at which it is sent only a position that has moved.
    pub fn silent_beat(&self) -> Option<Duration> {
        (self.wants_tokens && !self.has_heartbeat).then_some(POSITION_INTERVAL)
    }

    /// How many events to fetch, for `wanted` to pass.
    pub fn fetch_size(&self, wanted: usize) -> usize {
        if self.may_fetch_ahead && wanted > 0 { wanted.max(FETCH_AHEAD) } else { wanted }
    }

    /// Whether the client is owed a token, given whether a feed has taken it past events that it never saw.
    pub fn take_lead(&mut self, has_skipped: bool) -> bool {
        (std::mem::take(&mut self.is_ahead) || has_skipped) && self.wants_tokens
    }

    pub async fn await_turn(&mut self) {
        if let Some(until) = self.paused_until {
            sleep_until(until).await;
            self.paused_until = None;
        }
    }

    /// Leaves in `events` those that pass, and gives the others.
    pub fn sift(&mut self, events: &mut Events) -> Events {
        let began = Instant::now();
        let (passed, hidden) = events.part_by(&self.filter);
        self.is_ahead = !passed.ends_with_last_of(events);
        *events = passed;
        let now = Instant::now();
        self.worked += now - began;
        if self.worked >= TURN {
            (self.worked, self.paused_until) = (Duration::ZERO, Some(now + PAUSE));
        }
        hidden
    }
}
