//! Which offsets a stream holds.
//!
//! AMQP 0-9-1 has no way to ask, and RabbitMQ moves an offset that is out of range to the nearest one
//! without a word. So short-lived consumers read the stream's two ends.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use lapin::message::Delivery as Native;
use lapin::options::BasicQosOptions;
use lapin::types::AMQPValue;
use tokio::time::timeout;

use super::super::binding;
use super::super::wire::{PATIENCE, Pool, ask};
use super::queue_reader::{Prefetch, QueueReader};
use crate::brokers::BrokerError;

/// Only silence shows that a stream is empty. It is believed sooner where nothing speaks against it.
const SHORT_SILENCE: Duration = Duration::from_millis(200);
pub const LONG_SILENCE: Duration = Duration::from_secs(3);
/// RabbitMQ counts its streams every five seconds.
pub const COUNT_AGE: Duration = Duration::from_millis(5500);

#[derive(Default)]
pub struct StreamExtent {
    pub first: u64,
    /// The offset after the last message.
    pub end: u64,
    /// The first offset written in or after the second asked for, or else `end`.
    pub at_time: u64,
    /// How many offsets the stream's leader held up to [`COUNT_AGE`] ago. It is 0 too if the leader cannot be asked.
    counted: u64,
}

impl StreamExtent {
    pub async fn of(pool: &Pool, stream: &str, seconds: Option<u64>, expects_any: bool) -> Result<Self, BrokerError> {
        let channel = Rc::new(pool.channel(stream).await?);
        let counted = channel.backlog(stream).await?;
        let read = |window, start| QueueReader::open(Rc::clone(&channel), stream, Prefetch::Stream(window, start));
        let mut timed = match seconds {
            Some(seconds) => Some(read(1, AMQPValue::Timestamp(seconds)).await?),
            None => None,
        };
        let mut oldest = read(1, AMQPValue::LongString("first".into())).await?;
        let silence = if expects_any || counted > 0 { LONG_SILENCE } else { SHORT_SILENCE };
        // A round trip: what the channel was busy with has arrived when it returns.
        let catch_up = || ask(channel.basic_qos(1, BasicQosOptions::default()));

        let first = match timeout(silence, poll_fn(|context| oldest.poll(context))).await {
            Ok(delivery) => Some(delivery?),
            Err(_) => catch_up().await.map(|()| oldest.next_now())?,
        };
        let Some(first) = first.map(|delivery| offset(stream, &delivery)).transpose()? else {
            close(oldest, timed).await?;
            return Ok(Self { counted, ..Self::default() });
        };

        // "last" is the last chunk, which the channel sends in one go.
        let mut newest = read(u16::MAX, AMQPValue::LongString("last".into())).await?;
        let silent = |_| BrokerError::Unavailable(format!("RabbitMQ did not show the end of the stream `{stream}`"));
        let last = timeout(PATIENCE, poll_fn(|context| newest.poll(context))).await.map_err(silent)??;
        catch_up().await?;
        let end = offset(stream, &std::iter::from_fn(|| newest.next_now()).last().unwrap_or(last))? + 1;
        let at_time =
            timed.as_mut().and_then(QueueReader::next_now).map_or(Ok(end), |delivery| offset(stream, &delivery))?;
        close(newest, timed.into_iter().chain([oldest])).await?;
        Ok(Self { first, end, at_time, counted })
    }

    /// Whether this node's replica and the leader agree that the stream has not reached the offset.
    pub fn ends_before(&self, offset: u64) -> bool {
        (self.counted == 0) == (self.end == 0) && self.end.max(self.first + self.counted) <= offset
    }

    /// Fails if retention has passed the offset.
    pub fn require(&self, stream: &str, offset: u64) -> Result<(), BrokerError> {
        let first = self.first;
        if offset < first {
            let cause = format!("the stream `{stream}` no longer has offset {offset}: its oldest is {first}");
            return Err(BrokerError::PositionExpired(cause));
        }
        Ok(())
    }
}

pub fn offset(stream: &str, delivery: &Native) -> Result<u64, BrokerError> {
    let refusal = || BrokerError::Refused(format!("the queue `{stream}` is no stream: read it without `stream=true`"));
    binding::stream_offset(delivery).ok_or_else(refusal)
}

/// The readers share a channel.
async fn close(last: QueueReader, others: impl IntoIterator<Item = QueueReader>) -> Result<(), BrokerError> {
    for queue_reader in others {
        queue_reader.cancel().await?;
    }
    last.close().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_leader_can_confirm_where_a_stream_ends() {
        let ends_before_20 = |(first, end, counted)| StreamExtent { first, end, at_time: end, counted }.ends_before(20);
        assert_eq!([(0, 0, 0), (0, 20, 20), (10, 15, 5)].map(ends_before_20), [true; 3]);
        let (behind, silent, leaderless, grown) = ((10, 15, 11), (0, 0, 3), (0, 15, 0), (0, 21, 15));
        assert_eq!([behind, silent, leaderless, grown].map(ends_before_20), [false; 4]);
    }
}
