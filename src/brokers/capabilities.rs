//! What a broker can do, as data: the 400s, the conformance suite and the manual all follow it.

use super::OptionSpec;

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The broker kind, as in error messages and in the `source` of foreign messages.
    pub name: &'static str,
    /// The broker's own word for `topic`, taken as the same option.
    pub topic_alias: Option<&'static str>,
    /// The characters that make a subscribed name stand for many topics.
    pub wildcards: &'static str,
    /// Messages have headers, so events can lie on the broker in binary mode.
    pub headers: bool,
    /// Messages have keys.
    pub keys: bool,
    /// A message without a payload differs from one with an empty payload.
    pub null_payload: bool,
    pub groups: bool,
    pub acks: Acks,
    pub replay: &'static [Replay],
    /// Subscriptions without a group can have position tokens.
    pub positions: bool,
    pub patterns: bool,
    pub partitions: bool,
    pub transactions: bool,
    pub lag: bool,
    /// This broker's own options when publishing.
    pub publish_options: &'static [OptionSpec],
    /// This broker's own options when consuming.
    pub consume_options: &'static [OptionSpec],
}

/// Where `at-least-once` and client acknowledgements can be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Never,
    /// In a group, or on a queue that the `queue` option names.
    InGroup,
    Always,
}

/// A way to start a subscription in the past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// `from=earliest`
    Earliest,
    /// `from_timestamp`
    Timestamp,
    /// `offset_from`
    Offset,
    /// `partition` and `offset_to`
    OffsetRange,
    /// `from_id`
    EntryId,
}
