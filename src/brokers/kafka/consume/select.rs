//! Keeps the partitions that are read in step with the selection, and with the topics that exist.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use tokio::time::{Instant, sleep};

use super::group::Group;
use super::start::{Point, expired};
use super::subscription::Subscription;
use crate::brokers::kafka::PARTITION;
use crate::brokers::kafka::errors::failed;
use crate::brokers::kafka::layout::{self, Layout};
use crate::brokers::{BrokerError, InvalidOption, Lane, Position, Selection, Start};

/// A topic is most often made soon after its subscriber came, so the pause grows with the wait.
const EAGER_PAUSE: Duration = Duration::from_millis(100);
const CALM_PAUSE: Duration = Duration::from_secs(2);

/// Where each new partition begins. In a group, an error counts only if the group has no position there.
pub type Starts = BTreeMap<Lane, Result<Point, BrokerError>>;

impl Subscription {
    /// Returns once the selection is in place, with the start of each partition that it adds.
    pub async fn select(&self, selection: Selection, start: Start) -> Result<Position, BrokerError> {
        self.check()?;
        let turn = self.take_turn().await?;
        let selection = Rc::new(selection);
        let layout = self.layout_of(&selection).await?;
        self.check_partitions(&selection, &layout)?;
        self.check_resume(&selection, &layout, &start)?;
        let added = self.adopt(Rc::clone(&selection), &layout, &start).await?;
        if let Some(group) = &self.group {
            group.keep_vigil(Selection::clone(&selection), layout, self.late_start.clone());
        }
        drop(turn);
        self.await_assignment().await?;
        Ok(added)
    }

    /// Looks out for new topics and partitions, for ever.
    pub async fn discover(&self) {
        let mut known = (Rc::clone(&self.selection.borrow()), Instant::now());
        let mut expecting = true;
        loop {
            sleep(if expecting { (known.1.elapsed() / 10).clamp(EAGER_PAUSE, CALM_PAUSE) } else { CALM_PAUSE }).await;
            let selection = Rc::clone(&self.selection.borrow());
            if !Rc::ptr_eq(&selection, &known.0) {
                known = (Rc::clone(&selection), Instant::now());
            }
            let round = async {
                let layout = self.layout_of(&selection).await?;
                expecting = !selection.patterns.is_empty()
                    || *selection == Selection::default()
                    || layout::named_topics(&selection).any(|topic| !layout.contains_key(topic));
                let _turn = self.turn.lock().await;
                if Rc::ptr_eq(&selection, &self.selection.borrow()) {
                    self.adopt(Rc::clone(&selection), &layout, &self.late_start).await?;
                }
                Ok(())
            };
            match round.await {
                Ok(()) | Err(BrokerError::Unavailable(_)) => {}
                Err(error) => self.fail(error),
            }
        }
    }

    pub fn covers(&self, selection: &Selection, lane: &Lane) -> bool {
        let listed = selection.partitions.iter().any(|one| one.index == lane.partition && one.topic == *lane.topic);
        let whole =
            || selection.topics.iter().any(|topic| *topic == *lane.topic) || selection.matches_pattern(&lane.topic);
        listed || (self.only_partition.is_none_or(|only| only == lane.partition) && whole())
    }

    async fn layout_of(&self, selection: &Selection) -> Result<Layout, BrokerError> {
        let selection = selection.clone();
        self.handle.call(move |consumer| layout::of_selection(consumer, &selection)).await
    }

    /// A topic may be yet to come, but a partition that an existing topic lacks is a mistake.
    fn check_partitions(&self, selection: &Selection, layout: &Layout) -> Result<(), BrokerError> {
        let listed = selection.partitions.iter().map(|partition| ("partitions", &partition.topic, partition.index));
        let singled = selection.topics.iter().filter_map(|topic| Some((PARTITION, topic, self.only_partition?)));
        for (option, topic, index) in listed.chain(singled) {
            if let Some(count) = layout.get(topic.as_str()).filter(|&&count| index >= count) {
                let reason = format!("is out of range: topic `{topic}` has no partition {index}, as it has {count}");
                return Err(InvalidOption::new(option, reason).into());
            }
        }
        Ok(())
    }

    /// A partition that a token had read from, and that is not there, has been deleted.
    fn check_resume(&self, selection: &Selection, layout: &Layout, start: &Start) -> Result<(), BrokerError> {
        let Start::After(position) = start else { return Ok(()) };
        // Topics under a pattern come and go.
        let named = Selection { patterns: Vec::new(), ..selection.clone() };
        let is_gone = |lane: &Lane| layout.get(&lane.topic).is_none_or(|&count| lane.partition >= count);
        let mut offsets = position.iter().map(|(lane, cursor)| (lane, Point::from_cursor(cursor).next));
        let lost = offsets.find(|&(lane, offset)| offset > 0 && is_gone(lane) && self.covers(&named, lane));
        lost.map_or(Ok(()), |(lane, offset)| Err(expired(lane, offset)))
    }

    /// Nothing changes unless the look-ups succeed. The caller has the turn.
    async fn adopt(&self, selection: Rc<Selection>, layout: &Layout, start: &Start) -> Result<Position, BrokerError> {
        let is_known = |lane: &Lane| match &self.group {
            Some(group) => group.knows(lane),
            None => self.ledger.borrow().track(lane).is_some(),
        };
        let added: Vec<Lane> =
            layout::lanes(layout).filter(|lane| !is_known(lane) && self.covers(&selection, lane)).collect();
        let starts = if added.is_empty() { Starts::new() } else { self.resolve(added, start).await? };
        let changed = match &self.group {
            Some(_) => self.resubscribe(&selection, layout, starts).await.map(|()| Position::new()),
            None => {
                let points = starts.into_iter().map(|(lane, point)| Ok((lane, point?)));
                self.reassign(&selection, points.collect::<Result<_, BrokerError>>()?).await
            }
        };
        self.selection.replace(selection);
        changed.inspect_err(|error| self.fail(error.clone()))
    }

    async fn resolve(&self, lanes: Vec<Lane>, start: &Start) -> Result<Starts, BrokerError> {
        let time_ms = if let Start::Timestamp(time) = self.late_start { Some(time) } else { None };
        let bounds = self.handle.call(move |consumer| layout::bounds(consumer, &lanes, time_ms)).await?;
        let (before, now_ms) = (self.selection.borrow(), chrono::Utc::now().timestamp_millis());
        let vigils = self.group.as_ref().map(Group::vigils).unwrap_or_default();
        let resolve = |(lane, bounds)| {
            let promised = vigils.iter().find(|vigil| vigil.awaits(&lane)).map(|vigil| &vigil.start);
            // What was selected before and is seen only now did not exist then.
            let start = if self.covers(&before, &lane) { &self.late_start } else { promised.unwrap_or(start) };
            let point = Point::resolve(start, &lane, bounds, now_ms);
            (lane, point)
        };
        Ok(bounds.into_iter().map(resolve).collect())
    }

    async fn reassign(&self, selection: &Selection, added: BTreeMap<Lane, Point>) -> Result<Position, BrokerError> {
        let (removed, position) = {
            let mut ledger = self.ledger.borrow_mut();
            let lanes = ledger.tracks().map(|track| &track.lane);
            let removed =
                layout::to_list(lanes.filter(|lane| !self.covers(selection, lane)).map(|lane| (lane, Offset::End)));
            if removed.count() == 0 && added.is_empty() {
                return Ok(Position::new());
            }
            ledger.retain(|track| self.covers(selection, &track.lane));
            let add = |(lane, &point): (&Lane, &Point)| {
                self.messages.divert(lane);
                ledger.add(lane.clone(), point, None);
                (lane.clone(), point.cursor())
            };
            (removed, added.iter().map(add).collect())
        };
        let added = layout::to_list(added.iter().map(|(lane, point)| (lane, Offset::Offset(point.next))));
        let change = self.handle.call(move |consumer| {
            consumer.incremental_unassign(&removed)?;
            consumer.incremental_assign(&added)
        });
        change.await.map_err(|error| failed("assign the partitions", &error))?;
        // A range may be complete from its start.
        self.messages.waker().wake();
        Ok(position)
    }
}
