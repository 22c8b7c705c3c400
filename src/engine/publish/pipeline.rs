//! Many batches in flight, answered in the order of the input.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::ledger::{Gathering, Ledger};
use super::results::ResultWriter;
use super::{Ingested, Tally};
use crate::brokers::{Batch, Destination};
use crate::engine::budget::{self, Charge};
use crate::engine::{Link, PendingOutcomes};

/// Enough for 400,000 events a second to a broker that answers in 20 ms.
const MAX_UNANSWERED_INPUTS: usize = 8192;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;

/// The events of one upload or socket. Those not yet handed over when it is dropped are not sent.
pub struct Pipeline {
    link: Rc<Link>,
    errors_only: bool,
    gathering: Option<Gathering>,
    /// The size of the last batch, as a guess at the next.
    expected: usize,
    /// A batch moves through these three in turn. The link charges for those that it has taken.
    waiting: VecDeque<(Batch, Charge)>,
    handing_over: Option<LocalBoxFuture<'static, PendingOutcomes>>,
    sent: VecDeque<PendingOutcomes>,
    unanswered: VecDeque<Unanswered>,
    inputs: usize,
    bytes: usize,
    latency: Option<Duration>,
}

struct Unanswered {
    ledger: Ledger,
    /// When its batch was closed, if it has one.
    since: Option<Instant>,
}

impl Pipeline {
    pub fn new(link: Rc<Link>, errors_only: bool) -> Self {
        Self {
            link,
            errors_only,
            gathering: None,
            expected: 1,
            waiting: VecDeque::new(),
            handing_over: None,
            sent: VecDeque::new(),
            unanswered: VecDeque::new(),
            inputs: 0,
            bytes: 0,
            latency: None,
        }
    }

    #[inline]
    pub fn push(&mut self, destination: &Arc<Destination>, input: Ingested) {
        if self.gathering.as_ref().is_some_and(|gathering| !gathering.takes(destination)) {
            self.close_batch();
        }
        self.bytes += self.gathering.get_or_insert_with(|| Gathering::new(destination, self.expected)).push(input);
        self.inputs += 1;
    }

    /// Take no more input until [`Self::results`] has made room.
    pub fn is_full(&self) -> bool {
        // While the link or the budget has no room, a thousand uploads must not each fill a pipeline.
        self.inputs >= MAX_UNANSWERED_INPUTS
            || self.bytes >= MAX_UNANSWERED_BYTES
            || self.handing_over.is_some()
            || (self.inputs > 0 && budget::is_spent())
    }

    pub fn is_idle(&self) -> bool {
        self.inputs == 0
    }

    /// Hands over what was pushed, and appends the result lines that are next in order. It is
    /// cancel-safe, and pending for ever when idle.
    ///
    /// Poll it after the source of input, so that batches fill while there is more to read, and
    /// keep polling it: other callers of the link may be queued behind a batch of this one.
    pub async fn results(&mut self, out: &mut Vec<u8>) -> Tally {
        poll_fn(|context| {
            self.close_batch();
            self.hand_over(context);
            let mut results = ResultWriter::new(out, self.errors_only);
            self.answer(context, &mut results);
            if results.tally.total() > 0 { Poll::Ready(results.tally) } else { Poll::Pending }
        })
        .await
    }

    /// The longest that a batch has waited for its answer since the last call.
    pub fn take_latency(&mut self) -> Option<Duration> {
        self.latency.take()
    }

    fn close_batch(&mut self) {
        let Some((batch, ledger)) = self.gathering.take().map(Gathering::close) else { return };
        self.expected = ledger.inputs();
        let bytes = ledger.bytes();
        self.unanswered.push_back(Unanswered { ledger, since: batch.is_some().then(Instant::now) });
        self.waiting.extend(batch.map(|batch| (batch, Charge::new(bytes))));
    }

    #[expect(clippy::async_yields_async, reason = "the outcomes are awaited later, in order")]
    fn hand_over(&mut self, context: &mut Context<'_>) {
        loop {
            if let Some(handing_over) = &mut self.handing_over {
                let Poll::Ready(pending) = handing_over.poll_unpin(context) else { return };
                self.sent.push_back(pending);
            }
            self.handing_over = self.waiting.pop_front().map(|(batch, _charge)| {
                let link = Rc::clone(&self.link);
                async move { link.publish(batch).await }.boxed_local()
            });
            if self.handing_over.is_none() {
                return;
            }
        }
    }

    fn answer(&mut self, context: &mut Context<'_>, results: &mut ResultWriter<'_>) {
        while let Some(Unanswered { ledger, since }) = self.unanswered.front() {
            let mut outcomes = Vec::new();
            if let Some(since) = since {
                let Some(Poll::Ready(answer)) = self.sent.front_mut().map(|pending| pending.poll_unpin(context)) else {
                    return;
                };
                outcomes = answer;
                self.sent.pop_front();
                self.latency = self.latency.max(Some(since.elapsed()));
            }
            ledger.answer(&mut outcomes.iter(), results);
            self.inputs -= ledger.inputs();
            self.bytes -= ledger.bytes();
            self.unanswered.pop_front();
        }
    }
}
