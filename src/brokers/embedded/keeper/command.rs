//! What other threads ask of the keeper. It obeys in the order sent.

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::brokers::embedded::hub::{Past, Verdict};
use crate::brokers::embedded::queues::{Acknowledgement, MemberId, Parcel, Profile, QueueId, Want};
use crate::brokers::embedded::subscriptions::Subscriptions;
use crate::brokers::{BrokerError, Lag, Tag};

pub enum Command {
    Write(Write),
    AddGroup { profile: Arc<Profile>, subscriptions: Subscriptions, backfill: Vec<Past>, done: Done },
    Commit(Done),
    Join(MemberId),
    Want(Want),
    Ack(Acknowledgement),
    Nack(MemberId, Vec<Tag>),
    Leave(MemberId, Option<Done>),
    Lag(QueueId, oneshot::Sender<Vec<Lag>>),
    Stop,
}

/// A publish or a transaction: all of it takes effect, or none.
#[derive(Default)]
pub struct Write {
    pub parcels: Vec<Parcel>,
    pub acks: Option<Acknowledgement>,
    /// Present if the write counts only once it is synced. Any other cannot fail.
    pub verdict: Option<Verdict>,
    /// Those whose direct subscribers wait for the verdict.
    pub topics: Vec<Arc<str>>,
    pub done: Option<Done>,
}

pub type Done = oneshot::Sender<Result<(), BrokerError>>;
pub type Confirmation = oneshot::Receiver<Result<(), BrokerError>>;

impl Write {
    pub fn size(&self) -> u64 {
        self.parcels.iter().map(|parcel| parcel.block.records.size()).sum()
    }
}

/// Waits for the keeper's answer, if there is one to wait for.
pub async fn confirmed(confirmation: Option<Confirmation>) -> Result<(), BrokerError> {
    let Some(confirmation) = confirmation else { return Ok(()) };
    confirmation.await.unwrap_or_else(|_| Err(BrokerError::Unknown(super::stopped().to_string())))
}
