//! Turns librdkafka's reports into outcomes, and sends again what failed only for its batch.

use std::rc::Rc;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::flights::{Flight, Flights};
use super::target::{ProduceTarget, Unsent};
use crate::brokers::kafka::binding;
use crate::brokers::kafka::errors::{denial_of, refused};
use crate::brokers::kafka::native::{Event, EventKind, Opaque, Record};
use crate::brokers::{Outcome, Receipt};

const LOG_PAUSE: Duration = Duration::from_secs(30);

impl Flights {
    pub fn hear(&mut self, event: Option<&Event<'_>>) {
        // Reported messages keep their room in librdkafka's queue until their event is gone.
        let Some(event) = event else { return self.send_waiting() };
        if let EventKind::Fault(fault) = event.kind() {
            self.broken |= fault.fatal;
            self.denial = self.denial.or(denial_of(fault.code).filter(|_| fault.fatal));
            if fault.code != Code::AllBrokersDown {
                self.note_trouble(fault.text.into_owned());
            }
        }
        self.round += 1;
        // The records of one event are of one topic. If Kafka has answered for them, they were one batch.
        let Some(first) = event.next_record() else { return };
        let target = Rc::clone(&self.flight(first.opaque().slot).target);
        target.has_answered.set(true);
        let (error, partition) = (first.error(), first.partition_index());
        // An abort can leave librdkafka's sequence numbers past those of the failed records, which fails the next
        // transaction.
        self.broken |= self.is_transactional && error.is_some();
        let pace = Rc::clone(&self.pace);
        let records = std::iter::once(first).chain(std::iter::from_fn(|| event.next_record())).inspect(|_| {
            pace.reported();
            target.gate.borrow_mut().reported();
        });
        if error.is_some_and(blames_batch) {
            return self.sort_out(&target, &records.collect::<Vec<_>>());
        }
        // librdkafka counts a batch's offsets up from the first, even when that is its negative mark for "none".
        let mut has_offsets = true;
        for record in records {
            has_offsets &= record.offset() >= 0;
            let Opaque { slot, index, .. } = record.opaque();
            self.settle(slot, index, self.judge(self.flight(slot), &record, has_offsets));
        }
        self.refuse_overtaken(&target, partition);
        if error == Some(Code::MessageTimedOut) {
            // Or each load would wait out a timeout of its own.
            for unsent in target.take_waiting() {
                self.refuse(&unsent, self.flight(unsent.slot).explain(Code::MessageTimedOut));
            }
        }
    }

    /// Every client reports each failed attempt to connect. Only producers log them, and seldom.
    fn note_trouble(&mut self, trouble: String) {
        if self.logged.is_none_or(|last| last.elapsed() >= LOG_PAUSE) {
            tracing::warn!("librdkafka: {trouble}");
            self.logged = Some(Instant::now());
        }
        self.trouble = Some(trouble);
    }

    /// Kafka has refused a batch for what it held. Where the gate knew the topic's rules, all of it is at fault.
    fn sort_out(&mut self, target: &Rc<ProduceTarget>, records: &[Record<'_>]) {
        let for_size = records[0].error().is_some_and(is_too_large);
        let keyless = records.iter().filter(|record| record.key().is_none()).count();
        let lacks_keys = !for_size && keyless == records.len() && target.gate.borrow().rules().needs_keys;
        // One record that can never be taken is the fault of its whole transaction.
        let is_final = records.len() == 1 || lacks_keys || (self.is_transactional && !for_size);
        if is_final || records.iter().any(Record::may_be_stored) {
            for record in records {
                let Opaque { slot, index, .. } = record.opaque();
                let outcome = match self.judge(self.flight(slot), record, false) {
                    Outcome::Invalid(_) if lacks_keys => {
                        Outcome::Invalid(format!("topic `{}` is compacted, so an event needs a key", target.name))
                    }
                    Outcome::Invalid(reason) if record.key().is_none() => {
                        Outcome::Invalid(format!("{reason}; if the topic is compacted, an event needs a key"))
                    }
                    other => other,
                };
                self.settle(slot, index, outcome);
            }
            return;
        }
        let is_mixed = (1..records.len()).contains(&keyless);
        let again = records.iter().map(|record| {
            let Opaque { slot, index, .. } = record.opaque();
            let (messages, partition) = (binding::copy(record), Some(record.partition_index()));
            Unsent { slot, first: index, messages, next: 0, partition, goes_alone: !for_size && !is_mixed }
        });
        let again: Vec<Unsent> = again.collect();
        if for_size {
            target.gate.borrow_mut().note_too_large(again.iter().flat_map(|unsent| unsent.messages.iter()));
        } else if is_mixed {
            target.gate.borrow_mut().suspect_missing_keys();
        }
        if self.is_transactional {
            return again.iter().for_each(|unsent| self.refuse(unsent, shared_a_batch(target)));
        }
        self.watch(target);
        target.returned.borrow_mut().extend(again);
    }

    /// Later records of the partition may be stored, so to send these again would change the order.
    fn refuse_overtaken(&mut self, target: &ProduceTarget, partition: i32) {
        let is_overtaken = |unsent: &mut Unsent| unsent.partition == Some(partition);
        let overtaken: Vec<Unsent> = target.returned.borrow_mut().extract_if(.., is_overtaken).collect();
        overtaken.iter().for_each(|unsent| self.refuse(unsent, shared_a_batch(target)));
    }

    fn judge(&self, flight: &Flight, record: &Record<'_>, has_offsets: bool) -> Outcome {
        let Some(code) = record.error() else {
            // librdkafka takes a batch's success as proof of the failed ones before it, since Kafka checks their sequence.
            // But a leader that has no record of the producer takes any sequence number for the first.
            if !has_offsets && !record.has_own_verdict() {
                let topic = &flight.target.name;
                return Outcome::Unknown(format!("Kafka confirmed later messages for `{topic}`, but not this one"));
            }
            let partition = u32::try_from(record.partition_index()).ok();
            // Kafka gives no offset under `acks=0`, nor always for a retry that it had stored already.
            let offset = has_offsets.then_some(record.offset() as u64);
            return Outcome::Stored(Receipt { partition, offset, ..flight.target.receipt.clone() });
        };
        let reason = match &self.trouble {
            Some(trouble) if code == Code::MessageTimedOut => {
                format!("{} (last seen: {trouble})", flight.explain(code))
            }
            _ => flight.explain(code),
        };
        // librdkafka takes "not the leader" for "not stored", though a leader that is deposed while it waits
        // for its replicas answers so too. A message that ends without a verdict may have met that.
        let no_verdict = matches!(
            code,
            Code::MessageTimedOut | Code::PurgeQueue | Code::PurgeInflight | Code::Unknown | Code::KafkaStorageError
        );
        let had_partition = record.partition_index() >= 0;
        if had_partition && (no_verdict || record.may_be_stored()) {
            Outcome::Unknown(reason)
        } else {
            flight.refusal_for(code, reason)
        }
    }
}

impl Flight {
    /// For a message that is certainly not stored.
    pub fn refusal(&self, code: Code) -> Outcome {
        self.refusal_for(code, self.explain(code))
    }

    pub fn explain(&self, code: Code) -> String {
        let topic = &self.target.name;
        match (code, self.partition) {
            (Code::UnknownTopic | Code::UnknownTopicOrPartition, _) => format!("topic `{topic}` does not exist"),
            (Code::UnknownPartition, Some(partition)) => format!("topic `{topic}` has no partition {partition}"),
            (Code::UnknownPartition, None) if self.is_placed => format!("topic `{topic}` has no such partition"),
            _ if is_too_large(code) => format!("the message is larger than topic `{topic}` allows"),
            (Code::MessageTimedOut, _) => format!("timed out waiting for Kafka to store the message in `{topic}`"),
            (Code::PurgeQueue | Code::PurgeInflight, _) => {
                format!("the link to Kafka was lost before it confirmed the message for `{topic}`")
            }
            _ => format!("Kafka did not take the message for `{topic}`: {code}"),
        }
    }

    fn refusal_for(&self, code: Code, reason: String) -> Outcome {
        match code {
            _ if is_too_large(code) => Outcome::TooLarge(reason),
            Code::UnknownPartition if self.partition.is_some() || self.is_placed => Outcome::Invalid(reason),
            Code::InvalidRecord | Code::InvalidTopic => Outcome::Invalid(reason),
            _ => refused(code, reason).into(),
        }
    }
}

fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

fn blames_batch(code: Code) -> bool {
    is_too_large(code) || matches!(code, Code::InvalidRecord | Code::InvalidDifferentRecord)
}

fn shared_a_batch(target: &ProduceTarget) -> String {
    format!("topic `{}` refused a batch that this message shared with others; send it again", target.name)
}
