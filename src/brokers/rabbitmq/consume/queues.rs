//! Queues that their consumers share.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use lapin::options::BasicNackOptions;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::super::binding;
use super::super::wire::Pool;
use super::acks::Acks;
use super::gather::gather;
use super::tap::{Flow, Tap};
use crate::brokers::{BrokerError, Consumer, Delivery, Fetched, Interest, Position, Selection, Tag};

/// How long an acknowledgement may be held back to keep RabbitMQ within [`Interest::limit`].
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// A subscriber that leaves returns its events just before the close. Sent at once, they would come
/// straight back and count twice towards a delivery limit.
const RETURN_DELAY: Duration = Duration::from_millis(50);
/// A tag has the channel's delivery tag in these low bits, and the member's number above.
const TAG_BITS: u32 = 40;
const REQUEUE: BasicNackOptions = BasicNackOptions { multiple: false, requeue: true };

/// Each queue has its own channel, since a refusal closes the channel and returns all that is open on it.
pub struct QueueConsumer {
    pool: Rc<Pool>,
    window: u64,
    /// How many more deliveries are wanted.
    wanted: u64,
    members: VecDeque<Member>,
    /// No longer read, but with open deliveries.
    retired: Vec<Member>,
    joined: u64,
    again: VecDeque<Delivery>,
    release_at: Option<Instant>,
}

struct Member {
    tap: Tap,
    number: u64,
    acks: Rc<RefCell<Acks>>,
    /// A stream that is read without `stream=true`. A nack on it would close the whole connection.
    is_stream: bool,
}

impl QueueConsumer {
    pub async fn open(pool: &Rc<Pool>, interest: Interest) -> Result<Self, BrokerError> {
        let mut consumer = Self {
            pool: Rc::clone(pool),
            window: interest.prefetch.unwrap_or(interest.max_open).min(u16::MAX.into()).into(),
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

    async fn join(&self, queue: &str, number: u64) -> Result<Member, BrokerError> {
        let window = self.window.min(self.wanted);
        let tap = Tap::open(Rc::new(self.pool.channel().await?), queue, Flow::Window(window as u16)).await?;
        Ok(Member { tap, number, acks: Rc::new(RefCell::new(Acks::new(self.wanted - window))), is_stream: false })
    }

    async fn retire(&mut self, mut member: Member) -> Result<(), BrokerError> {
        member.tap.cancel().await?;
        // Closing the channel returns what was fetched ahead, but that must wait for the open deliveries.
        if member.acks.borrow().has_open() {
            while let Some(unsent) = member.tap.next_now() {
                if binding::stream_offset(&unsent).is_none() {
                    member.tap.channel.basic_nack(unsent.delivery_tag, REQUEUE).now_or_never();
                }
            }
        }
        self.retired.push(member);
        self.settle_retired().await
    }

    async fn settle_retired(&mut self) -> Result<(), BrokerError> {
        self.retired.iter().for_each(Member::release_acks);
        let done: Vec<Member> = self.retired.extract_if(.., |member| !member.acks.borrow().has_open()).collect();
        try_join_all(done.iter().map(|member| member.tap.channel.close())).await.map(drop)
    }

    fn find(&self, tag: Tag) -> Option<(&Member, u64)> {
        let member = self.members.iter().chain(&self.retired).find(|member| member.number == tag.0 >> TAG_BITS)?;
        Some((member, tag.0 & ((1 << TAG_BITS) - 1)))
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
        for (member, tag) in tags.iter().filter_map(|&tag| self.find(tag)) {
            member.acks.borrow_mut().acknowledge(tag);
        }
        while self.wanted == 0
            && let Some(member) = self.members.pop_front()
        {
            self.retire(member).await?;
        }
        self.members.iter().for_each(Member::send_acks);
        let is_holding = self.members.iter().any(|member| member.acks.borrow().is_holding());
        self.release_at = is_holding.then(|| self.release_at.unwrap_or_else(|| Instant::now() + LONGEST_HOLD));
        self.settle_retired().await
    }

    async fn nack(&mut self, deliveries: Vec<Delivery>) -> Result<(), BrokerError> {
        let mut returns = Vec::new();
        for delivery in deliveries {
            match self.find(delivery.tag) {
                Some((member, _)) if member.is_stream => self.again.push_back(delivery),
                Some((member, tag)) if member.acks.borrow_mut().decide(tag) => {
                    returns.push((Rc::downgrade(&member.tap.channel), Rc::clone(&member.acks), tag));
                }
                _ => {}
            }
        }
        spawn_local(async move {
            sleep(RETURN_DELAY).await;
            for (channel, acks, tag) in returns {
                channel.upgrade().and_then(|channel| channel.basic_nack(tag, REQUEUE).now_or_never());
                acks.borrow_mut().returned(tag);
            }
        });
        self.settle_retired().await
    }

    async fn reselect(&mut self, selection: Selection) -> Result<Position, BrokerError> {
        let is_read = |queue: &&String| self.members.iter().any(|member| *member.tap.queue == **queue);
        let added = selection.topics.iter().filter(|queue| !is_read(queue)).zip(self.joined..);
        let added = join_all(added.map(|(queue, number)| self.join(queue, number))).await;
        let added: Vec<Member> = added.into_iter().collect::<Result<_, _>>()?;
        self.joined += added.len() as u64;
        let (staying, leaving): (VecDeque<_>, _) = self
            .members
            .drain(..)
            .partition(|member| selection.topics.iter().any(|queue| **queue == *member.tap.queue));
        self.members.extend(staying.into_iter().chain(added));
        for member in leaving {
            self.retire(member).await?;
        }
        Ok(Position::new())
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        // Cancelled first, so that the last acknowledgements invite nothing.
        let cancelled = join_all(self.members.iter().map(|member| member.tap.cancel())).await;
        let members = self.members.iter().chain(&self.retired).inspect(|member| member.release_acks());
        let closed = join_all(members.map(|member| member.tap.channel.close())).await;
        cancelled.into_iter().chain(closed).collect()
    }
}

impl Member {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Delivery, BrokerError>> {
        let delivery = ready!(self.tap.poll(context))?;
        let (tag, offset) = (delivery.delivery_tag, binding::stream_offset(&delivery));
        self.is_stream = offset.is_some();
        self.acks.borrow_mut().delivered(tag);
        let message = binding::read(&self.tap.queue, delivery, offset);
        Poll::Ready(Ok(Delivery { message, tag: Tag(self.number << TAG_BITS | tag), mark: None }))
    }

    fn send_acks(&self) {
        for ack in self.acks.borrow_mut().due() {
            self.tap.ack(ack.tag, ack.and_earlier);
        }
    }

    fn release_acks(&self) {
        self.acks.borrow_mut().release();
        self.send_acks();
    }
}
