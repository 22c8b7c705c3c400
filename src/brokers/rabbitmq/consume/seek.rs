//! Puts a consumer at its start in a stream, or finds that the start is gone.

use std::future::poll_fn;
use std::rc::Rc;

use lapin::message::Delivery as Native;
use lapin::types::AMQPValue;
use tokio::time::{Instant, sleep_until, timeout};

use super::super::wire::{PATIENCE, Pool};
use super::extent::{self, COUNT_AGE, LONG_SILENCE, StreamExtent};
use super::point::{self, Anchor, Point};
use super::queue_reader::{Prefetch, QueueReader};
use crate::brokers::{BrokerError, Cursor, Start};

pub struct Seek {
    pub queue_reader: QueueReader,
    pub cursor: Cursor,
    /// The offset to deliver first. `None` leaves it to RabbitMQ.
    pub offset: Option<u64>,
    /// Taken from the reader already. It may lie before `offset`.
    pub first: Option<Native>,
}

impl Seek {
    /// `resumed` is the stream's cursor in a token.
    pub async fn to(
        pool: &Pool,
        stream: &str,
        start: &Start,
        resumed: Option<Cursor>,
        window: u16,
    ) -> Result<Self, BrokerError> {
        let (resumed, began) = (resumed.map(Point::of), Instant::now());
        let seconds = match start {
            Start::Timestamp(millis) => Some(u64::try_from(millis / 1000).unwrap_or(0)),
            _ => None,
        };
        let expected = resumed.and_then(|point| point.anchor);
        let extent = StreamExtent::of(
            pool,
            stream,
            seconds,
            expected.is_none() && resumed.is_some_and(|point| point.offset > 0),
        )
        .await?;
        let open = async |from| {
            QueueReader::open(Rc::new(pool.channel(stream).await?), stream, Prefetch::Stream(window, from)).await
        };

        let offset = match (resumed, start) {
            (Some(point), _) => point.offset,
            // The stream may only have been slow to answer.
            (None, Start::Latest | Start::Timestamp(_)) if extent.end == 0 => {
                let from = seconds.map_or_else(|| AMQPValue::LongString("next".into()), AMQPValue::Timestamp);
                return Ok(Self {
                    queue_reader: open(from).await?,
                    cursor: point::unknown_cursor(),
                    offset: None,
                    first: None,
                });
            }
            (None, Start::Latest) => extent.end,
            (None, Start::Timestamp(_)) => extent.at_time.max(extent.first),
            (None, Start::Offset(offset)) => *offset,
            (None, Start::Earliest | Start::EntryId(_) | Start::After(_)) => extent.first,
        };
        extent.require(stream, offset)?;
        let from = match expected {
            Some(Anchor::Previous(_)) => offset - 1,
            None if offset > extent.end && resumed.is_some() => {
                return Err(past_the_end(pool, stream, offset - 1, began).await);
            }
            None if offset > extent.first && offset <= extent.end => offset - 1,
            Some(Anchor::Next(_)) | None => offset,
        };
        extent.require(stream, from)?;

        let mut queue_reader = open(AMQPValue::LongLongInt(from.try_into().unwrap_or(i64::MAX))).await?;
        let is_stored = from < extent.end;
        if !is_stored && expected.is_none() {
            return Ok(Self {
                queue_reader,
                cursor: Point { offset, anchor: None }.cursor(),
                offset: Some(offset),
                first: None,
            });
        }
        // The extent is that of this node's replica, which may be behind the one that gave the token.
        let first = timeout(if is_stored { PATIENCE } else { LONG_SILENCE }, first_from(&mut queue_reader, from)).await;
        let fault = match first {
            Ok(first) => {
                let (first, at) = first?;
                let checksum = point::checksum(&first);
                let anchor = if at < offset { Anchor::Previous(checksum) } else { Anchor::Next(checksum) };
                if expected.is_none_or(|expected| expected == anchor) {
                    let cursor = Point { offset, anchor: Some(anchor) }.cursor();
                    return Ok(Self { queue_reader, cursor, offset: Some(offset), first: Some(first) });
                }
                made_anew(stream, offset)
            }
            Err(_) if is_stored => BrokerError::Unavailable(format!("RabbitMQ does not deliver the stream `{stream}`")),
            Err(_) => past_the_end(pool, stream, from, began).await,
        };
        let _ = queue_reader.close().await;
        Err(fault)
    }
}

/// With its offset.
async fn first_from(queue_reader: &mut QueueReader, from: u64) -> Result<(Native, u64), BrokerError> {
    loop {
        let delivery = poll_fn(|context| queue_reader.poll(context)).await?;
        let offset = extent::offset(&queue_reader.queue, &delivery)?;
        if offset >= from {
            return Ok((delivery, offset));
        }
        queue_reader.ack(delivery.delivery_tag, true);
    }
}

/// Why this node does not show an offset that a token has named at `began`. Its replica may only be behind, or slow.
async fn past_the_end(pool: &Pool, stream: &str, offset: u64, began: Instant) -> BrokerError {
    // A busy server counts late.
    for counts in 1..=2 {
        sleep_until(began + counts * COUNT_AGE).await;
        match StreamExtent::of(pool, stream, None, false).await {
            Ok(extent) if extent.ends_before(offset) => return made_anew(stream, offset),
            Ok(_) => {}
            Err(error) => return error,
        }
    }
    BrokerError::Unavailable(format!(
        "this node of RabbitMQ does not show offset {offset} of the stream `{stream}` yet"
    ))
}

fn made_anew(stream: &str, offset: u64) -> BrokerError {
    BrokerError::PositionExpired(format!(
        "the stream `{stream}` no longer has what it had at offset {offset}: it was deleted and made anew"
    ))
}
