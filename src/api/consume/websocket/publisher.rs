//! The frames of one socket on their way to the broker, singly or as a transaction.

use std::future::pending;
use std::time::Instant;

use bytes::Bytes;

use crate::api::{ApiError, Grant};
use crate::brokers::{BrokerError, Outcome};
use crate::engine::budget::Charge;
use crate::engine::publish::{Pipeline, PublishPlan, Staged, from_frame};
use crate::engine::{CommandError, Control};

pub struct Publisher {
    grant: Grant,
    plan: Result<PublishPlan, ApiError>,
    /// Failures are answered whether or not the client asked for results.
    errors_only: bool,
    /// Made with the first frame: most sockets only listen.
    pipeline: Option<Box<Pipeline>>,
    transaction: Option<Box<Transaction>>,
    /// The client may take the frames that it sends now to be part of a transaction.
    is_begin_refused: bool,
}

#[derive(Default)]
struct Transaction {
    staged: Staged,
    charge: Charge,
}

impl Publisher {
    pub fn new(grant: Grant, plan: Result<PublishPlan, ApiError>, publish_results: bool) -> Self {
        Self { grant, plan, errors_only: !publish_results, pipeline: None, transaction: None, is_begin_refused: false }
    }

    pub fn is_full(&self) -> bool {
        self.pipeline.as_ref().is_some_and(|pipeline| pipeline.is_full())
    }

    pub fn is_idle(&self) -> bool {
        self.pipeline.as_ref().is_none_or(|pipeline| pipeline.is_idle())
    }

    pub fn answers_every_frame(&self) -> bool {
        !self.errors_only
    }

    pub fn note_begin(&mut self, is_open: bool) {
        self.is_begin_refused = !is_open;
    }

    /// An error is the frame's only answer.
    pub fn push(&mut self, payload: Bytes, is_text: bool, control: Option<&mut Control>) -> Result<(), ApiError> {
        if self.is_begin_refused {
            return Err(ApiError::bad_request("`begin` was refused, so nothing is published until `rollback`"));
        }
        match control.filter(|control| control.is_in_transaction()) {
            Some(control) if self.grant.link().connection().capabilities().transactions => {
                self.stage(payload, is_text).inspect_err(|error| control.spoil(error.description()))
            }
            _ => self.send(payload, is_text),
        }
    }

    /// The next result lines. Dropping the future loses nothing.
    pub async fn results(&mut self) -> Vec<u8> {
        let Some(pipeline) = &mut self.pipeline else { return pending().await };
        let mut lines = Vec::new();
        let tally = pipeline.results(&mut lines).await;
        pipeline.take_latency().inspect(|&latency| self.grant.traffic().publish_latency(latency));
        self.grant.traffic().answered(tally);
        lines
    }

    /// Commits the subscription's transaction with the events staged in it, and gives their result lines.
    pub async fn commit(&mut self, control: &mut Control) -> (Vec<u8>, Result<(), ApiError>) {
        self.is_begin_refused = false;
        let Some(mut transaction) = self.transaction.take() else {
            return (Vec::new(), control.commit(Vec::new()).await.map(drop).map_err(Into::into));
        };
        if !transaction.staged.is_valid() {
            control.spoil("one of its events is invalid");
        }
        let began = Instant::now();
        let outcomes = control.commit(transaction.staged.batches()).await;
        self.grant.traffic().publish_latency(began.elapsed());
        let outcomes = outcomes.map_err(|error| match error {
            CommandError::Broker(error) => error,
            other => BrokerError::Refused(other.to_string()),
        });
        let answer = outcomes.as_ref().map(drop).map_err(|error| ApiError::publishing(error.clone()));
        (self.conclude(transaction.staged, outcomes), answer)
    }

    /// Forgets the staged events, and gives their result lines.
    pub fn roll_back(&mut self) -> Vec<u8> {
        self.is_begin_refused = false;
        let rolled_back = Err(BrokerError::Refused("rolled back".to_owned()));
        self.transaction.take().map(|transaction| self.conclude(transaction.staged, rolled_back)).unwrap_or_default()
    }

    fn send(&mut self, payload: Bytes, is_text: bool) -> Result<(), ApiError> {
        let (plan, link) = (self.plan.as_ref().map_err(ApiError::clone)?, self.grant.link());
        self.grant.traffic().received_bytes(payload.len() as u64);
        let pipeline = self.pipeline.get_or_insert_with(|| Box::new(Pipeline::new(link.clone(), self.errors_only)));
        pipeline.push(&plan.destination, from_frame(plan, link.connection(), payload, is_text));
        Ok(())
    }

    fn stage(&mut self, payload: Bytes, is_text: bool) -> Result<(), ApiError> {
        let Transaction { staged, charge } = &mut **self.transaction.get_or_insert_default();
        let (plan, connection) = (self.plan.as_ref().map_err(ApiError::clone)?, self.grant.link().connection());
        self.grant.traffic().received_bytes(payload.len() as u64);
        let max_bytes = connection.limits().max_transaction_bytes;
        if staged.bytes() > max_bytes {
            return Err(ApiError::too_large(format!("a transaction holds at most {max_bytes} bytes")));
        }
        staged.push(&plan.destination, from_frame(plan, connection, payload, is_text));
        charge.set(staged.bytes());
        Ok(())
    }

    /// The answer to `commit` or `rollback` speaks for all, so only a client that asked gets a line for each.
    fn conclude(&self, staged: Staged, outcomes: Result<Vec<Outcome>, BrokerError>) -> Vec<u8> {
        let mut lines = Vec::new();
        self.grant.traffic().answered(staged.write_results(outcomes, &mut lines));
        if self.errors_only { Vec::new() } else { lines }
    }
}
