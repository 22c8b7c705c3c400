//! Each violation is planted in a clean history, and must be the only one found.

mod embedded;
mod failover;
mod jobs;
mod selections;
mod transactions;

use super::Violation::{self, *};
use super::check;
use crate::campaign::event::passes_filter;
use crate::campaign::history::*;

const EVENTS: usize = 100;
const MIB: u64 = 1 << 20;
const DURABLE: Guarantees = Guarantees {
    keeping: Keeping::Everything,
    has_tokens: true,
    has_one_copy: true,
    rebalances_repeat: false,
    keeps_keys: false,
    loses_unconfirmed: false,
    lazy_handles: 2,
};
const QUEUES: Guarantees = Guarantees { keeping: Keeping::Queues, has_tokens: false, ..DURABLE };
const DIRECT: Guarantees = Guarantees { keeping: Keeping::Nothing, has_tokens: false, ..DURABLE };

/// An event a second, on four keys.
fn clean() -> History {
    let seen = |n: usize| Sighting {
        number: Some(n),
        is_intact: true,
        topic: Some(n as u8 % 2),
        position: Some([n as u32, 0, 0]),
        at: n as Ms * 1000,
    };
    let sent = |n: usize| {
        let answer = Answer { fate: Fate::Stored, number: Some(n as u32), line: None, position: seen(n).position };
        Sent {
            topic: n % 2,
            key: n % 4,
            at: seen(n).at,
            form: Form::Valid,
            way: Way::Ndjson,
            line: n as u32 + 1,
            answer,
        }
    };
    let all = || (0..EVENTS).map(seen).collect::<Vec<_>>();
    History {
        sent: (0..EVENTS).map(sent).collect(),
        log: all(),
        spans: vec![all()],
        filtered: vec![(0..EVENTS).filter(|&n| passes_filter(n)).map(seen).collect()],
        passive: all(),
        acking: all(),
        acks: (0..EVENTS).collect(),
        faults: vec![fault(FaultKind::ClientStall, 0)],
        healed_at: 90_000,
        least_stored: 50,
        usage: vec![vec![Usage { resident: 40 * MIB, threads: 10, descriptors: 30 }; 400]],
        idle: vec![[Handles { threads: 8, sockets: 8 }; 2]],
        ..History::default()
    }
}

fn fault(kind: FaultKind, second: Ms) -> Fault {
    Fault { kind, from: second * 1000, to: second * 1000 + 500 }
}

#[track_caller]
fn under(guarantees: Guarantees, expected: &[Violation], plant: impl FnOnce(&mut History)) {
    let mut history = clean();
    plant(&mut history);
    let findings = check(&history, &guarantees);
    assert_eq!(findings.kinds().collect::<Vec<_>>(), expected, "{findings}");
}

#[track_caller]
fn finds(expected: &[Violation], plant: impl FnOnce(&mut History)) {
    under(DURABLE, expected, plant);
}

/// Nobody ever saw the event.
fn erase(history: &mut History, number: Number) {
    for sightings in [&mut history.log, &mut history.spans[0], &mut history.passive, &mut history.acking] {
        sightings.retain(|seen| seen.number != Some(number));
    }
    history.acks.retain(|&acked| acked != number);
}

fn repeat(sightings: &mut Vec<Sighting>, number: Number, second: Ms) {
    sightings.push(Sighting { at: second * 1000, ..sightings[number] });
}

/// The reader without a group misses events 40 to 49 between two spans.
fn split(history: &mut History) {
    let later = history.spans[0].split_off(40).split_off(10);
    history.spans.push(later);
}

#[test]
fn a_clean_history_passes() {
    [DURABLE, QUEUES, DIRECT].into_iter().for_each(|guarantees| under(guarantees, &[], |_| {}));
}

#[test]
fn a_result_must_match_what_the_broker_holds() {
    finds(&[Missing], |history| history.log.retain(|seen| seen.number != Some(7)));
    finds(&[RefusedButPresent], |history| history.sent[7].answer.fate = Fate::Refused);
    finds(&[RefusedButPresent], |history| {
        (history.sent[7].form, history.sent[7].answer) = (Form::Fragment, Answer::default());
    });
    finds(&[StoredTwice], |history| repeat(&mut history.log, 7, 0));
    finds(&[WrongPosition], |history| history.sent[7].answer.position = Some([8, 0, 0]));
    finds(&[WrongPosition], |history| history.acking[7].position = Some([7, 1, 0]));
}

#[test]
fn an_event_of_unknown_fate_may_be_present_absent_or_late() {
    let unknown = |history: &mut History| history.sent[7].answer = Answer::default();
    finds(&[], unknown);
    finds(&[], |history| {
        unknown(history);
        erase(history, 7);
    });
    finds(&[], |history| {
        unknown(history);
        history.log[7..20].rotate_left(1);
    });
    let is_held_back = |history: &mut History| {
        unknown(history);
        history.spans[0].remove(7);
    };
    finds(&[Skipped], is_held_back);
    under(Guarantees { has_one_copy: false, ..DURABLE }, &[], is_held_back);
}

#[test]
fn a_result_must_be_on_its_own_line() {
    finds(&[WrongLine], |history| history.sent[7].answer.number = Some(8));
    finds(&[WrongLine], |history| history.sent[7].answer.line = Some(7));
    finds(&[WrongLine], |history| history.sent[7].answer.fate = Fate::Omitted);
    finds(&[WrongLine], |history| history.surplus_results = 1);
    finds(&[WrongLine], |history| history.sent[7].answer.number = None);
    finds(&[], |history| (history.sent[7].way, history.sent[7].answer.number) = (Way::ConfluentV3, None));
}

#[test]
fn every_reader_must_get_events_as_they_were_sent() {
    let readers: [fn(&mut History) -> &mut Vec<Sighting>; 5] = [
        |all| &mut all.log,
        |all| &mut all.spans[0],
        |all| &mut all.filtered[0],
        |all| &mut all.passive,
        |all| &mut all.acking,
    ];
    for reader in readers {
        finds(&[Damaged], |history| reader(history)[7].is_intact = false);
        finds(&[Misrouted], |history| reader(history)[7].topic = Some(2));
        finds(&[FromNowhere], |history| reader(history).push(Sighting::default()));
        finds(&[FromNowhere], |history| reader(history).push(Sighting { number: Some(EVENTS), ..Sighting::default() }));
    }
}

#[test]
fn order_holds_within_a_key_only() {
    finds(&[Reordered], |history| history.log.swap(4, 8));
    finds(&[Reordered], |history| history.spans[0].swap(4, 8));
    finds(&[], |history| history.log.swap(4, 5));
}

#[test]
fn a_token_neither_skips_nor_repeats() {
    for number in [0, 7, EVENTS - 1] {
        finds(&[Skipped], |history| history.spans[0].retain(|seen| seen.number != Some(number)));
    }
    finds(&[Repeated], |history| {
        history.faults.push(fault(FaultKind::LinkCut, 7));
        repeat(&mut history.spans[0], 7, 8);
    });
}

#[test]
fn a_gap_is_allowed_only_where_the_broker_declares_it() {
    finds(&[Skipped], split);
    under(QUEUES, &[], split);
    under(DIRECT, &[], split);
    for (span, index) in [(0, 0), (0, 20), (1, 20), (1, 49)] {
        under(DIRECT, &[Skipped], |history| {
            split(history);
            history.spans[span].remove(index);
        });
    }
    for (second, expected) in [(7, &[][..]), (20, &[Skipped])] {
        under(DIRECT, expected, |history| {
            history.spans[0].remove(7);
            history.faults.push(fault(FaultKind::BrokerKill, second));
        });
    }
}

#[test]
fn at_most_once_repeats_only_what_a_fault_explains() {
    let beside = |kind, second| {
        move |history: &mut History| {
            history.faults.push(fault(kind, second));
            repeat(&mut history.passive, 30, 50);
        }
    };
    finds(&[], beside(FaultKind::GatewayKill, 31));
    finds(&[], beside(FaultKind::BrokerKill, 45));
    finds(&[Repeated], beside(FaultKind::GatewayKill, 45));
    finds(&[Repeated], beside(FaultKind::GatewayKill, 10));
    finds(&[Repeated], beside(FaultKind::ClientVanish, 31));
    finds(&[Repeated], beside(FaultKind::Rebalance, 31));
    under(Guarantees { rebalances_repeat: true, ..DURABLE }, &[], beside(FaultKind::Rebalance, 31));
}

#[test]
fn at_most_once_loses_only_to_a_cut_stream() {
    for (cuts, expected) in [(vec![], &[Skipped][..]), (vec![6000], &[Skipped]), (vec![8000], &[])] {
        finds(expected, |history| {
            history.passive.remove(7);
            history.cuts = cuts;
        });
    }
}

#[test]
fn at_least_once_may_repeat_but_loses_nothing_to_a_cut_stream() {
    for (cut, expected) in [(31_000, &[][..]), (10_000, &[Repeated])] {
        finds(expected, |history| {
            (history.delivery, history.cuts) = (Delivery::AtLeastOnce, vec![cut]);
            repeat(&mut history.passive, 30, 50);
        });
    }
    finds(&[Skipped], |history| {
        (history.delivery, history.cuts) = (Delivery::AtLeastOnce, vec![8000]);
        history.passive.remove(7);
    });
}

#[test]
fn an_acknowledging_group_gets_each_event_until_it_acknowledges() {
    finds(&[], |history| repeat(&mut history.acking, 7, 50));
    finds(&[PassedOpenEvent], |history| history.acks.retain(|&number| number != 7));
    finds(&[Skipped], |history| {
        history.acks.remove(7);
        history.acking.remove(7);
    });
}

/// The changing topic gets an event a second. It loses its events at 30 s and at 60 s, and `role` misses one.
fn miss(history: &mut History, role: Role, missed: Number, told_at: &[Ms]) {
    let posted = (0..EVENTS as Ms).map(|second| Posted { at: second * 1000, stored_at: Some(second * 1000 + 10) });
    let removal =
        |second: Ms| Removal { from: second * 1000, to: second * 1000 + 500, is_total: true, erases_group: false };
    let seen = (0..EVENTS).filter(|&number| number != missed).collect();
    let readings =
        [(role, Reading { seen, notices: told_at.iter().map(|second| second * 1000).collect(), ..Reading::default() })]
            .into();
    history.changing = Changing { posted: posted.collect(), readings, removals: vec![removal(30), removal(60)] };
}

#[test]
fn a_gap_needs_a_removal_and_a_notice_of_that_removal() {
    for role in [Role::Worker, Role::Reader] {
        finds(&[], |history| miss(history, role, 29, &[32]));
        finds(&[UnreportedGap], |history| miss(history, role, 29, &[]));
        finds(&[UnreportedGap], |history| miss(history, role, 29, &[20, 62]));
        finds(&[UnreportedGap], |history| miss(history, role, 31, &[32]));
        finds(&[UnreportedGap], |history| miss(history, role, 70, &[32, 62, 72]));
        // It was on its way during the first removal, which it may have outlived.
        finds(&[], |history| miss(history, role, 30, &[62]));
        finds(&[], |history| {
            miss(history, role, 70, &[]);
            history.changing.posted[70].stored_at = None;
        });
    }
}

#[test]
fn a_group_is_owed_only_what_follows_the_deletion_of_its_topic() {
    for (role, missed, expected) in
        [(Role::Worker, 29, &[][..]), (Role::Worker, 31, &[UnreportedGap]), (Role::Reader, 29, &[UnreportedGap])]
    {
        finds(expected, |history| {
            miss(history, role, missed, &[]);
            history.changing.removals[0].erases_group = true;
        });
    }
}

#[test]
fn a_reader_that_is_cut_off_after_the_last_event_has_gone_on() {
    under(DIRECT, &[], |history| history.spans.push(Vec::new()));
    under(DIRECT, &[NoProgress], |history| {
        history.spans[0].truncate(90);
        history.spans.push(Vec::new());
    });
}

#[test]
fn everyone_must_go_on_after_healing() {
    finds(&[], |history| history.last_stored = vec![history.healed_at; 2]);
    finds(&[NoProgress], |history| history.last_stored = vec![history.healed_at, history.healed_at - 1]);
    finds(&[NoProgress], |history| history.sent[90..].iter_mut().for_each(|sent| sent.answer = Answer::default()));
    finds(&[NoProgress], |history| {
        history.passive.truncate(90);
        history.cuts.push(100_000);
    });
    finds(&[NoProgress], |history| {
        miss(history, Role::Reader, EVENTS, &[]);
        history.changing.posted.truncate(90);
        history.changing.reading(Role::Reader).seen.retain(|&number| number < 90);
    });
}

#[test]
fn leaks_are_found_and_caches_and_spikes_are_not_leaks() {
    let grows = |grow: fn(&mut Usage, u64)| {
        move |history: &mut History| (0..).zip(&mut history.usage[0]).for_each(|(second, usage)| grow(usage, second))
    };
    finds(&[LeakedMemory], grows(|usage, second| usage.resident += second * 30_000));
    finds(&[LeakedThreads], grows(|usage, second| usage.threads += second / 50));
    finds(&[LeakedDescriptors], grows(|usage, second| usage.descriptors += second / 30));
    finds(&[], |history| history.usage[0][..100].fill(Usage { resident: MIB, threads: 1, descriptors: 1 }));
    finds(&[], |history| history.usage[0][380..].fill(Usage { resident: 400 * MIB, threads: 99, descriptors: 999 }));
    finds(&[LeakedThreads], |history| history.idle[0][1].threads += 3);
    finds(&[LeakedDescriptors], |history| history.idle[0][1].sockets += 3);
    finds(&[], |history| history.idle[0][1].sockets += 2);
    finds(&[LeakedResource], |history| history.held.push("a consumer".to_owned()));
}

#[test]
fn a_run_that_shows_nothing_fails() {
    finds(&[NoFault], |history| history.faults.clear());
    finds(&[TooLittleStored], |history| history.least_stored = EVENTS + 1);
    finds(&[NothingDone], |history| history.deeds.extend([(Deed::Published(Way::Http2), 0), (Deed::Commit, 1)]));
}
