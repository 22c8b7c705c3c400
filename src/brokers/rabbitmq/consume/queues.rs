//! Queues that their consumers share.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::super::wire::Pool;
use super::gather::gather;
use super::member::Member;
use crate::brokers::{BrokerError, Consumer, Delivery, Fetched, Interest, Position, Selection, Tag};

/// How long an acknowledgement may be held back to keep RabbitMQ within [`Interest::limit`].
const LONGEST_HOLD: Duration = Duration::from_secs(5);

pub struct QueueConsumer {
    pool: Rc<Pool>,
    window: u16,
    /// How many more deliveries are wanted.
    wanted: u64,
    members: VecDeque<Member>,
    /// No longer read, but with open deliveries.
    retired: Vec<Member>,
    joined: u64,
    again: VecDeque<Delivery>,
    release_at: Option<Instant>,
}

impl QueueConsumer {
    pub async fn open(pool: &Rc<Pool>, interest: Interest) -> Result<Self, BrokerError> {
        let mut consumer = Self {
            pool: Rc::clone(pool),
            window: interest.prefetch.unwrap_or(interest.max_open).try_into().unwrap_or(u16::MAX),
            wanted: interest.limit.unwrap_or(u64::MAX),
            members: VecDeque::new(),
            retired: Vec::new(),
            joined: 0,
            again: VecDeque::new(),
            release_at: None,
        };
        consumer.reselect(interest.selection).await?;
        Ok(consumer)
    }

    async fn retire(&mut self, mut member: Member) -> Result<(), BrokerError> {
        member.cancel().await?;
        // Closing the channel returns what was fetched ahead, but that must wait for the open deliveries.
        if member.has_open() {
            member.return_unsent();
        }
        self.retired.push(member);
        self.settle_retired().await
    }

    async fn settle_retired(&mut self) -> Result<(), BrokerError> {
        let done: Vec<Member> = self.retired.extract_if(.., |member| !member.has_open()).collect();
        self.retired.iter().for_each(Member::release_acks);
        close(done).await
    }

    fn all(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().chain(&self.retired)
    }

    fn find(&self, tag: Tag) -> Option<&Member> {
        self.all().find(|member| member.delivered(tag))
    }
}

#[async_trait(?Send)]
impl Consumer for QueueConsumer {
    async fn fetch(&mut self, max: usize) -> Result<Fetched, BrokerError> {
        let Self { again, members, release_at, .. } = self;
        let fetched = loop {
            let next = poll_fn(|context| gather(again, members, max, |member| member.poll(context)));
            let Some(deadline) = *release_at else { break next.await? };
            if let Ok(fetched) = timeout_at(deadline, next).await {
                break fetched?;
            }
            *release_at = None;
            members.iter().for_each(Member::release_acks);
        };
        self.wanted = self.wanted.saturating_sub(fetched.deliveries.len() as u64);
        Ok(fetched)
    }

    async fn ack(&mut self, tags: &[Tag]) -> Result<(), BrokerError> {
        for &tag in tags {
            if let Some(member) = self.find(tag) {
                member.acknowledge(tag);
            }
        }
        while self.wanted == 0
            && let Some(member) = self.members.pop_front()
        {
            self.retire(member).await?;
        }
        self.members.iter().for_each(Member::send_acks);
        let is_holding = self.members.iter().any(Member::is_holding);
        self.release_at = is_holding.then(|| self.release_at.unwrap_or_else(|| Instant::now() + LONGEST_HOLD));
        self.settle_retired().await
    }

    async fn nack(&mut self, deliveries: Vec<Delivery>) -> Result<(), BrokerError> {
        let (kept, failed): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|delivery| self.find(delivery.tag).is_some_and(Member::is_stream));
        self.again.extend(kept);
        for member in self.all() {
            member.reject(failed.iter().map(|delivery| delivery.tag).filter(|&tag| member.delivered(tag)));
        }
        self.settle_retired().await
    }

    async fn reselect(&mut self, selection: Selection) -> Result<Position, BrokerError> {
        let is_read = |queue: &&String| self.members.iter().any(|member| member.queue() == *queue);
        let added = selection.topics.iter().filter(|queue| !is_read(queue)).zip(self.joined..);
        let added = added.map(|(queue, number)| Member::join(&self.pool, queue, number, self.window, self.wanted));
        let added: Vec<Member> = join_all(added).await.into_iter().collect::<Result<_, _>>()?;
        self.joined += added.len() as u64;
        let (staying, leaving): (VecDeque<_>, _) =
            self.members.drain(..).partition(|member| selection.topics.iter().any(|queue| queue == member.queue()));
        self.members.extend(staying.into_iter().chain(added));
        for member in leaving {
            self.retire(member).await?;
        }
        Ok(Position::new())
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        self.all().for_each(Member::call_off_returns);
        // Cancelled first, so that the last acknowledgements invite nothing.
        let cancelled: Result<(), _> = join_all(self.members.iter().map(Member::cancel)).await.into_iter().collect();
        cancelled.and(close(self.members.into_iter().chain(self.retired)).await)
    }
}

async fn close(members: impl IntoIterator<Item = Member>) -> Result<(), BrokerError> {
    join_all(members.into_iter().map(Member::close)).await.into_iter().collect()
}
