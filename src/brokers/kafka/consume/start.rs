//! Where reading begins on a partition, and how far it has come.

use crate::brokers::kafka::layout::Bounds;
use crate::brokers::{BrokerError, Cursor, Lane, Start};

/// Always a real offset: to be assigned "the end" is to miss what arrives before it is looked up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Point {
    /// The next offset to read.
    pub next: i64,
    /// A start that lay beyond the end. What comes before it is read and passed over.
    pub awaited: Option<Awaited>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Offset(i64),
    Time(i64),
}

impl Point {
    pub fn at(next: i64) -> Self {
        Self { next, awaited: None }
    }

    pub fn resolve(start: &Start, lane: &Lane, bounds: Bounds, now_ms: i64) -> Result<Self, BrokerError> {
        let point = match start {
            Start::Latest => Self::at(bounds.end),
            Start::Earliest | Start::EntryId(_) => Self::at(bounds.first),
            // A time never expires, though on a busy partition it may lie past the end that was found before it.
            &Start::Timestamp(time) => {
                let awaited = (bounds.at_time.is_none() && time > now_ms).then_some(Awaited::Time(time));
                return Ok(Self { next: bounds.at_time.unwrap_or(bounds.end).max(bounds.first), awaited });
            }
            &Start::Offset(offset) => {
                let offset = signed(offset);
                Self { next: offset.min(bounds.end), awaited: (offset > bounds.end).then_some(Awaited::Offset(offset)) }
            }
            Start::After(position) => position.get(lane).map_or(Self::at(bounds.first), Self::from_cursor),
        };
        if (bounds.first..=bounds.end).contains(&point.next) { Ok(point) } else { Err(expired(lane, point.next)) }
    }

    /// Moves past a message, and says whether it is to be delivered.
    pub fn read(&mut self, offset: i64, time_ms: impl FnOnce() -> Option<i64>) -> bool {
        if offset < self.next {
            return false;
        }
        self.next = offset + 1;
        self.awaited.take_if(|awaited| match *awaited {
            Awaited::Offset(first) => offset >= first,
            Awaited::Time(first) => time_ms().is_none_or(|time| time >= first),
        });
        self.awaited.is_none()
    }

    pub fn cursor(self) -> Cursor {
        let (offset, time) = match self.awaited {
            None => (0, 0),
            Some(Awaited::Offset(offset)) => (offset, 0),
            Some(Awaited::Time(time)) => (0, time),
        };
        Cursor([self.next, offset, time].map(i64::unsigned_abs))
    }

    pub fn from_cursor(cursor: &Cursor) -> Self {
        let [next, offset, time] = cursor.0.map(signed);
        let awaited = (offset > 0).then_some(Awaited::Offset(offset)).or((time > 0).then_some(Awaited::Time(time)));
        Self { next, awaited }
    }
}

pub fn expired(Lane { topic, partition }: &Lane, offset: i64) -> BrokerError {
    BrokerError::PositionExpired(format!(
        "partition {partition} of topic `{topic}` does not hold offset {offset}: those events have been deleted"
    ))
}

fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEPT: Bounds = Bounds { first: 5, end: 9, at_time: None };

    fn lane() -> Lane {
        Lane { topic: "orders".into(), partition: 0 }
    }

    fn resolve(start: Start) -> Result<Point, BrokerError> {
        Point::resolve(&start, &lane(), KEPT, 1000)
    }

    fn after(cursor: Cursor) -> Start {
        Start::After([(lane(), cursor)].into())
    }

    #[test]
    fn a_start_outside_what_is_kept_has_expired() {
        for start in
            [Start::Offset(4), after(Cursor([4, 0, 0])), after(Cursor([10, 0, 0])), after(Cursor([u64::MAX; 3]))]
        {
            assert!(matches!(resolve(start.clone()), Err(BrokerError::PositionExpired(_))), "{start:?}");
        }
        assert_eq!(resolve(after(Cursor([9, 0, 0]))), Ok(Point::at(9)));
        assert_eq!(resolve(Start::After([].into())), Ok(Point::at(5)));
    }

    #[test]
    fn a_time_that_was_reached_after_the_end_was_found_has_not_expired() {
        let bounds = Bounds { at_time: Some(11), ..KEPT };
        assert_eq!(Point::resolve(&Start::Timestamp(900), &lane(), bounds, 1000), Ok(Point::at(11)));
    }

    #[test]
    fn a_start_beyond_the_end_is_awaited_also_after_a_resume() {
        for start in [Start::Offset(11), Start::Timestamp(1100)] {
            let mut point = resolve(start).unwrap();
            assert!(!point.read(9, || Some(900)));
            let mut resumed = Point::resolve(&after(point.cursor()), &lane(), Bounds { end: 13, ..KEPT }, 0).unwrap();
            let delivered = [(10, 1000), (11, 1100), (12, 1)].map(|(offset, time)| resumed.read(offset, || Some(time)));
            assert_eq!(delivered, [false, true, true]);
            assert!(resumed.cursor() > point.cursor());
        }
    }
}
