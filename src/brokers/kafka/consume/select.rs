//! Keeps the partitions that are read in step with the selection, and with the topics that exist.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use tokio::time::{Instant, sleep};

use super::subscription::{ConsumerState, in_time};
use crate::brokers::kafka::PARTITION;
use crate::brokers::kafka::errors::failed;
use crate::brokers::kafka::layout::{self, Layout};
use crate::brokers::kafka::native::TopicId;
use crate::brokers::kafka::point::{Loss, Point, Points};
use crate::brokers::{BrokerError, InvalidOption, Partition, Position, Selection, Start};

/// A topic is most often made soon after its subscriber came, so the pause grows with the wait.
const EAGER_PAUSE: Duration = Duration::from_millis(100);
const CALM_PAUSE: Duration = Duration::from_secs(2);
const UNHURRIED_PAUSE: Duration = Duration::from_secs(20);

/// Where each new partition begins.
pub type Starts = BTreeMap<Partition, Opening>;

/// In a group it counts only if the group has no position there.
#[derive(Clone)]
pub struct Opening {
    pub point: Result<Point, BrokerError>,
    /// A group has been promised every event from the point on, and must be told if some are gone.
    pub is_owed: bool,
}

impl Opening {
    pub fn owed(topic_id: Option<TopicId>) -> Self {
        Self { point: Ok(Point { topic_id, ..Point::at(0) }), is_owed: true }
    }
}

impl ConsumerState {
    /// Returns once the selection is in place, with the start of each partition that it adds.
    pub async fn select(&self, selection: Selection, start: Start) -> Result<Position, BrokerError> {
        self.check()?;
        let turn = in_time(self.turn.write()).await?;
        let selection = Rc::new(selection);
        let layout = self.layout_of(&selection).await?;
        self.check_partitions(&selection, &layout)?;
        self.check_resume(&selection, &layout, &start).await?;
        let mut starts = self.resolve(&selection, &layout, &start).await?;
        if let Some(group) = &self.group {
            self.recall(group, &selection, &layout, &start, &mut starts).await?;
        }
        let added = self.adopt(selection, &layout, starts).await?;
        drop(turn);
        self.await_assignment().await?;
        self.register().await.inspect_err(|error| self.fail(error.clone()))?;
        Ok(added)
    }

    /// Looks out for new topics and partitions, for ever.
    pub async fn discover(&self) {
        let mut known = (Rc::clone(&self.selection.borrow()), Instant::now());
        let (mut expecting, calm) = (true, if self.slot.is_brisk() { CALM_PAUSE } else { UNHURRIED_PAUSE });
        loop {
            sleep(if expecting { (known.1.elapsed() / 10).clamp(EAGER_PAUSE, calm) } else { calm }).await;
            let selection = Rc::clone(&self.selection.borrow());
            if !Rc::ptr_eq(&selection, &known.0) {
                known = (Rc::clone(&selection), Instant::now());
            }
            let round = async {
                self.check()?;
                let layout = self.layout_without_loss(&selection).await?;
                expecting = !selection.patterns.is_empty()
                    || *selection == Selection::default()
                    || selection.named_topics().any(|topic| !layout.contains_key(topic));
                let turn = self.turn.write().await;
                self.check()?;
                if Rc::ptr_eq(&selection, &self.selection.borrow()) {
                    let mut starts = self.resolve(&selection, &layout, &self.late_start).await?;
                    self.recall_ids(&mut starts).await?;
                    self.adopt(Rc::clone(&selection), &layout, starts).await?;
                }
                drop(turn);
                self.register().await
            };
            match round.await {
                Ok(()) | Err(BrokerError::Unavailable(_)) => {}
                Err(error) => self.fail(error),
            }
        }
    }

    pub fn covers(&self, selection: &Selection, partition: &Partition) -> bool {
        let listed =
            selection.partitions.iter().any(|one| one.index == partition.index && one.topic == *partition.topic);
        let whole = || {
            selection.topics.iter().any(|topic| *topic == *partition.topic)
                || selection.matches_pattern(&partition.topic)
        };
        listed || (self.only_partition.is_none_or(|only| only == partition.index) && whole())
    }

    pub async fn layout_of(&self, selection: &Selection) -> Result<Layout, BrokerError> {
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
    async fn check_resume(&self, selection: &Selection, layout: &Layout, start: &Start) -> Result<(), BrokerError> {
        let Start::After(position) = start else { return Ok(()) };
        let is_gone =
            |partition: &Partition| layout.get(&partition.topic).is_none_or(|&count| partition.index >= count);
        let mut points = position.iter().map(|(partition, cursor)| (partition, Point::from_cursor(cursor)));
        let had_more = |point: &Point| !point.is_final && (point.next > 0 || point.topic_id.is_some());
        let lost = points
            .find(|(partition, point)| had_more(point) && is_gone(partition) && self.covers(selection, partition));
        let Some((partition, point)) = lost else { return Ok(()) };
        if !layout.contains_key(&partition.topic) {
            self.confirm_deleted(selection, [&*partition.topic]).await?;
        }
        Err(Loss::TopicDeleted.at(partition, point.next))
    }

    /// The caller has the turn.
    async fn adopt(&self, selection: Rc<Selection>, layout: &Layout, starts: Starts) -> Result<Position, BrokerError> {
        let changed = match &self.group {
            Some(_) => self.resubscribe(&selection, layout, starts).await.map(|()| Position::new()),
            None => {
                let points = starts.into_iter().map(|(partition, opening)| Ok((partition, opening.point?)));
                self.reassign(&selection, points.collect::<Result<_, BrokerError>>()?).await
            }
        };
        self.selection.replace(selection);
        changed.inspect_err(|error| self.fail(error.clone()))
    }

    /// The starts of the selected partitions that are not read yet. It changes nothing.
    async fn resolve(&self, selection: &Selection, layout: &Layout, start: &Start) -> Result<Starts, BrokerError> {
        let is_known = |partition: &Partition| match &self.group {
            Some(group) => group.knows(partition),
            None => self.ledger.borrow().track(partition).is_some(),
        };
        let partitions: Vec<Partition> = layout::partitions(layout)
            .filter(|partition| !is_known(partition) && self.covers(selection, partition))
            .collect();
        if partitions.is_empty() {
            return Ok(Starts::new());
        }
        let time_ms = if let Start::Timestamp(time) = self.late_start { Some(time) } else { None };
        let bounds = self.handle.call(move |consumer| layout::survey(consumer, &partitions, time_ms)).await?;
        let (before, now_ms) = (Rc::clone(&self.selection.borrow()), chrono::Utc::now().timestamp_millis());
        let resolve = |(partition, &bounds): (&Partition, &layout::Bounds)| {
            let has_grown =
                self.group.as_ref().is_some_and(|group| group.knows(&Partition { index: 0, ..partition.clone() }));
            // What was selected before and is seen only now did not exist then.
            let is_late = self.covers(&before, partition);
            let opening = match if is_late { &self.late_start } else { start } {
                Start::After(_) if self.group.is_some() => Opening::owed(bounds.topic_id),
                _ if has_grown || (is_late && self.group.is_some()) => Opening::owed(bounds.topic_id),
                start => Opening { point: Point::resolve(start, partition, bounds, now_ms), is_owed: false },
            };
            (partition.clone(), opening)
        };
        let starts: Starts = bounds.iter().map(resolve).collect();
        if self.group.is_none() {
            let points = starts.iter().map(|(partition, opening)| Ok((partition.clone(), opening.point.clone()?)));
            let points = points.collect::<Result<Points, BrokerError>>()?;
            if let Some((partition, gap)) = self.find_gaps(&points, &bounds).await?.pop_first() {
                return Err(gap.loss.at(&partition, points[&partition].next));
            }
        }
        Ok(starts)
    }

    async fn reassign(&self, selection: &Selection, added: Points) -> Result<Position, BrokerError> {
        let (removed, position) = {
            let mut ledger = self.ledger.borrow_mut();
            let partitions = ledger.tracks().map(|track| &track.partition);
            let removed = layout::to_list(
                partitions
                    .filter(|partition| !self.covers(selection, partition))
                    .map(|partition| (partition, Offset::End)),
            );
            if removed.count() == 0 && added.is_empty() {
                return Ok(Position::new());
            }
            ledger.retain(|track| self.covers(selection, &track.partition));
            let add = |(partition, &point): (&Partition, &Point)| {
                self.messages.divert(partition);
                ledger.add(partition.clone(), point, None);
                (partition.clone(), point.cursor())
            };
            (removed, added.iter().map(add).collect())
        };
        let added = layout::list_of(&added);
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
