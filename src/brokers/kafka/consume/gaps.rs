//! Finds out that a position is no longer in its partition's log, says so, and moves a group on.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::group::Group;
use super::ledger::{DoneLists, PartitionState, Track};
use super::registry::Registration;
use super::subscription::ConsumerState;
use crate::brokers::kafka::layout::{self, Bounds, Layout};
use crate::brokers::kafka::point::{Loss, Point, Points};
use crate::brokers::kafka::scan::scan;
use crate::brokers::{BrokerError, Partition, Selection};

/// A broker that has just started, or just missed a topic's making, lacks the topic for a moment.
const SECOND_LOOK: Duration = Duration::from_secs(1);
const GO_ON: &str = "subscribe again to have the group go on with what is kept";

pub struct Gap {
    pub loss: Loss,
    /// The first offset that may be unread.
    pub go_on_at: i64,
}

impl ConsumerState {
    /// `bounds` has an entry for each point. Kafka is asked only about those from before a change of leader, and
    /// those beyond the end.
    pub async fn find_gaps(
        &self,
        points: &Points,
        bounds: &BTreeMap<Partition, Bounds>,
    ) -> Result<BTreeMap<Partition, Gap>, BrokerError> {
        let (mut gaps, mut doubtful, mut ends) = (BTreeMap::new(), Points::new(), Points::new());
        for (partition, point) in points {
            let bounds = bounds[partition];
            if let Some(loss) = point.loss(bounds) {
                gaps.insert(partition.clone(), Gap { loss, go_on_at: bounds.first });
                continue;
            }
            let has_new_leader = point.epoch.zip(bounds.epoch).is_some_and(|(then, now)| then != now);
            if point.next > bounds.end || (point.next > bounds.first && has_new_leader) {
                doubtful.insert(partition.clone(), Point { epoch: point.epoch.filter(|_| has_new_leader), ..*point });
                ends.insert(partition.clone(), Point::at(bounds.end));
            }
        }
        if doubtful.is_empty() {
            return Ok(gaps);
        }
        let resumed = scan(&self.config, move |scanner| {
            scanner.assign(&ends)?;
            scanner.seek(&doubtful)?;
            scanner.read(&doubtful, |_| false)
        });
        let cut = resumed.await?.into_iter().filter(|(partition, offset)| *offset < points[partition].next);
        gaps.extend(cut.map(|(partition, go_on_at)| (partition, Gap { loss: Loss::Truncated, go_on_at })));
        Ok(gaps)
    }

    /// Ends the subscription, since its position on this track is gone.
    pub fn expire(&self, track: &Track, loss: Loss) {
        track.state.set(PartitionState::Expired);
        let error = loss.at(&track.partition, track.point.get().next);
        self.fail(match self.group {
            Some(_) => BrokerError::PositionExpired(format!("{error}; {GO_ON}")),
            None => error,
        });
    }

    /// Says whether a topic has been made again. If so, what has been fetched may be from the middle of the new one.
    pub fn heed_topic_ids(&self) -> bool {
        self.handle.catch_up();
        let mut is_replaced = false;
        for (topic, id) in self.changed_ids.take() {
            let ledger = self.ledger.borrow();
            for track in ledger.tracks().filter(|track| *track.partition.topic == *topic) {
                if track.point.get().topic_id.is_some_and(|known| known != id) {
                    self.expire(track, Loss::Replaced);
                    is_replaced = true;
                }
            }
        }
        is_replaced
    }

    /// The layout of the selection, unless a topic has been deleted that the subscriber must be told of.
    pub async fn layout_without_loss(&self, selection: &Selection) -> Result<Layout, BrokerError> {
        let gone = |layout: &Layout| -> Vec<Rc<Track>> {
            let is_gone = |track: &&Rc<Track>| {
                !layout.contains_key(&track.partition.topic)
                    && !track.point.get().is_final
                    && self.covers(selection, &track.partition)
            };
            self.ledger.borrow().tracks().filter(is_gone).cloned().collect()
        };
        let is_behind = || self.messages.backlog() > 0 || self.ledger.borrow().has_returned();
        let layout = self.layout_of(selection).await?;
        if gone(&layout).is_empty() {
            return Ok(layout);
        }
        let was_behind = is_behind();
        sleep(SECOND_LOOK).await;
        let layout = self.layout_of(selection).await?;
        // While the client takes nothing, a partition's last word may be long out of date.
        let is_stalled = was_behind && is_behind();
        for track in gone(&layout) {
            // Topics under a pattern come and go, which is no loss where they were read to their end.
            let is_named = selection.named_topics().any(|topic| *topic == *track.partition.topic);
            if is_named || is_stalled || !track.is_at_end.get() {
                self.expire(&track, Loss::TopicDeleted);
            } else {
                track.point.set(Point { is_final: true, ..track.point.get() });
                self.finished.borrow_mut().push(track);
                self.messages.waker().wake();
            }
        }
        self.check().map(|()| layout)
    }

    /// Fails, this once, if there are `topics`: those of the selection that the group has read, and that Kafka does
    /// not list.
    pub async fn report_deleted(
        &self,
        group: &Group,
        selection: &Selection,
        topics: Vec<String>,
    ) -> Result<(), BrokerError> {
        let Some(topic) = topics.first().cloned() else { return Ok(()) };
        self.confirm_deleted(selection, topics.iter().map(String::as_str)).await?;
        let forgotten = Registration::of_topics(topics.into_iter().map(|topic| (topic, None)).collect());
        match group.registry.write(&self.config, &group.name, forgotten).await {
            // A write without an answer may have been stored.
            Ok(()) | Err(BrokerError::Unavailable(_)) => {
                Err(BrokerError::PositionExpired(format!("topic `{topic}` has been deleted; {GO_ON}")))
            }
            Err(error) => Err(error),
        }
    }

    pub async fn confirm_deleted(
        &self,
        selection: &Selection,
        topics: impl IntoIterator<Item = &str>,
    ) -> Result<(), BrokerError> {
        sleep(SECOND_LOOK).await;
        let layout = self.layout_of(selection).await?;
        match topics.into_iter().find(|&topic| layout.contains_key(topic)) {
            Some(topic) => {
                Err(BrokerError::Unavailable(format!("topic `{topic}` was missing a moment ago; try again")))
            }
            None => Ok(()),
        }
    }

    /// Moves the group past its losses if this call is answered with one, since it could otherwise never read again.
    /// An open stream's client may never read its error, so there the losses are left for the next call to find.
    pub async fn settle_expired(&self) -> Result<(), BrokerError> {
        let mut points = self.ledger.borrow().expired();
        let Some(group) = self.group.as_ref().filter(|_| !points.is_empty()) else { return Ok(()) };
        let topics: BTreeSet<Arc<str>> = points.keys().map(|partition| Arc::clone(&partition.topic)).collect();
        let names = topics.iter().map(|topic| topic.to_string());
        let layout = self.layout_of(&Selection { topics: names.clone().collect(), ..Selection::default() }).await?;
        points.retain(|partition, _| layout.get(&partition.topic).is_some_and(|&count| partition.index < count));
        let partitions: Vec<Partition> = points.keys().cloned().collect();
        let bounds = self.handle.call(move |consumer| layout::survey(consumer, &partitions, None)).await?;
        if !group.is_told.get() {
            // Kafka deleted the offsets with the topic. One that bears the old id shows the loss, registry or not.
            points.retain(|partition, point| point.loss(bounds[partition]) == Some(Loss::Replaced));
            let stale = |(partition, point): (Partition, Point)| {
                let first = Point { topic_id: point.topic_id, ..Point::at(bounds[&partition].first) };
                (partition, first)
            };
            return self.commit(points.into_iter().map(stale).collect(), DoneLists::new()).await;
        }
        let gaps = self.find_gaps(&points, &bounds).await?;
        let next =
            |partition: &Partition, bounds: &Bounds| gaps.get(partition).map_or(bounds.first, |gap| gap.go_on_at);
        self.commit(
            bounds
                .iter()
                .map(|(partition, bounds)| (partition.clone(), Point::at(next(partition, bounds)).within(*bounds)))
                .collect(),
            DoneLists::new(),
        )
        .await?;

        // With the old id in the registry, the same loss would be reported again.
        let mut ids: BTreeMap<_, _> = names.map(|topic| (topic, None)).collect();
        ids.extend(bounds.iter().map(|(partition, bounds)| (partition.topic.to_string(), bounds.topic_id)));
        if !group.registry.is_resting() {
            let _ = group.registry.write(&self.config, &group.name, Registration::of_topics(ids)).await;
        }
        Ok(())
    }
}
