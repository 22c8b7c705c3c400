//! Which RabbitMQ is at the other end, where that changes what is safe to ask of it.

use lapin::protocol::connection::parse_start;

/// A server that does not say counts as the oldest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl Version {
    /// `fields` are those of a `connection.start`.
    pub fn of_greeting(fields: &[u8]) -> Option<Self> {
        let (_, start) = parse_start(fields).ok()?;
        let text = start.server_properties.inner().get("version")?.as_long_string()?.to_string();
        let mut numbers = text.split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// A quorum queue has a delivery limit unless it is given -1. Before, -1 was a limit that nothing meets.
    pub fn limits_deliveries(self) -> bool {
        self >= Self(4, 0)
    }

    /// A `basic.nack` does not count towards a delivery limit. A `basic.reject` and a channel's end always do.
    pub fn has_uncounted_returns(self) -> bool {
        self >= Self(4, 3)
    }
}
