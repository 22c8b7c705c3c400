//! The bounds that publishing and consuming keep to.

use std::time::Duration;

/// Each is a key of the config file's `[limits]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_event_bytes: usize,
    pub max_nesting: usize,
    /// What may wait for one stalled consumer, and what a feed keeps for resumes.
    pub consumer_buffer_bytes: usize,
    pub max_unread_results: u64,
    /// A transaction is held in memory until its commit.
    pub max_transaction_bytes: usize,
    /// A batch or an envelope is held in memory and checked whole before any of it is published.
    pub max_batch_bytes: usize,
    /// How many catch-up feeds may read the same topics.
    pub max_catch_up_readers: usize,
    /// How long a WebSocket's peer may send nothing, not even a pong.
    pub silent_peer_timeout: Duration,
    /// Whether subscribers share feeds; a key of each connection, not of `[limits]`.
    pub share_feeds: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_event_bytes: 8 << 20,
            max_nesting: 1024,
            consumer_buffer_bytes: 16 << 20,
            max_unread_results: 2_000_000,
            max_transaction_bytes: 64 << 20,
            max_batch_bytes: 64 << 20,
            max_catch_up_readers: 8,
            silent_peer_timeout: Duration::from_secs(90),
            share_feeds: true,
        }
    }
}
