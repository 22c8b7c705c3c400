//! Whether the gateway gave back what it took.

use super::{Findings, Violation};
use crate::campaign::history::{Guarantees, Handles, History};

/// A process that lived for fewer seconds was still filling its caches.
const LEAST_SAMPLES: usize = 240;
const MEMORY_NOISE: u64 = 4 << 20;

pub fn check(history: &History, guarantees: &Guarantees, findings: &mut Findings) {
    for [_, early, _, late] in history.memory.iter().filter_map(|samples| memory_trend(samples)) {
        if late > early + MEMORY_NOISE.max(early / 10) {
            findings.add(Violation::LeakedMemory, format_args!("{early} bytes grew to {late}"));
        }
    }
    for &idle @ [before, after] in &history.idle {
        let kinds = [Violation::LeakedThreads, Violation::LeakedSockets];
        for (violation, _) in kinds.into_iter().zip(has_leaked(idle, guarantees)).filter(|(_, leaked)| *leaked) {
            findings.add(violation, format_args!("{before:?} before, {after:?} after"));
        }
    }
    for resource in &history.held {
        findings.add(Violation::LeakedResource, format_args!("{resource}"));
    }
}

/// For threads, and for sockets.
pub fn has_leaked([before, after]: [Handles; 2], guarantees: &Guarantees) -> [bool; 2] {
    [after.threads > before.threads + guarantees.lazy_handles, after.sockets > before.sockets + guarantees.lazy_handles]
}

/// The median of each quarter of a process's life, if that was long enough to judge.
pub fn memory_trend(samples: &[u64]) -> Option<[u64; 4]> {
    let length = samples.len() / 4;
    (samples.len() >= LEAST_SAMPLES).then(|| {
        std::array::from_fn(|quarter| *samples[quarter * length..][..length].to_vec().select_nth_unstable(length / 2).1)
    })
}
