//! One shared queue of a subscription, on a channel of its own: a refusal closes the channel and returns all
//! that is open on it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use lapin::options::{BasicNackOptions, BasicRejectOptions};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::super::binding;
use super::super::wire::Pool;
use super::acks::Acks;
use super::tap::{Flow, Tap};
use crate::brokers::{BrokerError, Delivery, Tag};

/// A tag has the channel's delivery tag in these low bits, and the member's number above.
const TAG_BITS: u32 = 40;
/// A subscriber that leaves returns its events just before the close. Sent at once, they would come
/// straight back and count twice towards a delivery limit.
const RETURN_DELAY: Duration = Duration::from_millis(50);
/// From RabbitMQ 4.3 only a reject counts towards a delivery limit. Earlier versions count both.
const COUNTED: BasicRejectOptions = BasicRejectOptions { requeue: true };
const UNCOUNTED: BasicNackOptions = BasicNackOptions { multiple: false, requeue: true };
/// While a quorum queue has 32 of a channel's commands to commit, the channel sets later ones aside, and forgets
/// them if it closes. Only a cancel waits for them, so more frames than this after the cancel are given time.
const SAFE_FRAMES: usize = 24;
const COMMIT_TIME: Duration = Duration::from_millis(500);

pub struct Member {
    tap: Tap,
    number: u64,
    acks: Rc<RefCell<Acks>>,
    frames_since_cancel: Rc<Cell<usize>>,
    /// The returns that wait out their delay.
    returning: RefCell<JoinSet<()>>,
    /// A stream that is read without `stream=true`. On RabbitMQ 3 a return to it closes the whole connection.
    is_stream: bool,
}

impl Member {
    /// Asks for `wanted` deliveries in all, and at most `window` at a time.
    pub async fn join(pool: &Pool, queue: &str, number: u64, window: u16, wanted: u64) -> Result<Self, BrokerError> {
        let window = window.min(wanted.try_into().unwrap_or(u16::MAX));
        let tap = Tap::open(Rc::new(pool.channel(queue).await?), queue, Flow::Window(window)).await?;
        let acks = Rc::new(RefCell::new(Acks::new(wanted - u64::from(window))));
        Ok(Self {
            tap,
            number,
            acks,
            frames_since_cancel: Rc::default(),
            returning: RefCell::default(),
            is_stream: false,
        })
    }

    pub fn queue(&self) -> &str {
        &self.tap.queue
    }

    pub fn delivered(&self, tag: Tag) -> bool {
        tag.0 >> TAG_BITS == self.number
    }

    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    pub fn is_holding(&self) -> bool {
        self.acks.borrow().is_holding()
    }

    pub fn has_open(&self) -> bool {
        self.acks.borrow().has_open()
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Delivery, BrokerError>> {
        let delivery = ready!(self.tap.poll(context))?;
        let (tag, offset) = (delivery.delivery_tag, binding::stream_offset(&delivery));
        self.is_stream = offset.is_some();
        self.acks.borrow_mut().delivered(tag);
        let message = binding::read(&self.tap.queue, delivery, offset);
        Poll::Ready(Ok(Delivery { message, tag: Tag(self.number << TAG_BITS | tag), mark: None }))
    }

    /// Notes the acknowledgement, which leaves with the next call that sends or releases them.
    pub fn acknowledge(&self, tag: Tag) {
        self.acks.borrow_mut().acknowledge(delivery_tag(tag));
    }

    /// Those that invite no more deliveries than are wanted.
    pub fn send_acks(&self) {
        let due = self.acks.borrow_mut().due();
        self.note_frames(due.len());
        due.into_iter().for_each(|ack| self.tap.ack(ack.tag, ack.and_earlier));
    }

    pub fn release_acks(&self) {
        self.acks.borrow_mut().release();
        self.send_acks();
    }

    /// Returns these as failed attempts.
    pub fn reject(&self, tags: impl Iterator<Item = Tag>) {
        let tags = Vec::from_iter(tags.map(delivery_tag).filter(|&tag| self.acks.borrow_mut().decide(tag)));
        let (channel, acks) = (Rc::clone(&self.tap.channel), Rc::clone(&self.acks));
        let (frames, mut returning) = (Rc::clone(&self.frames_since_cancel), self.returning.borrow_mut());
        while returning.try_join_next().is_some() {}
        returning.spawn_local(async move {
            sleep(RETURN_DELAY).await;
            frames.update(|frames| frames + tags.len());
            for tag in tags {
                channel.basic_reject(tag, COUNTED).now_or_never();
                acks.borrow_mut().returned(tag);
            }
        });
    }

    /// Leaves the returns that still wait to [`Self::close`].
    pub fn call_off_returns(&self) {
        self.returning.borrow_mut().abort_all();
    }

    /// Stops the flow, and returns once the queue has stored what was sent.
    pub async fn cancel(&self) -> Result<(), BrokerError> {
        self.frames_since_cancel.set(0);
        self.tap.cancel().await
    }

    /// After [`Self::cancel`]: returns what was fetched ahead, and keeps the open deliveries.
    pub fn return_unsent(&mut self) {
        while let Some(unsent) = self.tap.next_now() {
            if binding::stream_offset(&unsent).is_none() {
                self.tap.channel.basic_nack(unsent.delivery_tag, UNCOUNTED).now_or_never();
                self.note_frames(1);
            }
        }
    }

    /// After [`Self::cancel`]: sends the acknowledgements, and leaves the rest to the close. Only that
    /// keeps their order, since a quorum queue without a delivery limit puts what is returned last.
    pub async fn close(self) -> Result<(), BrokerError> {
        self.release_acks();
        if self.frames_since_cancel.get() > SAFE_FRAMES {
            sleep(COMMIT_TIME).await;
        }
        self.tap.channel.close().await
    }

    fn note_frames(&self, count: usize) {
        self.frames_since_cancel.update(|frames| frames + count);
    }
}

fn delivery_tag(tag: Tag) -> u64 {
    tag.0 & ((1 << TAG_BITS) - 1)
}
