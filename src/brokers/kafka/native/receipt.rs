//! The one word that librdkafka keeps for us with each message, and the choice of partition that rests on it.

use std::ffi::c_void;

use rdkafka::bindings as sys;

const PLACE_BITS: u32 = 24;
const PLACE_MASK: usize = (1 << PLACE_BITS) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// Which batch, and which message of it.
    pub slot: usize,
    pub index: usize,
    /// Messages without a key go to the same partition while this is the same.
    pub run: u16,
}

impl Receipt {
    pub(super) fn pack(self) -> *const c_void {
        assert!(self.slot | self.index <= PLACE_MASK, "the engine has far fewer messages in flight");
        std::ptr::without_provenance((usize::from(self.run) << PLACE_BITS | self.slot) << PLACE_BITS | self.index)
    }

    pub(super) fn unpack(opaque: *const c_void) -> Self {
        let word = opaque.addr();
        Self { slot: word >> PLACE_BITS & PLACE_MASK, index: word & PLACE_MASK, run: (word >> (2 * PLACE_BITS)) as u16 }
    }
}

/// A key goes where the Java client would put it. A run goes to the next partition that has a leader.
///
/// # Safety
/// Only librdkafka calls it, as a topic's partitioner.
pub(super) unsafe extern "C" fn partition(
    topic: *const sys::rd_kafka_topic_t,
    key: *const c_void,
    key_len: usize,
    count: i32,
    topic_opaque: *mut c_void,
    receipt: *mut c_void,
) -> i32 {
    if !key.is_null() {
        // SAFETY: the arguments are those that librdkafka has for any partitioner.
        return unsafe { sys::rd_kafka_msg_partitioner_murmur2(topic, key, key_len, count, topic_opaque, receipt) };
    }
    let first = i32::from(Receipt::unpack(receipt).run) % count;
    // SAFETY: a partitioner may ask this of its topic.
    let has_leader = |partition: &i32| unsafe { sys::rd_kafka_topic_partition_available(topic, *partition) } != 0;
    (first..count).chain(0..first).find(has_leader).unwrap_or(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_field_spills_into_another() {
        for (slot, index, run) in [(PLACE_MASK, 0, 0), (0, PLACE_MASK, 0), (0, 0, u16::MAX), (1, 2, 3)] {
            let receipt = Receipt { slot, index, run };
            assert_eq!(Receipt::unpack(receipt.pack()), receipt);
        }
    }
}
