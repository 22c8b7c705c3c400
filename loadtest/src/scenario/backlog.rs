//! A queue of the embedded broker that is far larger than the memory that it may take.

use anyhow::{Context, Result};

use super::publish::Publisher;
use super::topics::Topics;
use super::{consume, count};
use crate::check::Expected;
use crate::events::{Mode, Source};
use crate::report::{Meter, Metric, Sample};
use crate::rounds::{Rounds, Scenario};
use crate::subject::{Server, Subject, Subjects};

#[derive(clap::Args)]
pub struct Args {
    /// Events in the queue before any is read
    #[arg(long, value_name = "N", default_value_t = 5_000_000, value_parser = count())]
    events: u32,
    /// The size of an event
    #[arg(long, value_name = "BYTES", default_value_t = 300)]
    size: usize,
    #[command(flatten)]
    subjects: Subjects,
    #[command(flatten)]
    rounds: Rounds,
}

pub async fn run(args: Args) -> Result<()> {
    let title = format!("A backlog of {} events on disk, {} bytes", args.events, args.size);
    args.rounds.compare(title, args.subjects.list(&[])?, &args).await
}

impl Scenario for Args {
    const RESTARTS: bool = true;
    const ROUNDS: u32 = 1;

    async fn run(&self, subject: &Subject, server: Option<&Server>) -> Result<Sample> {
        let server = server.filter(|server| server.data_dir().is_some());
        let server = server.context("a backlog needs the embedded broker and --data-dir")?;
        Topics::with(subject, 1, 1, async |topics| {
            let expected = Expected { run: topics.run, writers: 1, each: self.events };
            let publisher = Publisher::new(server, &topics.names, &Source::Generated(self.size), Mode::Binary);
            topics.create_queue(server).await?;
            let meter = Meter::start(&server.process)?;
            publisher.upload(expected).await?;
            let (mut filling, held) = (meter.stop()?, server.process.resident()?);

            let meter = Meter::start(&server.process)?;
            let draining = consume::read(topics.open_queue(server, expected).await?, meter).await?;
            filling.peak = draining.peak;
            Ok(Sample::of_events(&filling, expected.total())
                .with(Metric::DrainedPerSecond, f64::from(self.events) / draining.elapsed.as_secs_f64())
                .with(Metric::Checked, f64::from(self.events))
                .with_memory(Metric::HeldMib, held))
        })
        .await
    }
}
