//! The time from publish to delivery, through a server and between native clients.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;

use super::arrivals::Arrivals;
use super::publish::Publisher;
use super::read::EventStream;
use super::topics::Topics;
use super::{positive, seconds};
use crate::broker::Broker;
use crate::check::Checker;
use crate::events::{Events, Mode, Source};
use crate::native::{self, Aim, Receipt};
use crate::pace::{self, Pacer, Schedule};
use crate::report::{Meter, Metric, Sample};
use crate::rounds::{Rounds, Scenario};
use crate::subject::{Baseline, Server, Subject, Subjects};
use crate::tag::Tag;
use crate::threads::on_thread;

#[derive(clap::Args)]
pub struct Args {
    /// Events a second, evenly spaced
    #[arg(long, value_name = "N", default_value_t = 10_000.0, value_parser = positive)]
    rate: f64,
    /// How long a round publishes
    #[arg(long, default_value = "4", value_parser = seconds)]
    seconds: Duration,
    /// The size of an event
    #[arg(long, value_name = "BYTES", default_value_t = 300)]
    size: usize,
    #[command(flatten)]
    subjects: Subjects,
    #[command(flatten)]
    rounds: Rounds,
}

pub async fn run(args: Args) -> Result<()> {
    let title =
        format!("Publish to delivery, {} events a second for {:?}, {} bytes", args.rate, args.seconds, args.size);
    args.rounds.compare(title, args.subjects.list(&[Baseline::Bare])?, &args).await
}

impl Scenario for Args {
    async fn run(&self, subject: &Subject, server: Option<&Server>) -> Result<Sample> {
        let (schedule, source) = (Schedule::new(self.rate, 1, self.seconds), Source::Generated(self.size));
        Topics::with(subject, 1, 1, async |topics| match server {
            Some(server) => through(server, topics, schedule, &source).await,
            None => between_native_clients(topics, schedule, source).await,
        })
        .await
    }
}

async fn through(server: &Server, topics: &Topics, schedule: Schedule, source: &Source) -> Result<Sample> {
    let (run, expected) = (topics.run, schedule.expected(topics.run));
    let publisher = Publisher::new(server, &topics.names, source, Mode::Binary);
    let mut arrivals = Arrivals::new(expected)?;
    let mut stream = EventStream::open(server, &topics.names[0], "", expected).await?;
    publisher.prime().await?;
    let meter = Meter::start(&server.process)?;
    let publish = on_thread(async move || publisher.paced(schedule, run).await);
    tokio::try_join!(publish, stream.read_all(|tag| arrivals.record(tag, pace::now())))?;
    let usage = meter.stop()?;
    stream.read_aftermath().await?;
    Ok(arrivals.sample().with(Metric::CorePercent, usage.core_percent()))
}

/// The producer and the reader each have a thread, as the two HTTP clients of a server do.
async fn between_native_clients(topics: &Topics, schedule: Schedule, source: Source) -> Result<Sample> {
    let (broker, names, expected) = (topics.broker.clone(), topics.names.clone(), schedule.expected(topics.run));
    on_thread(async move || {
        let (mut arrivals, mut checker) = (Arrivals::new(expected)?, Checker::new(expected));
        let client = native::connect(&broker).await?;
        let mut reader = client.reader(&names, None).await?;
        let publish = on_thread(async move || produce(&broker, &names, &source, schedule, expected.run).await);
        let read = native::read_all(&mut *reader, &mut checker, |tag| arrivals.record(tag, pace::now()));
        tokio::try_join!(publish, read)?;
        native::read_aftermath(&mut *reader, &mut checker).await?;
        Ok(arrivals.sample())
    })
    .await
}

async fn produce(broker: &Broker, topics: &[String], source: &Source, schedule: Schedule, run: u32) -> Result<()> {
    let (client, mut events, mode) =
        (native::connect(broker).await?, Events::new(source)?, broker.settle(Mode::Binary));
    let mut producer = client.producer(topics, Aim::Latency).await?;
    // An event of no run goes first, as through a server.
    producer.send(0, events.fill(Tag::default(), 1), mode).await?.await?;
    let (mut pacer, mut receipts) = (Pacer::start(schedule, run)?, VecDeque::<Receipt>::new());
    while let Some(tag) = pacer.next().await? {
        receipts.push_back(producer.send(0, events.fill(tag, 1), mode).await?);
        while let Some(outcome) = receipts.front_mut().and_then(FutureExt::now_or_never) {
            outcome?;
            receipts.pop_front();
        }
    }
    for receipt in receipts {
        receipt.await?;
    }
    Ok(())
}
