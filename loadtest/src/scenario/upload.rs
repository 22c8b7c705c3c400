//! One request far larger than the memory that it may take.

use anyhow::{Context, Result};

use super::positive;
use super::publish::Publisher;
use super::topics::Topics;
use crate::check::Expected;
use crate::events::{Mode, Source};
use crate::report::{Meter, Metric, Sample};
use crate::rounds::{Rounds, Scenario};
use crate::subject::{Server, Subject, Subjects};

#[derive(clap::Args)]
pub struct Args {
    /// The size of the request; the broker needs as much room
    #[arg(long, value_name = "N", default_value_t = 10.0, value_parser = positive)]
    gigabytes: f64,
    /// The size of an event
    #[arg(long, value_name = "BYTES", default_value_t = 300)]
    size: usize,
    #[command(flatten)]
    subjects: Subjects,
    #[command(flatten)]
    rounds: Rounds,
}

pub async fn run(args: Args) -> Result<()> {
    let title = format!("One upload of {} GB, in events of {} bytes", args.gigabytes, args.size);
    args.rounds.compare(title, args.subjects.list(&[])?, &args).await
}

impl Scenario for Args {
    const RESTARTS: bool = true;
    const ROUNDS: u32 = 1;

    async fn run(&self, subject: &Subject, server: Option<&Server>) -> Result<Sample> {
        let server = server.context("only a server takes uploads")?;
        Topics::with(subject, 1, 3, async |topics| {
            let each = (self.gigabytes * 1e9 / (self.size as f64 + 1.0)).ceil() as u32;
            let expected = Expected { run: topics.run, writers: 1, each };
            let publish = async {
                let publisher = Publisher::new(server, &topics.names, &Source::Generated(self.size), Mode::Binary);
                let meter = Meter::start(&server.process)?;
                publisher.upload(expected).await?;
                meter.stop()
            };
            let (usage, checked) = match server.data_dir() {
                // Retention may take the start of so large an upload from the history, but not from a queue.
                Some(_) => topics.audit_by_queue(server, expected, publish).await?,
                None => topics.audit(Some(server), expected, publish).await?,
            };
            Ok(Sample::of_events(&usage, expected.total()).with(Metric::Checked, checked as f64))
        })
        .await
    }
}
