//! Finds out that a position is no longer in its partition's log, says so, and moves a group on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::group::Group;
use super::ledger::{State, Track};
use super::registry::Registration;
use super::subscription::Subscription;
use crate::brokers::kafka::layout::{self, Bounds, Layout};
use crate::brokers::kafka::point::{Loss, Point, Points};
use crate::brokers::kafka::scan::scan;
use crate::brokers::{BrokerError, Lane, Selection};

/// A broker that has just started, or just missed a topic's making, lacks the topic for a moment.
const SECOND_LOOK: Duration = Duration::from_secs(1);
const GO_ON: &str = "subscribe again to have the group go on with what is kept";

pub struct Gap {
    pub loss: Loss,
    /// The first offset that may be unread.
    pub go_on_at: i64,
}

impl Subscription {
    /// `bounds` has an entry for each point. Kafka is asked only about those from before a change of leader.
    pub async fn find_gaps(
        &self,
        points: &Points,
        bounds: &BTreeMap<Lane, Bounds>,
    ) -> Result<BTreeMap<Lane, Gap>, BrokerError> {
        let (mut gaps, mut doubtful, mut ends) = (BTreeMap::new(), Points::new(), Points::new());
        for (lane, point) in points {
            let bounds = bounds[lane];
            if let Some(loss) = point.loss(bounds) {
                gaps.insert(lane.clone(), Gap { loss, go_on_at: bounds.first });
            } else if point.next > bounds.first && point.epoch.zip(bounds.epoch).is_some_and(|(then, now)| then != now)
            {
                doubtful.insert(lane.clone(), *point);
                ends.insert(lane.clone(), Point::at(bounds.end));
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
        let cut = resumed.await?.into_iter().filter(|(lane, offset)| *offset < points[lane].next);
        gaps.extend(cut.map(|(lane, go_on_at)| (lane, Gap { loss: Loss::Truncated, go_on_at })));
        Ok(gaps)
    }

    /// Ends the subscription, since its position on this track is gone.
    pub fn expire(&self, track: &Track, loss: Loss) {
        track.state.set(State::Expired);
        let error = loss.at(&track.lane, track.point.get().next);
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
            for track in ledger.tracks().filter(|track| *track.lane.topic == *topic) {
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
        // Topics under a pattern come and go, which is no loss where they were read to their end.
        let is_lost = |track: &Track, layout: &Layout| {
            !layout.contains_key(&track.lane.topic)
                && self.covers(selection, &track.lane)
                && (!track.is_at_end.get() || layout::named_topics(selection).any(|topic| *topic == *track.lane.topic))
        };
        let layout = self.layout_of(selection).await?;
        if !self.ledger.borrow().tracks().any(|track| is_lost(track, &layout)) {
            return Ok(layout);
        }
        sleep(SECOND_LOOK).await;
        let layout = self.layout_of(selection).await?;
        let ledger = self.ledger.borrow();
        ledger
            .tracks()
            .filter(|track| is_lost(track, &layout))
            .for_each(|track| self.expire(track, Loss::TopicDeleted));
        self.check().map(|()| layout)
    }

    /// Fails, this once, if there are `topics`: those that the group has read, and that Kafka does not list.
    pub async fn report_deleted(&self, group: &Group, topics: Vec<String>) -> Result<(), BrokerError> {
        let Some(topic) = topics.first().cloned() else { return Ok(()) };
        sleep(SECOND_LOOK).await;
        let selection = Selection { topics, ..Selection::default() };
        let layout = self.layout_of(&selection).await?;
        if let Some(topic) = selection.topics.iter().find(|topic| layout.contains_key(topic.as_str())) {
            return Err(BrokerError::Unavailable(format!("topic `{topic}` was missing a moment ago; try again")));
        }
        let forgotten = Registration::of_topics(selection.topics.into_iter().map(|topic| (topic, None)).collect());
        group.registry.write(&self.config, &group.name, forgotten).await?;
        Err(BrokerError::PositionExpired(format!("topic `{topic}` has been deleted; {GO_ON}")))
    }

    /// The loss has been reported. If the position stayed, the group could never read again.
    pub async fn move_expired(&self) -> Result<(), BrokerError> {
        let mut points = self.ledger.borrow().expired();
        let Some(group) = self.group.as_ref().filter(|_| !points.is_empty()) else { return Ok(()) };
        let topics: BTreeSet<Arc<str>> = points.keys().map(|lane| Arc::clone(&lane.topic)).collect();
        let names = topics.iter().map(|topic| topic.to_string());
        let layout = self.layout_of(&Selection { topics: names.clone().collect(), ..Selection::default() }).await?;
        points.retain(|lane, _| layout.get(&lane.topic).is_some_and(|&count| lane.partition < count));
        let lanes: Vec<Lane> = points.keys().cloned().collect();
        let bounds = self.handle.call(move |consumer| layout::survey(consumer, &lanes, None)).await?;
        let gaps = self.find_gaps(&points, &bounds).await?;
        let next = |lane: &Lane, bounds: &Bounds| gaps.get(lane).map_or(bounds.first, |gap| gap.go_on_at);
        self.commit(
            bounds.iter().map(|(lane, bounds)| (lane.clone(), Point::at(next(lane, bounds)).within(*bounds))).collect(),
        )
        .await?;

        // With the old id in the registry, the same loss would be reported again.
        let mut ids: BTreeMap<_, _> = names.map(|topic| (topic, None)).collect();
        ids.extend(bounds.iter().map(|(lane, bounds)| (lane.topic.to_string(), bounds.topic_id)));
        if !group.registry.is_resting() {
            let _ = group.registry.write(&self.config, &group.name, Registration::of_topics(ids)).await;
        }
        Ok(())
    }
}
