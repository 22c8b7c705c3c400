//! How many replicas a write must wait for, so that the one which a failover promotes has it.
//!
//! A primary that is cut off finds its replicas gone, just while one of them replaces it. So only a majority of the
//! Sentinels, or of a cluster's primaries, can give a replica up.

use std::collections::HashMap;

use super::info::Record;
use crate::brokers::BrokerError;

/// Sentinel promotes no replica that has been silent for longer, whatever `down-after-milliseconds` says.
const PROMOTABLE_SILENCE_MS: u64 = 5000;
/// Sentinels ping each other every second. One that was cut off together with a replica is past this first.
const IN_TOUCH_SILENCE_MS: u64 = 2500;

/// One Sentinel's count. Of several, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SentinelCount {
    has_majority: bool,
    pub needed: u32,
}

impl SentinelCount {
    /// From the answers to `SENTINEL REPLICAS` and `SENTINEL SENTINELS`.
    pub fn of(replicas: Vec<Record>, peers: Vec<Record>) -> Result<Self, BrokerError> {
        let (sentinels, mut in_touch, mut priorities) = (peers.len() + 1, 1, Vec::new());
        for mut peer in peers {
            in_touch += usize::from(peer.take::<u64>("last-ok-ping-reply")? < IN_TOUCH_SILENCE_MS);
        }
        let has_majority = in_touch > sentinels / 2;
        for mut replica in replicas {
            let is_given_up = has_majority && replica.take::<u64>("last-ok-ping-reply")? > PROMOTABLE_SILENCE_MS;
            if !is_given_up {
                priorities.push(replica.take("slave-priority")?);
            }
        }
        Ok(Self { has_majority, needed: needed(&priorities) })
    }
}

/// By the id of their primary, from the answer to `CLUSTER NODES`. `CLUSTER SLOTS` leaves out a replica until it has
/// told of a write. One node alone only suspects another, with `fail?`.
pub fn in_cluster(nodes: &str) -> HashMap<&str, u32> {
    let mut priorities = HashMap::<_, Vec<u32>>::new();
    for node in nodes.lines() {
        if let [_id, _address, flags, primary] = Vec::from_iter(node.split(' ').take(4))[..]
            && primary != "-"
            && !has_flag(flags, "fail")
        {
            priorities.entry(primary).or_default().push(u32::from(!has_flag(flags, "nofailover")));
        }
    }
    priorities.into_iter().map(|(primary, priorities)| (primary, needed(&priorities))).collect()
}

fn has_flag(flags: &str, name: &str) -> bool {
    flags.split(',').any(|flag| flag == name)
}

/// From the priorities of the live replicas. A failover picks the most complete of those with the lowest priority,
/// and never one with 0. `WAIT` does not say who has confirmed, so it must ask for more than all the others.
///
/// With the primary, a majority has the write too. Any majority that elects a new primary then knows of it, and one
/// slow replica of two equals holds nothing up.
fn needed(priorities: &[u32]) -> u32 {
    let Some(preferred) = priorities.iter().filter(|priority| **priority > 0).min() else { return 0 };
    let others = priorities.iter().filter(|priority| *priority != preferred).count();
    priorities.len().div_ceil(2).max(others + 1) as u32
}

#[cfg(test)]
mod tests {
    use redis::Value;

    use super::*;
    use crate::brokers::redis::session::parse;

    #[test]
    fn a_write_needs_a_majority_and_a_replica_that_would_be_promoted() {
        let equals: [&[u32]; 5] = [&[], &[100], &[100; 2], &[100; 3], &[0; 2]];
        assert_eq!(equals.map(needed), [0, 1, 1, 2, 0]);
        let unequals: [&[u32]; 4] = [&[100, 0], &[100, 10], &[100, 100, 0], &[10, 100, 100]];
        assert_eq!(unequals.map(needed), [2, 2, 2, 3]);
    }

    fn silent_for(times_ms: &[u64]) -> Vec<Record> {
        let record = |ms: &u64| {
            let words = ["last-ok-ping-reply", &ms.to_string(), "slave-priority", "100"];
            parse(Value::Array(words.map(|word| Value::BulkString(word.into())).into())).unwrap()
        };
        times_ms.iter().map(record).collect()
    }

    #[test]
    fn only_a_sentinel_in_the_majority_gives_a_replica_up() {
        let count = |peers| SentinelCount::of(silent_for(&[900, 900, 6000]), silent_for(peers)).unwrap();
        let (in_majority, cut_off) = (count(&[900, 6000]), count(&[4000, 6000]));
        assert_eq!([in_majority, cut_off, count(&[])].map(|count| count.needed), [1, 2, 1]);
        assert_eq!(in_majority.max(cut_off), in_majority);
    }

    #[test]
    fn a_replica_in_a_cluster_counts_until_it_has_failed() {
        let nodes = "a :1@2 myself,master - 0 0 1 connected 0-9\nb :3@4 slave,fail? a 0\nc :5@6 slave,fail a 0\n";
        assert_eq!(in_cluster(nodes), HashMap::from([("a", 1)]));
        assert_eq!(in_cluster(&format!("{nodes}d :7@8 slave,nofailover a 0\n")), HashMap::from([("a", 2)]));
    }
}
