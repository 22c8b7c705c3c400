//! Whether each reader of the changing topic got every event, or was told that it had not.

use super::{Findings, Violation};
use crate::campaign::history::{Changing, Ms, Number, Reading, Role};

pub fn check(changing: &Changing, findings: &mut Findings) {
    for (role, number) in unreported_gaps(changing) {
        let at = changing.posted[number].at;
        let case = format_args!("e{number} of the changing topic (sent at {at} ms), by the {role:?}");
        findings.add(Violation::UnreportedGap, case);
    }
}

/// The stored events that a reader has neither got nor been told of, so far.
pub fn unreported_gaps(changing: &Changing) -> impl Iterator<Item = (Role, Number)> {
    changing.readings.iter().flat_map(move |(&role, reading)| {
        let unseen = changing.posted.iter().enumerate().filter(|(number, _)| !reading.seen.contains(number));
        unseen.filter_map(move |(number, posted)| {
            (!is_accounted_for(changing, role, reading, [posted.at, posted.stored_at?])).then_some((role, number))
        })
    })
}

/// Whether a removal may have taken the event, and the reader was told before the next removal.
fn is_accounted_for(changing: &Changing, role: Role, reading: &Reading, [sent_at, stored_at]: [Ms; 2]) -> bool {
    for (index, removal) in changing.removals.iter().enumerate().filter(|(_, removal)| removal.to >= sent_at) {
        let next = changing.removals.get(index + 1).map_or(Ms::MAX, |next| next.from);
        let is_forgotten = removal.erases_group && role == Role::Worker;
        if is_forgotten || reading.notices.iter().any(|at| (removal.from..next).contains(at)) {
            return true;
        }
        if removal.is_total && stored_at < removal.from {
            return false;
        }
    }
    false
}
