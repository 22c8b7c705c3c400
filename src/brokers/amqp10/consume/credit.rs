//! How many messages the broker may send on one link. It counts messages only, so bytes are kept
//! in bounds by asking for fewer when they are large.

use crate::brokers::Interest;

/// A link that knows nothing yet of its messages' size asks for this many.
const FIRST_REQUEST: u32 = 16;
const DEFAULT_PREFETCH: u32 = 1000;
/// fe2o3-amqp holds 65,535 frames for a link, and then stops reading the connection.
const MAX_PREFETCH: u32 = 30_000;

/// How much may be on its way to one link, or waiting in it.
#[derive(Clone, Copy)]
pub struct Window {
    messages: u32,
    bytes: usize,
}

#[derive(Default)]
pub struct Credit {
    /// Granted, and not yet taken from the link.
    open: u32,
    arrived: u32,
    /// The size of the largest recent message.
    message_bytes: usize,
}

impl Window {
    /// Each link's share, once `fetched` deliveries have been fetched.
    pub fn of(interest: &Interest, fetched: u64, links: usize) -> Self {
        let links = links.max(1);
        let prefetch = interest.prefetch.unwrap_or(interest.max_open.min(DEFAULT_PREFETCH)).min(MAX_PREFETCH);
        let share = u64::from(prefetch).div_ceil(links as u64);
        let messages = interest.limit.map_or(share, |limit| share.min(limit.saturating_sub(fetched)));
        Self { messages: messages as u32, bytes: interest.buffer_bytes / links }
    }
}

impl Credit {
    /// The credit to set now, if at least half the window is free. It is never less than what is
    /// open, since fe2o3-amqp takes a message that was already on its way for a fault.
    pub fn due(&self, window: Window) -> Option<u32> {
        let fitting = u32::try_from(window.bytes / self.message_bytes.max(1)).unwrap_or(u32::MAX);
        let wanted = window.messages.min(fitting).min(self.arrived.saturating_add(FIRST_REQUEST)).max(1);
        (self.open <= wanted / 2).then_some(wanted)
    }

    pub fn note_set(&mut self, credit: u32) {
        self.open = credit;
    }

    pub fn note_taken(&mut self, bytes: usize) {
        self.open = self.open.saturating_sub(1);
        self.arrived = self.arrived.saturating_add(1);
        self.message_bytes = bytes.max(self.message_bytes - self.message_bytes / 16);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_messages_narrow_the_window_and_small_ones_widen_it_again() {
        let mut credit = Credit::default();
        let mut drain = |bytes| {
            let granted = credit.due(Window { messages: 1000, bytes: 8 << 20 }).unwrap();
            credit.note_set(granted);
            (0..granted).for_each(|_| credit.note_taken(bytes));
            granted
        };
        assert_eq!([drain(4 << 20), drain(4 << 20)], [16, 2]);
        assert_eq!((0..60).map(|_| drain(100)).last(), Some(1000));
    }
}
