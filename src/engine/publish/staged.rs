//! The events of a transaction, held until its end.

use std::sync::Arc;

use super::ledger::{Gathering, Ledger};
use super::results::ResultWriter;
use super::{Ingested, Tally};
use crate::brokers::{Batch, BrokerError, Destination, Outcome};
use crate::engine::Link;

#[derive(Default)]
pub struct Staged {
    errors_only: bool,
    gathering: Option<Gathering>,
    batches: Vec<Batch>,
    ledgers: Vec<Ledger>,
    bytes: usize,
    has_rejection: bool,
}

impl Staged {
    pub fn new(errors_only: bool) -> Self {
        Self { errors_only, ..Self::default() }
    }

    pub fn push(&mut self, destination: &Arc<Destination>, input: Ingested) {
        if self.gathering.as_ref().is_some_and(|gathering| !gathering.takes(destination)) {
            self.close_batch();
        }
        self.has_rejection |= input.event.is_err();
        self.bytes += self.gathering.get_or_insert_with(|| Gathering::new(destination, 1)).push(input);
    }

    /// The memory that the events take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.gathering.is_none() && self.ledgers.is_empty()
    }

    /// Whether every input is an event. If not, none may be published.
    pub fn is_valid(&self) -> bool {
        !self.has_rejection
    }

    /// Takes the messages out, to be given to the broker.
    pub fn batches(&mut self) -> Vec<Batch> {
        self.close_batch();
        std::mem::take(&mut self.batches)
    }

    /// Publishes all of the events or none, and appends their results.
    pub async fn commit(mut self, link: &Link, out: &mut Vec<u8>) -> Tally {
        let answer = if self.is_empty() {
            Ok(Vec::new())
        } else if self.is_valid() {
            link.transact(self.batches()).await
        } else {
            Err(BrokerError::Refused("not published, because another event of the transaction is invalid".to_owned()))
        };
        self.write_results(answer, out)
    }

    /// Appends a result for each input. An error is the result of every event.
    pub fn write_results(mut self, answer: Result<Vec<Outcome>, BrokerError>, out: &mut Vec<u8>) -> Tally {
        self.close_batch();
        let (outcomes, common) = match answer {
            Ok(outcomes) => (outcomes, None),
            Err(BrokerError::Unknown(cause)) => (Vec::new(), Some(Outcome::Unknown(cause))),
            Err(BrokerError::TooLarge(cause)) => (Vec::new(), Some(Outcome::TooLarge(cause))),
            Err(BrokerError::Invalid(cause)) => (Vec::new(), Some(Outcome::Invalid(cause.to_string()))),
            Err(refusal) => (Vec::new(), Some(Outcome::Refused(refusal.to_string()))),
        };
        let mut outcomes = outcomes.iter().chain(common.iter().cycle());
        let mut results = ResultWriter::new(out, self.errors_only);
        self.ledgers.iter().for_each(|ledger| ledger.answer(&mut outcomes, &mut results));
        results.tally
    }

    fn close_batch(&mut self) {
        if let Some((batch, ledger)) = self.gathering.take().map(Gathering::close) {
            self.batches.extend(batch);
            self.ledgers.push(ledger);
        }
    }
}
