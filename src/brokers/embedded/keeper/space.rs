//! How much more the store can take.

use super::Keeper;
use crate::brokers::embedded::store::{Disk, Space};

/// Kept free, since even an acknowledgement needs pages before it frees any.
const RESERVE_BYTES: u64 = 32 << 20;
/// The history gives way to keep this much free beside the reserve, so that no burst is refused.
const HEADROOM_BYTES: u64 = 256 << 20;
/// It does not give way below this, or a disk that something else has filled would take all of a small one.
const LEAST_HISTORY_BYTES: u64 = 64 << 20;

pub struct SpaceWatch {
    max_memory_bytes: u64,
    /// What passed for free pages of the file when a write found no space.
    unusable: u64,
    /// The free bytes and the headroom at the last look.
    seen: (u64, u64),
}

impl SpaceWatch {
    pub fn new(max_memory_bytes: u64) -> Self {
        Self { max_memory_bytes, unusable: 0, seen: (0, 0) }
    }

    pub fn was_short(&self) -> bool {
        self.seen.0 < self.seen.1
    }

    pub fn is_very_short(&self) -> bool {
        self.seen.0 < self.seen.1 / 2
    }
}

impl Keeper {
    /// At least what the history and the queues take in the file.
    pub(super) fn held_bytes(&self) -> u64 {
        self.log.disk_bytes() + self.log.disk_bytes() / 8 + self.queues.disk_bytes()
    }

    /// How many more bytes of messages may be admitted.
    pub(super) fn room(&mut self) -> u64 {
        let room = match self.queues.store.disk() {
            None => self.space.max_memory_bytes,
            Some(_) if self.upkeep.is_failing() || self.upkeep.is_resting() => 0,
            // Pages are at least half full. Where the file system does not tell, the writes will.
            Some(_) => self.look().map_or(u64::MAX, |_| self.space.seen.0 / 2),
        };
        room.saturating_sub(self.queues.store.changed_bytes())
    }

    /// How much of the history should give way.
    pub(super) fn shortfall(&mut self) -> u64 {
        let Some(space) = self.look() else { return 0 };
        let (free, headroom) = self.space.seen;
        let spare = self.log.disk_bytes().saturating_sub(LEAST_HISTORY_BYTES.min(space.total / 8));
        headroom.saturating_sub(free).min(spare)
    }

    pub(super) fn note_full_disk(&mut self) {
        let taken = self.queues.store.disk().map_or(0, Disk::taken_bytes);
        self.space.unusable = taken.saturating_sub(self.held_bytes());
    }

    fn look(&mut self) -> Option<Space> {
        let disk = self.queues.store.disk()?;
        let space = disk.space()?;
        let (reserve, headroom) = (RESERVE_BYTES.min(space.total / 8), HEADROOM_BYTES.min(space.total / 4));
        let mut free = space.available;
        if free < reserve + headroom {
            free += disk.taken_bytes().saturating_sub(self.held_bytes() + self.space.unusable);
        } else {
            self.space.unusable = 0;
        }
        self.space.seen = (free.saturating_sub(reserve), headroom);
        Some(space)
    }
}
