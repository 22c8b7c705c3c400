//! The figures of a run.

use std::collections::BTreeMap;

use super::check::{LEAST_SAMPLES, trend};
use super::history::{Fate, History, Sighting};

/// In seconds.
const BUSIEST: usize = 10;

pub fn print(history: &History) {
    print_publishing(history);
    print_readers(history);
    print_workers(history);
    println!("done: {:?}", history.deeds);

    let mut faults = BTreeMap::<_, usize>::new();
    history.faults.iter().for_each(|fault| *faults.entry(fault.kind).or_default() += 1);
    println!("{} faults: {faults:?}", history.faults.len());
    println!("waited {} ms after healing for all to go on", history.recovered_at - history.healed_at);
    print_usage(history);
}

fn print_publishing(history: &History) {
    let [stored, refused, unknown] = [Fate::Stored, Fate::Refused, Fate::Unknown].map(|fate| history.count(fate));
    let is_present = history.marks(history.log.iter().chain(history.deliveries()));
    let landed =
        history.sent.iter().zip(is_present).filter(|(sent, is)| sent.answer.fate == Fate::Unknown && *is).count();
    println!("sent {}: {stored} stored, {refused} refused, {unknown} unknown ({landed} landed)", history.sent.len());
    if let (Some(first), Some(last)) = (history.sent.first(), history.sent.last()) {
        let mut by_second = vec![0; (last.at - first.at) as usize / 1000 + 1];
        for sent in history.sent.iter().filter(|sent| sent.answer.fate == Fate::Stored) {
            by_second[(sent.at - first.at) as usize / 1000] += 1;
        }
        let (seconds, window) = (by_second.len(), BUSIEST.min(by_second.len()));
        let most = by_second.windows(window).map(|counts| counts.iter().sum::<usize>()).max().unwrap_or(0) / window;
        println!("stored a second: {} over all {seconds} s, and {most} in the busiest {window} s", stored / seconds);
    }
    println!("on the broker, but for the late topics: {}", history.log.len());
    if let Some(queued) = &history.queued {
        println!("in the witness's queue: {}", queued.len());
    }
}

fn print_readers(history: &History) {
    for (name, spans) in [("without a group", &history.spans), ("with a filter", &history.filtered)] {
        print_reader(history, &format!("{name}, {} gaps", spans.len().saturating_sub(1)), spans.iter().flatten());
    }
    let passive = format!("passive, {:?}, {} cuts", history.delivery, history.cuts.len());
    print_reader(history, &passive, history.passive.iter());
    print_reader(history, "acknowledging", history.acking.iter());
    print_reader(history, "the consumer instance", history.polled());
    let changing = &history.changing;
    for (role, reading) in &changing.readings {
        let stored = || (0..changing.posted.len()).filter(|&number| changing.posted[number].stored_at.is_some());
        let (missed, told) = (stored().filter(|number| !reading.seen.contains(number)).count(), reading.notices.len());
        println!("the changing topic's {role:?}: missed {missed} of {}, told {told} times", stored().count());
    }
}

fn print_reader<'a>(history: &'a History, name: &str, sightings: impl Iterator<Item = &'a Sighting>) {
    let mut all = 0;
    let marks = history.marks(sightings.inspect(|_| all += 1));
    let distinct = marks.into_iter().filter(|&is_seen| is_seen).count();
    if all > 0 {
        println!("{name}: {distinct} events, {} repeats", all - distinct);
    }
}

fn print_workers(history: &History) {
    if let Some(copies) = &history.copies {
        let count = |fate| copies.transactions.iter().filter(|transaction| transaction.fate == fate).count();
        let [committed, aborted, unknown] = [Fate::Stored, Fate::Refused, Fate::Unknown].map(count);
        let outputs = copies.outputs.len();
        println!("the copiers: {committed} commits, {aborted} aborts, {unknown} unknown; {outputs} outputs");
    }
    let jobs = &history.jobs;
    let taken = jobs.pushed.iter().filter(|pushed| pushed.status == Some(200)).count();
    let (sent, requests, letters) = (jobs.sent.len(), jobs.pushed.len(), jobs.dead_letters.len());
    println!("jobs: {sent} sent; {taken} of {requests} pushes taken, {letters} dead letters");
}

fn print_usage(history: &History) {
    for [before, after] in &history.idle {
        println!(
            "idle gateway: {} to {} threads, {} to {} sockets",
            before.threads, after.threads, before.sockets, after.sockets
        );
    }
    let judged = Vec::from_iter(history.usage.iter().filter_map(|samples| Some((samples.len(), trend(samples)?))));
    for (seconds, quarters) in &judged {
        println!(
            "a gateway's medians by quarter of {seconds} s: {:.1?} MiB, {:?} threads, {:?} descriptors",
            quarters.map(|usage| usage.resident as f64 / f64::from(1 << 20)),
            quarters.map(|usage| usage.threads),
            quarters.map(|usage| usage.descriptors),
        );
    }
    if judged.is_empty() {
        println!("growth under load is not judged: no gateway lived for {LEAST_SAMPLES} s");
    }
}
