//! kcat, writing the records of a run.

use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::broker::Broker;
use crate::check::Expected;
use crate::events::{Events, Mode};
use crate::native::kafka_properties;
use crate::process::Child;
use crate::report::Usage;
use crate::tag::Tag;

/// kcat gives all records the same headers, so all have the first one's id.
pub async fn produce(
    broker: &Broker,
    topics: &[String],
    events: &mut Events,
    mode: Mode,
    Expected { run, each, .. }: Expected,
) -> Result<Usage> {
    ensure!(topics.len() == 1, "kcat writes to one topic");
    let mut payloads = BufWriter::new(NamedTempFile::new()?);
    for sequence in 0..each {
        for record in events.fill(Tag { run, sequence, ..Tag::default() }, 1).records(mode) {
            payloads.write_all(record.payload)?;
            payloads.write_all(b"\n")?;
        }
    }
    let payloads = payloads.into_inner()?;

    // In a file, a password is hidden from other users.
    let mut config = NamedTempFile::new()?;
    for (name, value) in kafka_properties(&broker.url)? {
        writeln!(config, "{name}={value}")?;
    }
    let mut command = Command::new("kcat");
    command.args(["-P", "-q", "-t", &topics[0], "-F"]).arg(config.path());
    let record = events.records(mode).next().context("there are no events")?;
    for (name, value) in record.attributes().chain([("content-type", record.content_type)]) {
        command.args(["-H", &format!("{name}={value}")]);
    }
    let start = Instant::now();
    let cpu = Child::spawn(command.arg("-l").arg(payloads.path()), Signal::KILL)?.finish().await?;
    Ok(Usage { cpu, elapsed: start.elapsed(), peak: None })
}
