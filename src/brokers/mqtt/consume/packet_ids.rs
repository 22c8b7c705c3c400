//! Dropped messages, as their packet ids betray them.
//!
//! MQTT has no notice of a dropped message. But Mosquitto counts up a session's ids from 1, and
//! numbers a message before it finds the queue full, so a drop leaves a gap. A broker that numbers
//! in another way shows that before any queue can overflow, and nothing is concluded from its ids.

use crate::brokers::mqtt::wire::Publish;

/// Mosquitto's default for `max_queued_messages`.
pub const STOCK_QUEUE: u64 = 1000;
/// Ids run from 1 to this, and start again.
const IDS: usize = u16::MAX as usize;

#[derive(Default)]
pub struct PacketIds {
    last: u16,
    seen: u64,
    /// How many ids may go unused after `last`.
    spare: usize,
    is_unordered: bool,
    has_just_resumed: bool,
}

impl PacketIds {
    /// A session that comes back from an old snapshot numbers from an earlier id.
    pub fn resume(&mut self) {
        self.has_just_resumed = true;
    }

    /// Whether messages before this one are missing. `spare` ids may go to copies of it that are not sent.
    pub fn shows_gap(&mut self, publish: &Publish, spare: usize) -> bool {
        let skipped = (usize::from(publish.id) + 2 * IDS - usize::from(self.last) - 1) % IDS;
        let is_in_step = skipped <= self.spare;
        if publish.qos == 0 || self.is_unordered || publish.dup && !is_in_step {
            return false;
        }
        let cannot_be_reuse = publish.id > self.last || self.has_just_resumed || self.seen > STOCK_QUEUE;
        let is_gap = !is_in_step && self.seen > 0 && cannot_be_reuse;
        *self = Self {
            last: publish.id,
            seen: self.seen + 1,
            spare,
            is_unordered: !is_in_step && !is_gap,
            has_just_resumed: self.has_just_resumed && publish.dup,
        };
        is_gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps(ids: &mut PacketIds, heard: impl IntoIterator<Item = u16>, spare: usize) -> Vec<u16> {
        heard.into_iter().filter(|&id| ids.shows_gap(&Publish { id, qos: 1, ..Publish::default() }, spare)).collect()
    }

    #[test]
    fn a_skipped_id_is_a_gap_and_wrapping_around_is_none() {
        assert_eq!(gaps(&mut PacketIds::default(), [1, 2, 4, 5, 9], 0), [4, 9]);
        assert_eq!(gaps(&mut PacketIds::default(), (1..=u16::MAX).chain([1, 2, 4]), 0), [4]);
        assert_eq!(gaps(&mut PacketIds::default(), (1..=65_000).chain([7]), 0), [7]);
        assert_eq!(gaps(&mut PacketIds::default(), [1, 3, 4, 7], 1), [7]);
    }

    #[test]
    fn nothing_is_concluded_where_ids_are_reused_or_random() {
        for heard in [[1, 2, 3, 1, 4, 9], [1, 1, 2, 1, 3, 9], [700, 701, 900, 3, 4, 9]] {
            assert_eq!(gaps(&mut PacketIds::default(), heard, 0), [0; 0]);
        }
    }

    #[test]
    fn a_resumed_session_may_repeat_ids_but_not_go_back() {
        for (next, expected) in [(4, vec![]), (2, vec![2])] {
            let mut ids = PacketIds::default();
            gaps(&mut ids, 1..=3, 0);
            ids.resume();
            assert!(!ids.shows_gap(&Publish { id: 3, qos: 1, dup: true, ..Publish::default() }, 0));
            assert_eq!(gaps(&mut ids, [next], 0), expected);
        }
    }
}
