//! Inputs that follow each other: their messages, and what must be kept to answer them in order.

use std::sync::Arc;

use super::results::ResultWriter;
use super::{Ingested, Place, Rejection};
use crate::brokers::{Batch, Destination, Outcome};

const MAX_INPUTS: usize = 100;
const MAX_BYTES: usize = 512 * 1024;

/// A batch that is being filled.
pub(super) struct Gathering {
    batch: Batch,
    ledger: Ledger,
}

/// What stays on the shard while a batch is with the broker.
#[derive(Default)]
pub(super) struct Ledger {
    entries: Vec<(Place, Entry)>,
    /// The ids of the messages, end to end.
    ids: String,
    bytes: usize,
}

enum Entry {
    Sent { id_end: usize },
    Rejected(Rejection),
}

impl Gathering {
    pub fn new(destination: &Arc<Destination>, expected: usize) -> Self {
        let ledger =
            Ledger { entries: Vec::with_capacity(expected), ids: String::with_capacity(expected * 36), bytes: 0 };
        Self { batch: Batch { destination: Arc::clone(destination), messages: Vec::with_capacity(expected) }, ledger }
    }

    #[inline]
    pub fn takes(&self, destination: &Arc<Destination>) -> bool {
        self.ledger.inputs() < MAX_INPUTS && self.ledger.bytes < MAX_BYTES && self.batch.destination == *destination
    }

    /// Gives the bytes that the input holds.
    #[inline]
    pub fn push(&mut self, Ingested { event, place }: Ingested) -> usize {
        let (entry, bytes) = match event {
            Ok(event) => {
                let bytes = event.size();
                self.ledger.ids.push_str(event.id());
                self.batch.messages.push(event.into_message());
                (Entry::Sent { id_end: self.ledger.ids.len() }, bytes)
            }
            Err(rejection) => {
                let bytes = size_of::<(Place, Entry)>() + rejection.description.len();
                (Entry::Rejected(rejection), bytes)
            }
        };
        self.ledger.entries.push((place, entry));
        self.ledger.bytes += bytes;
        bytes
    }

    /// No batch if every input was rejected.
    pub fn close(self) -> (Option<Batch>, Ledger) {
        (Some(self.batch).filter(|batch| !batch.messages.is_empty()), self.ledger)
    }
}

impl Ledger {
    pub fn inputs(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes one of `outcomes` for each message.
    pub fn answer<'o>(&self, outcomes: &mut impl Iterator<Item = &'o Outcome>, results: &mut ResultWriter<'_>) {
        results.expect(self.inputs());
        let mut id_start = 0;
        for (place, entry) in &self.entries {
            match entry {
                Entry::Rejected(rejection) => results.rejection(rejection, *place),
                Entry::Sent { id_end } => {
                    let id = &self.ids[std::mem::replace(&mut id_start, *id_end)..*id_end];
                    match outcomes.next() {
                        Some(outcome) => results.outcome(id, *place, outcome),
                        None => results.outcome(id, *place, &Outcome::Unknown("the broker gave no answer".to_owned())),
                    }
                }
            }
        }
    }
}
