//! How many messages the broker may send on one log. It counts messages only, so bytes are kept in
//! bounds by asking for fewer when they are large.

/// A reader that knows nothing yet of its messages' size asks for this many.
const FIRST_REQUEST: u64 = 16;

/// How much may be on its way or waiting.
#[derive(Clone, Copy)]
pub struct Window {
    pub messages: u64,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Credit {
    /// What the broker may still send. A batch can take it below zero.
    granted: i64,
    /// What lies in the inbox.
    waiting: i64,
    arrived: u64,
    /// The size of the largest recent message.
    message_bytes: usize,
}

impl Window {
    /// One log's share, for a subscription that will fetch only `remaining` more.
    pub fn share(self, logs: usize, remaining: u64) -> Self {
        let messages = (self.messages / logs as u64).max(self.messages.min(FIRST_REQUEST));
        Self { messages: messages.min(remaining), bytes: self.bytes / logs }
    }
}

impl Credit {
    /// The permits to send now, if at least half the window is free.
    pub fn top_up(&mut self, window: Window) -> Option<u32> {
        let fitting = (window.bytes / self.message_bytes.max(1)) as u64;
        let wanted = window.messages.min(fitting).min(FIRST_REQUEST + self.arrived).max(1) as i64;
        let free = (wanted - self.granted - self.waiting).min(i32::MAX.into());
        (free * 2 >= wanted).then(|| {
            self.granted += free;
            free as u32
        })
    }

    pub fn note_arrival(&mut self, permits: u32, bytes: usize) {
        self.granted -= i64::from(permits);
        self.arrived += u64::from(permits);
        self.message_bytes = (bytes / permits.max(1) as usize).max(self.message_bytes - self.message_bytes / 16);
    }

    pub fn note_queued(&mut self, permits: u32) {
        self.waiting += i64::from(permits);
    }

    pub fn note_taken(&mut self, permits: u32) {
        self.waiting -= i64::from(permits);
    }

    pub fn has_granted(&self) -> bool {
        self.granted > 0
    }

    pub fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    pub fn note_discarded(&mut self) {
        self.waiting = 0;
    }

    /// A new consumer on the broker starts without permits.
    pub fn note_detached(&mut self) {
        self.granted = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Window = Window { messages: 1000, bytes: 8 << 20 };

    #[test]
    fn asks_for_no_more_than_will_be_fetched() {
        let mut credit = Credit::default();
        assert_eq!(credit.top_up(WINDOW.share(1, 5)), Some(5));
        for remaining in (1..5).rev() {
            credit.note_arrival(1, 100);
            assert_eq!(credit.top_up(WINDOW.share(1, remaining)), None);
        }
    }

    #[test]
    fn large_messages_narrow_the_window_and_small_ones_widen_it_again() {
        let mut credit = Credit::default();
        let mut drain = |bytes| {
            let permits = credit.top_up(WINDOW).unwrap();
            (0..permits).for_each(|_| credit.note_arrival(1, bytes));
            permits
        };
        assert_eq!([drain(4 << 20), drain(4 << 20)], [16, 2]);
        assert_eq!((0..30).map(|_| drain(100)).last(), Some(1000));
    }

    #[test]
    fn a_batch_that_overdraws_is_paid_back() {
        let mut credit = Credit::default();
        assert_eq!(credit.top_up(WINDOW.share(1, 1)), Some(1));
        credit.note_arrival(500, 5000);
        assert_eq!(credit.top_up(WINDOW.share(1, 1)), Some(500));
    }
}
