//! Sending and reading a whole run with any native client.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Producer, Reader, Receipt};
use crate::check::{AFTERMATH, Checker, Expected, Progress};
use crate::events::{Events, Mode};
use crate::tag::Tag;

/// As in the gateway.
const BATCH: u32 = 100;
/// How many batches may wait for the broker.
const WINDOW: usize = 100;

/// Sends one writer's events as fast as the broker takes them, batch by batch round the `topics`.
pub async fn produce(
    producer: &mut dyn Producer,
    events: &mut Events,
    mode: Mode,
    topics: usize,
    Expected { run, each, .. }: Expected,
) -> Result<()> {
    let mut receipts = VecDeque::<Receipt>::new();
    for (batch, sequence) in (0..each).step_by(BATCH as usize).enumerate() {
        if receipts.len() == WINDOW
            && let Some(oldest) = receipts.pop_front()
        {
            oldest.await?;
        }
        events.fill(Tag { run, sequence, ..Tag::default() }, BATCH.min(each - sequence));
        receipts.push_back(producer.send(batch % topics, events, mode).await?);
    }
    for receipt in receipts {
        receipt.await?;
    }
    Ok(())
}

/// As HTTP clients do: each producer is a writer, which sends `batch` events and waits for the broker's answer.
pub async fn produce_in_step(
    producers: &mut [Box<dyn Producer>],
    events: &Events,
    mode: Mode,
    topics: usize,
    expected: Expected,
    batch: u32,
) -> Result<()> {
    let write = async |(writer, producer): (u32, &mut Box<dyn Producer>)| {
        let mut events = events.clone();
        for (topic, first, count) in expected.requests(writer, batch, topics) {
            producer.send(topic, events.fill(first, count), mode).await?.await?;
        }
        anyhow::Ok(())
    };
    (0..).zip(producers).map(write).collect::<FuturesUnordered<_>>().try_collect().await
}

/// Reads until every event has come or none comes any more. `first_sight` gets each event once.
pub async fn read_all(reader: &mut dyn Reader, checker: &mut Checker, mut first_sight: impl FnMut(Tag)) -> Result<()> {
    let mut progress = Progress::new();
    while !checker.is_complete() && !progress.has_stalled(checker.distinct()) {
        read(reader, checker, &mut first_sight).await?;
        // A reader that blocks would never let its caller be dropped.
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}

/// Reads on a little for repeats, and gives the verdict.
pub async fn read_aftermath(reader: &mut dyn Reader, checker: &mut Checker) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < AFTERMATH {
        read(reader, checker, &mut drop).await?;
    }
    checker.verdict()
}

async fn read(reader: &mut dyn Reader, checker: &mut Checker, first_sight: &mut impl FnMut(Tag)) -> Result<()> {
    let mut sink = |payload: &[u8], lane| {
        if let Some(tag) = Tag::find(payload).filter(|&tag| checker.see(tag, lane)) {
            first_sight(tag);
        }
    };
    reader.read(&mut sink).await
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use async_trait::async_trait;
    use futures_util::FutureExt;

    use super::*;
    use crate::events::Source;

    struct Seen {
        checker: Checker,
        in_flight: usize,
        most_in_flight: usize,
    }

    struct Recorder(Rc<RefCell<Seen>>);

    #[async_trait(?Send)]
    impl Producer for Recorder {
        async fn send(&mut self, _: usize, events: &Events, mode: Mode) -> Result<Receipt> {
            let (shared, mut seen) = (Rc::clone(&self.0), self.0.borrow_mut());
            let before = seen.in_flight;
            for record in events.records(mode) {
                seen.checker.see(Tag::find(record.payload).unwrap(), 0);
                seen.in_flight += 1;
            }
            seen.most_in_flight = seen.most_in_flight.max(seen.in_flight);
            let count = seen.in_flight - before;
            let answer = async move {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                shared.borrow_mut().in_flight -= count;
                Ok(())
            };
            Ok(answer.boxed_local())
        }
    }

    #[test]
    fn writers_in_step_have_one_event_each_in_flight() {
        let expected = Expected { run: 1, writers: 4, each: 5 };
        let seen = Rc::new(RefCell::new(Seen { checker: Checker::new(expected), in_flight: 0, most_in_flight: 0 }));
        let mut producers = Vec::from_iter((0..4).map(|_| Box::new(Recorder(Rc::clone(&seen))) as Box<dyn Producer>));
        let events = Events::new(&Source::Generated(300)).unwrap();
        crate::threads::block_on(produce_in_step(&mut producers, &events, Mode::Binary, 1, expected, 1)).unwrap();
        assert_eq!(seen.borrow().most_in_flight, 4);
        seen.borrow().checker.verdict().unwrap();
    }
}
