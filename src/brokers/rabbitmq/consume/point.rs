//! A point in a stream, and how it lies in a position token.
//!
//! A stream that is deleted and made anew counts from 0 again, and AMQP 0-9-1 shows nothing that tells the two
//! apart. So a point also holds a checksum of a message beside it, which resuming reads and compares.

use flate2::Crc;
use lapin::message::Delivery as Native;

use crate::brokers::Cursor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// The offset to read next.
    pub offset: u64,
    /// None in a stream that was empty, past a stream's end, and in the tokens of 0.1.0.
    pub anchor: Option<Anchor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// The checksum of the message right before the offset.
    Previous(u32),
    /// The checksum of the first message at or after the offset.
    Next(u32),
}

impl Point {
    /// Any numbers are some point.
    pub fn of(Cursor([offset, previous, next]): Cursor) -> Self {
        let anchor = match (previous, next) {
            (1.., _) if offset > 0 => Some(Anchor::Previous((previous - 1) as u32)),
            (_, 2..) => Some(Anchor::Next((next - 2) as u32)),
            _ => None,
        };
        Self { offset, anchor }
    }

    /// Never `[offset, 0, 0]`, so that a feed leaves the tokens of 0.1.0 to the broker.
    pub fn cursor(self) -> Cursor {
        Cursor(match self.anchor {
            Some(Anchor::Previous(checksum)) => [self.offset, u64::from(checksum) + 1, 0],
            Some(Anchor::Next(checksum)) => [self.offset, 0, u64::from(checksum) + 2],
            None => [self.offset, 0, 1],
        })
    }
}

/// Where a reader began whose offset only its first message will show. It resumes at 0, which may repeat events
/// but skips none. The time keeps a feed that began there from serving any tokens but its own.
pub fn unknown_cursor() -> Cursor {
    Cursor([0, chrono::Utc::now().timestamp_micros().unsigned_abs(), 0])
}

/// Clients keep these in their tokens, so it must never change. It covers only what every RabbitMQ version
/// delivers in the same form.
pub fn checksum(delivery: &Native) -> u32 {
    let properties = &delivery.properties;
    let headers = properties.headers().as_ref().map(|headers| headers.inner());
    let event_ids = ["cloudEvents:id", "cloudEvents_id", "ce-id"]
        .map(|name| Some(headers?.get(name)?.as_long_string()?.as_bytes()));
    let message_id = properties.message_id().as_ref().map(|id| id.as_str().as_bytes());
    let mut crc = Crc::new();
    event_ids.into_iter().chain([message_id]).flatten().for_each(|id| crc.update(id));
    crc.update(&properties.timestamp().unwrap_or(0).to_be_bytes());
    crc.update(&delivery.data);
    crc.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_gives_back_its_point() {
        let anchors = [0, u32::MAX].into_iter().flat_map(|sum| [Some(Anchor::Previous(sum)), Some(Anchor::Next(sum))]);
        for point in anchors.chain([None]).map(|anchor| Point { offset: 7, anchor }) {
            assert_eq!(Point::of(point.cursor()), point);
        }
        assert_eq!(Point::of(Cursor([7, 0, 0])), Point { offset: 7, anchor: None });
        assert_eq!(Point::of(unknown_cursor()), Point { offset: 0, anchor: None });
    }
}
