//! Space that the store keeps for when something else has taken the disk's last byte. Even an
//! acknowledgement, or the start after a crash, needs pages before it frees any.

use std::fs::File;

use rustix::fs::FallocateFlags;

use super::Space;

/// Enough to spread the largest journal over the tables.
const MAX_BYTES: u64 = 8 << 20;
const STEP_BYTES: u64 = 512 << 10;

pub struct Ballast {
    file: File,
    bytes: u64,
}

impl Ballast {
    /// Frees what the last run kept.
    pub fn new(file: File) -> Self {
        let mut ballast = Self { file, bytes: 0 };
        ballast.release();
        ballast
    }

    /// Grows with a store of `taken` bytes, while the disk has plenty more.
    pub fn keep(&mut self, taken: u64, space: Space) {
        let wanted = (taken + 1).next_multiple_of(STEP_BYTES).min(MAX_BYTES).min(space.total / 16);
        let resized = match wanted {
            _ if wanted > self.bytes && space.available > 3 * wanted => {
                rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, wanted).is_ok()
            }
            _ => wanted < self.bytes / 2 && self.file.set_len(wanted).is_ok(),
        };
        // Where that fails, the store does as it would without.
        if resized {
            self.bytes = wanted;
        }
    }

    pub fn release(&mut self) {
        if self.file.set_len(0).is_ok() {
            self.bytes = 0;
        }
    }
}
