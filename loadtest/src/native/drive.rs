//! Sending and reading a whole run with any native client.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;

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
