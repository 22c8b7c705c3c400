//! One NDJSON stream, with every line checked.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use memchr::memmem::FinderRev;
use tokio::time::timeout;

use crate::check::{AFTERMATH, Checker, Expected, PATIENCE, lane};
use crate::http::{Lines, Stream};
use crate::subject::{Server, Side};
use crate::tag::Tag;

const PARTITION: &str = "\"kafkapartition\":\"";

pub struct EventStream {
    stream: Stream,
    lines: Lines,
    checker: Checker,
    /// Only Kafka's topics have partitions here, so nothing else is searched for one.
    partition: Option<FinderRev<'static>>,
    /// The gateway's last words.
    fault: String,
}

impl EventStream {
    pub async fn open(server: &Server, topic: &str, options: &str, expected: Expected) -> Result<Self> {
        let (address, target) = server.locate(Side::Consume, topic, options);
        Ok(Self {
            stream: Stream::open(address, &target, "application/x-ndjson").await?,
            lines: Lines::default(),
            checker: Checker::new(expected),
            partition: (server.broker.kind == crate::broker::Kind::Kafka).then(|| FinderRev::new(PARTITION)),
            fault: String::new(),
        })
    }

    /// See [`Checker::owing_only`]. It must come before the first read.
    pub fn owing_only(self, answered: &[u32]) -> Self {
        Self { checker: Checker::owing_only(self.checker.expected(), answered), ..self }
    }

    /// Reads until every event has come or none comes any more. `first_sight` gets each event once.
    pub async fn read_all(&mut self, mut first_sight: impl FnMut(Tag)) -> Result<()> {
        while !self.checker.is_complete() {
            let Ok(is_open) = timeout(PATIENCE, self.read(&mut first_sight)).await else { break };
            ensure!(
                is_open? || self.checker.is_complete(),
                "the stream ended after {} events{}",
                self.checker.distinct(),
                self.fault
            );
        }
        Ok(())
    }

    /// Reads on a little for repeats, and gives the verdict.
    pub async fn read_aftermath(mut self) -> Result<()> {
        let end = Instant::now() + AFTERMATH;
        while let Ok(is_open) = tokio::time::timeout_at(end.into(), self.read(&mut drop)).await
            && is_open?
        {}
        self.checker.verdict()
    }

    /// Reads to its end a stream that may lack the oldest events, and says how many it had.
    pub async fn read_tail(mut self) -> Result<u64> {
        while self.read(&mut drop).await? {}
        self.checker.verdict_on_tail().context("in the history")?;
        Ok(self.checker.distinct())
    }

    async fn read(&mut self, first_sight: &mut impl FnMut(Tag)) -> Result<bool> {
        let Self { stream, lines, checker, partition, fault } = self;
        let mut see = |line: &[u8]| match Tag::find(line) {
            Some(tag) => {
                let after = partition.as_ref().and_then(|finder| Some(&line[finder.rfind(line)? + PARTITION.len()..]));
                let digits = after.and_then(|after| after.split(|&byte| byte == b'"').next());
                if checker.see(tag, lane(digits.unwrap_or_default(), 0)) {
                    first_sight(tag);
                }
            }
            None => *fault = format!(": {:.400}", String::from_utf8_lossy(line)),
        };
        let is_open = stream.body.next(|piece| lines.split(piece, &mut see)).await;
        is_open.with_context(|| format!("the stream broke{fault}"))
    }
}
