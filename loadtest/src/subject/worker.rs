//! A baseline in a process of its own, so that its CPU and memory are measured as a gateway's are.
//!
//! The parent writes a job. The worker says when it is ready, done and sure of its events, and waits each time.

use std::hint::black_box;
use std::io::Write;
use std::process::{ChildStdin, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::ChildStdout;

use crate::broker::Broker;
use crate::check::{Checker, Expected};
use crate::events::{Events, Mode, Source};
use crate::native::{self, Aim};
use crate::process::Child;
use crate::report::{Meter, Usage};
use crate::tag::Tag;

#[derive(Serialize, Deserialize)]
pub enum Job {
    Produce { broker: Broker, topics: Vec<String>, source: Source, mode: Mode, expected: Expected, is_singly: bool },
    Consume { broker: Broker, topics: Vec<String>, expected: Expected },
    Parse { source: Source, count: u32 },
}

pub struct Worker {
    child: Child,
    orders: ChildStdin,
    reports: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    /// Returns once the worker is connected, and on a broker that keeps nothing, subscribed.
    pub async fn start(job: &Job) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = Child::spawn(command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()), Signal::KILL)?;
        let (orders, reports) = child.inner.stdin.take().zip(child.inner.stdout.take()).context("no pipes")?;
        let mut worker = Self { child, orders, reports: BufReader::new(ChildStdout::from_std(reports)?).lines() };
        worker.step(&serde_json::to_string(job)?).await?;
        Ok(worker)
    }

    pub async fn run(mut self) -> Result<Usage> {
        let meter = Meter::start(&self.child.process())?;
        self.step("work").await?;
        let usage = meter.stop()?;
        self.step("check").await?;
        Ok(usage)
    }

    async fn step(&mut self, order: &str) -> Result<()> {
        writeln!(self.orders, "{order}")?;
        self.reports.next_line().await?.map(drop).context("the baseline failed, as it said above")
    }
}

/// The worker's side.
pub async fn serve() -> Result<()> {
    match serde_json::from_str(&next_order()?)? {
        Job::Produce { broker, topics, source, mode, expected, is_singly: true } => {
            let (client, events) = (native::connect(&broker).await?, Events::new(&source)?);
            let mut producers = native::producers(&*client, &topics, expected.writers).await?;
            report()?;
            native::produce_in_step(&mut producers, &events, mode, topics.len(), expected, 1).await?;
            report()?;
        }
        Job::Produce { broker, topics, source, mode, expected, is_singly: false } => {
            let (client, mut events) = (native::connect(&broker).await?, Events::new(&source)?);
            let mut producer = client.producer(&topics, Aim::Throughput).await?;
            report()?;
            native::produce(&mut *producer, &mut events, mode, topics.len(), expected).await?;
            report()?;
        }
        Job::Consume { broker, topics, expected } => {
            let (client, mut checker) = (native::connect(&broker).await?, Checker::new(expected));
            // A reader starts to fetch as soon as it exists, and that is part of the work.
            if broker.keeps_events() {
                report()?;
            }
            let mut reader = client.reader(&topics, None).await?;
            if !broker.keeps_events() {
                report()?;
            }
            native::read_all(&mut *reader, &mut checker, drop).await?;
            report()?;
            native::read_aftermath(&mut *reader, &mut checker).await?;
        }
        Job::Parse { source, count } => {
            let mut events = Events::new(&source)?;
            report()?;
            parse(&mut events, count)?;
            report()?;
        }
    }
    report()
}

/// Onto a reused tape, the least that simd-json can do. It parses in place, so each line is a fresh copy.
fn parse(events: &mut Events, count: u32) -> Result<()> {
    let (mut buffers, mut spare) = (simd_json::Buffers::default(), simd_json::Tape::null());
    for sequence in 0..count {
        let mut tape = spare.reset();
        for line in events.fill(Tag { sequence, ..Tag::default() }, 1).lines_mut() {
            simd_json::fill_tape(line, &mut buffers, &mut tape)?;
        }
        spare = black_box(tape).reset();
    }
    Ok(())
}

fn report() -> Result<()> {
    writeln!(std::io::stdout())?;
    next_order().map(drop)
}

fn next_order() -> Result<String> {
    Ok(std::io::stdin().lines().next().context("the worker's parent has gone")??)
}
