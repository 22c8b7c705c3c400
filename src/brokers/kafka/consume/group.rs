//! Membership of a consumer group: joining, rebalances and leaving.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{Consumer, RebalanceProtocol};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::commit::RETRY_PAUSE;
use super::ledger::{State, Track};
use super::select::Starts;
use super::start::{Point, expired};
use super::subscription::{Notice, Notices, Subscription};
use super::vigil::{Vigil, Vigils};
use crate::brokers::kafka::errors::failed;
use crate::brokers::kafka::handle::PATIENCE;
use crate::brokers::kafka::layout::{self, Layout};
use crate::brokers::{BrokerError, Lane, Selection, Start};

const JOIN_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a rebalance waits for open deliveries, which would otherwise repeat at the next owner.
const HAND_OVER: Duration = Duration::from_millis(500);

pub struct Group {
    name: String,
    vigils: Arc<Vigils>,
    vigil: Cell<Option<Arc<Vigil>>>,
    /// Found before joining, so that nothing published since is missed however late a partition comes to us.
    starts: RefCell<Starts>,
    /// Patterns are matched here and not by librdkafka, whose dialect differs and which knows no scope.
    topics: RefCell<BTreeSet<Arc<str>>>,
    rebalancing: Cell<bool>,
    /// Says that there may be a position to store.
    pub progress: Notify,
}

impl Group {
    pub fn new(name: &str, vigils: &Arc<Vigils>) -> Self {
        Self {
            name: name.to_owned(),
            vigils: Arc::clone(vigils),
            vigil: Cell::default(),
            starts: RefCell::default(),
            topics: RefCell::default(),
            rebalancing: Cell::default(),
            progress: Notify::new(),
        }
    }

    /// Tells later members that selected partitions beyond `layout` are to be read from `start`.
    pub fn keep_vigil(&self, selection: Selection, layout: Layout, start: Start) {
        self.vigil.set(Some(self.vigils.begin(Vigil { group: self.name.clone(), selection, layout, start })));
    }

    pub fn vigils(&self) -> Vec<Arc<Vigil>> {
        self.vigils.of_group(&self.name)
    }

    pub fn knows(&self, lane: &Lane) -> bool {
        self.starts.borrow().contains_key(lane)
    }
}

impl Subscription {
    /// The caller has the turn.
    pub async fn resubscribe(&self, selection: &Selection, layout: &Layout, added: Starts) -> Result<(), BrokerError> {
        let Some(group) = &self.group else { return Ok(()) };
        let topics: BTreeSet<Arc<str>> = {
            let mut starts = group.starts.borrow_mut();
            starts.extend(added);
            starts.retain(|lane, _| layout.contains_key(&lane.topic) && self.covers(selection, lane));
            starts.keys().map(|lane| Arc::clone(&lane.topic)).collect()
        };
        if topics == *group.topics.borrow() {
            return Ok(());
        }
        // This is the last chance for the topics that go. If it fails, their last events repeat.
        let _ = self.store().await;
        self.ledger.borrow_mut().retain(|track| topics.contains(&track.lane.topic));
        group.topics.replace(topics.clone());
        group.rebalancing.set(true);
        let change = self.handle.call(move |consumer| {
            if topics.is_empty() {
                consumer.unsubscribe();
                return Ok(());
            }
            consumer.subscribe(&topics.iter().map(|topic| &**topic).collect::<Vec<_>>())
        });
        change.await.map_err(|error| failed("subscribe the group", &error))
    }

    /// Waits for the assignment, and for the group to have a position on all of it.
    pub async fn await_assignment(&self) -> Result<(), BrokerError> {
        let Some(group) = &self.group else { return Ok(()) };
        let placed = || {
            let stored = self.ledger.borrow().tracks().all(|track| track.stored.get().is_some());
            group.topics.borrow().is_empty() || (!group.rebalancing.get() && stored)
        };
        if !self.until(JOIN_TIMEOUT, placed).await? {
            let seconds = JOIN_TIMEOUT.as_secs();
            self.fail(BrokerError::Unavailable(format!("the group gave no assignment within {seconds} s")));
        }
        self.check()
    }

    pub async fn take_on(&self, lanes: Vec<Lane>) -> Result<(), BrokerError> {
        let Some(group) = &self.group else { return Ok(()) };
        let _turn = self.turn.lock().await;
        let placed = self.place(group, &lanes).await;
        self.assign(&lanes).await?;
        group.rebalancing.set(false);
        self.note_progress();
        placed
    }

    pub async fn give_up(&self, lanes: Vec<Lane>) -> Result<(), BrokerError> {
        let Some(group) = &self.group else { return Ok(()) };
        let change = |from: fn(&Track) -> bool, to| {
            let ledger = self.ledger.borrow();
            lanes
                .iter()
                .filter_map(|lane| ledger.track(lane))
                .filter(|track| from(track))
                .for_each(|track| track.state.set(to));
        };
        change(Track::is_read, State::Leaving);
        let _ = self.until(HAND_OVER, || !self.ledger.borrow().awaits_acks()).await;
        let _turn = self.turn.lock().await;
        // It fails when the group has gone on without us, and then the events repeat.
        let _ = self.store().await;
        group.rebalancing.set(true);
        change(Track::is_owned, State::Suspended);
        self.unassign(&lanes).await
    }

    /// Stores the last acknowledgements, and leaves the client ready to be dropped.
    pub async fn leave(&self, mut notices: Notices) -> Result<(), BrokerError> {
        let deadline = Instant::now() + PATIENCE;
        while !self.ledger.borrow().unstored(Track::is_suspended).is_empty() {
            let Ok(Some(notice)) = timeout_at(deadline, notices.recv()).await else { break };
            self.heed(notice).await;
        }
        self.pass_markers().await;
        let mut stored = self.store().await;
        while matches!(stored, Err(BrokerError::Unavailable(_))) && Instant::now() < deadline {
            if let Ok(Some(notice)) = timeout_at(Instant::now() + RETRY_PAUSE, notices.recv()).await {
                self.heed(notice).await;
            }
            stored = self.store().await;
        }
        let moved = self.move_expired().await;

        self.handle.stop_listening();
        self.ledger.borrow_mut().retain(|_| false);
        while let Ok(notice) = notices.try_recv() {
            let _ = match notice {
                Notice::Assign(lanes) => self.assign(&lanes).await,
                Notice::Revoke(lanes) => self.unassign(&lanes).await,
                Notice::Failure(_) => Ok(()),
            };
        }
        stored.and(moved)
    }

    /// Gives each assigned partition its track.
    async fn place(&self, group: &Group, lanes: &[Lane]) -> Result<(), BrokerError> {
        self.check()?;
        let lanes: Vec<Lane> =
            lanes.iter().filter(|lane| group.topics.borrow().contains(&lane.topic)).cloned().collect();
        let look_up = self.handle.call(move |consumer| {
            Ok::<_, BrokerError>((layout::committed(consumer, &lanes)?, layout::bounds(consumer, &lanes, None)?))
        });
        let (committed, bounds) = look_up.await?;

        let mut ledger = self.ledger.borrow_mut();
        // A partition that comes back untouched goes on where it was, so a rebalance repeats nothing on it.
        let untouched = |track: &Track| {
            bounds.contains_key(&track.lane) && track.stored.get() == committed.get(&track.lane).copied()
        };
        ledger.retain(|track| !track.is_suspended() || untouched(track));
        let mut placed = Ok(());
        for (lane, bounds) in bounds {
            let stored = committed.get(&lane).copied();
            let track = match (ledger.track(&lane).cloned(), stored) {
                (Some(track), _) => track,
                (None, Some(offset)) => ledger.add(lane, Point::at(offset), stored),
                (None, None) => {
                    let start = group.starts.borrow().get(&lane).cloned().transpose()?.unwrap_or_default();
                    ledger.add(lane, Point { next: start.next.max(bounds.first), ..start }, None)
                }
            };
            track.state.set(State::Starting);
            if track.point.get().next < bounds.first {
                placed = Err(expire(&track));
            }
        }
        placed
    }

    /// The group needs an answer for every partition. What comes from those without a track is dropped.
    async fn assign(&self, lanes: &[Lane]) -> Result<(), BrokerError> {
        let list = layout::to_list(lanes.iter().map(|lane| {
            self.messages.divert(lane);
            let next = self.ledger.borrow().track(lane).map(|track| track.point.get().next);
            (lane, next.map_or(Offset::End, Offset::Offset))
        }));
        let answer = self.handle.call(move |consumer| match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_assign(&list),
            _ => consumer.assign(&list),
        });
        answer.await.map_err(|error| failed("take on the group's partitions", &error))
    }

    async fn unassign(&self, lanes: &[Lane]) -> Result<(), BrokerError> {
        let list = layout::to_list(lanes.iter().map(|lane| (lane, Offset::Invalid)));
        let answer = self.handle.call(move |consumer| match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_unassign(&list),
            _ => consumer.unassign(),
        });
        answer.await.map_err(|error| failed("give back the group's partitions", &error))
    }
}

/// Notes that the group's position on this track is gone, and gives the error that says so.
pub fn expire(track: &Track) -> BrokerError {
    track.state.set(State::Expired);
    let loss = expired(&track.lane, track.point.get().next);
    BrokerError::PositionExpired(format!("{loss}; subscribe again to have the group go on from the oldest event kept"))
}
