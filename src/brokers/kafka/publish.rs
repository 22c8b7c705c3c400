//! Hands batches to a producer, and gathers its reports into their outcomes.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, spawn_blocking, spawn_local};

use super::config::Config;
use super::handle::Handle;
use super::native::{Event, Kind, Owned, Receipt, Record, Topic};
use super::pace::Pace;
use super::runs::Runs;
use super::{PARTITION, binding};
use crate::brokers::{Batch, BrokerError, Details, Outcome};

/// librdkafka never forgets a topic, and asks after a missing one every second.
const MAX_TOPICS: usize = 4096;
const LOG_PAUSE: Duration = Duration::from_secs(30);

pub struct Producer {
    pub handle: Handle<BaseProducer>,
    flights: Rc<RefCell<Flights>>,
    targets: RefCell<HashMap<String, Rc<Target>>>,
    hurrier: Option<AbortHandle>,
    /// The user has named no partitioner.
    heeds_runs: bool,
}

struct Target {
    name: String,
    topic: Topic,
    runs: Runs,
    has_answered: Cell<bool>,
    details: Details,
}

/// The batches that have no answer yet.
#[derive(Default)]
struct Flights {
    slots: Vec<Option<Flight>>,
    free: Vec<usize>,
    /// What librdkafka has not taken yet because its queue is full or [`Pace`] holds it, oldest first.
    waiting: VecDeque<Unsent>,
    pace: Rc<Pace>,
    /// Counts Kafka's answers, each of which lets what is queued leave.
    round: u64,
    /// The latest trouble with a connection, which is the likely cause of a timeout.
    trouble: Option<String>,
    logged: Option<Instant>,
    broken: bool,
}

struct Flight {
    target: Rc<Target>,
    partition: Option<i32>,
    outcomes: Vec<Outcome>,
    unanswered: usize,
    answer: oneshot::Sender<Vec<Outcome>>,
}

struct Unsent {
    slot: usize,
    batch: Batch,
    next: usize,
}

impl Producer {
    pub async fn open(config: &Arc<Config>, settings: ClientConfig) -> Result<Rc<Self>, BrokerError> {
        let heeds_runs = settings.get("partitioner").is_none();
        let flights = Rc::new(RefCell::new(Flights::default()));
        let listening = Rc::clone(&flights);
        let handle = Handle::open(config, settings, move |event| listening.borrow_mut().hear(event)).await?;
        let start = || spawn_local(keep_hurrying(Arc::clone(handle.client()), Rc::clone(&flights))).abort_handle();
        let hurrier = config.hurries().then(start);
        Ok(Rc::new(Self { handle, flights, targets: RefCell::default(), hurrier, heeds_runs }))
    }

    /// The batch is on its way when this returns.
    pub fn publish(self: &Rc<Self>, batch: Batch) -> impl Future<Output = Vec<Outcome>> + use<> {
        let count = batch.messages.len();
        let (answer, outcomes) = oneshot::channel();
        let name = batch.destination.topic.as_deref().unwrap_or_default();
        match self.target(name) {
            Some(target) if count > 0 => self.flights.borrow_mut().launch(target, batch, answer),
            _ => drop(answer.send(vec![Outcome::Refused(format!("`{name}` is no name for a topic")); count])),
        }
        let producer = Rc::clone(self);
        async move {
            let outcomes = outcomes.await;
            drop(producer);
            outcomes.expect("the producer was kept, and it answers every batch")
        }
    }

    /// Ends all that is under way now, instead of at its timeout.
    pub async fn give_up(&self) {
        self.flights.borrow_mut().refuse_waiting();
        self.handle.call(|producer| producer.purge(PurgeConfig::default().queue().inflight())).await;
    }

    /// Whether a new producer should take over.
    pub fn is_spent(&self) -> bool {
        self.flights.borrow().broken || self.targets.borrow().len() > MAX_TOPICS
    }

    pub fn is_idle(&self) -> bool {
        let flights = self.flights.borrow();
        flights.free.len() == flights.slots.len()
    }

    fn target(&self, name: &str) -> Option<Rc<Target>> {
        let mut targets = self.targets.borrow_mut();
        if let Some(target) = targets.get(name) {
            return Some(Rc::clone(target));
        }
        let topic = Topic::new(self.handle.client(), name, self.heeds_runs)?;
        let details = Details::default().text("topic", name);
        let target = Rc::new(Target {
            name: name.to_owned(),
            topic,
            runs: Runs::default(),
            has_answered: Cell::new(false),
            details,
        });
        targets.insert(name.to_owned(), Rc::clone(&target));
        Some(target)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.hurrier.iter().for_each(AbortHandle::abort);
    }
}

async fn keep_hurrying(client: Arc<Owned<BaseProducer>>, flights: Rc<RefCell<Flights>>) {
    let pace = Rc::clone(&flights.borrow().pace);
    loop {
        let client = Arc::clone(&client);
        pace.when_due(|patience| spawn_blocking(move || client.hurry(patience))).await;
        flights.borrow_mut().send_waiting();
    }
}

impl Flights {
    fn launch(&mut self, target: Rc<Target>, batch: Batch, answer: oneshot::Sender<Vec<Outcome>>) {
        let count = batch.messages.len();
        let partition = batch.destination.options.integer(PARTITION).map(|index| index as i32);
        let outcomes = std::iter::repeat_with(|| Outcome::Unknown(String::new())).take(count).collect();
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(Flight { target, partition, outcomes, unanswered: count, answer });
        self.waiting.push_back(Unsent { slot, batch, next: 0 });
        self.send_waiting();
    }

    fn send_waiting(&mut self) {
        self.fill_queue();
        self.pace.review();
    }

    fn fill_queue(&mut self) {
        while let Some(mut unsent) = self.waiting.pop_front_if(|unsent| self.pace.admits(unsent.batch.messages.len())) {
            // Or librdkafka would read the clock for each record.
            let time_ms = chrono::Utc::now().timestamp_millis();
            while let Some(message) = unsent.batch.messages.get(unsent.next) {
                let Flight { target, partition, .. } = self.flight(unsent.slot);
                let run = if message.key().is_none() { target.runs.next(self.round) } else { 0 };
                let receipt =
                    Receipt { slot: unsent.slot, index: unsent.next, run, knows_leaders: target.has_answered.get() };
                let headers = binding::headers(message);
                match target.topic.send(*partition, message.key(), message.payload(), headers, time_ms, receipt) {
                    Ok(()) => self.pace.queued(),
                    // The next report makes room. With none to come, the message is larger than the queue.
                    Err(Code::QueueFull) if self.pace.has_unreported() => return self.waiting.push_front(unsent),
                    Err(code) => {
                        let reason = self.flight(unsent.slot).explain(code);
                        self.settle(unsent.slot, unsent.next, Outcome::Refused(reason));
                    }
                }
                unsent.next += 1;
            }
        }
    }

    fn refuse_waiting(&mut self) {
        while let Some(Unsent { slot, batch, next }) = self.waiting.pop_front() {
            let reason = self.flight(slot).explain(Code::PurgeQueue);
            (next..batch.messages.len()).for_each(|index| self.settle(slot, index, Outcome::Refused(reason.clone())));
        }
    }

    fn hear(&mut self, event: Option<&Event<'_>>) {
        // Reported messages keep their room in librdkafka's queue until their event is gone.
        let Some(event) = event else { return self.send_waiting() };
        if let Kind::Fault(fault) = event.kind() {
            self.broken |= fault.fatal;
            if fault.code != Code::AllBrokersDown {
                self.note_trouble(fault.text.into_owned());
            }
        }
        self.round += 1;
        // librdkafka counts a batch's offsets up from the first, even when that is its negative mark for "none".
        let mut has_offsets = true;
        while let Some(record) = event.next_record() {
            has_offsets &= record.offset() >= 0;
            let Receipt { slot, index, .. } = record.receipt();
            let outcome = self.judge(self.flight(slot), &record, has_offsets);
            self.flight(slot).target.has_answered.set(true);
            self.pace.reported();
            self.settle(slot, index, outcome);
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

    fn judge(&self, flight: &Flight, record: &Record<'_>, has_offsets: bool) -> Outcome {
        let Some(code) = record.error() else {
            let details = flight.target.details.clone().number("partition", record.partition());
            // Kafka gives no offset under `acks=0`, nor always for a retry that it had stored already.
            return Outcome::Stored(if has_offsets { details.number("offset", record.offset()) } else { details });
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
        let had_partition = record.partition() >= 0;
        if had_partition && (no_verdict || record.may_be_stored()) {
            Outcome::Unknown(reason)
        } else {
            Outcome::Refused(reason)
        }
    }

    fn settle(&mut self, slot: usize, index: usize, outcome: Outcome) {
        let landed = self.slots[slot].take_if(|flight| {
            flight.outcomes[index] = outcome;
            flight.unanswered -= 1;
            flight.unanswered == 0
        });
        if let Some(flight) = landed {
            self.free.push(slot);
            let _ = flight.answer.send(flight.outcomes);
        }
    }

    fn flight(&self, slot: usize) -> &Flight {
        self.slots[slot].as_ref().expect("a batch keeps its slot until every message has an outcome")
    }
}

impl Flight {
    fn explain(&self, code: Code) -> String {
        let topic = &self.target.name;
        match (code, self.partition) {
            (Code::UnknownTopic | Code::UnknownTopicOrPartition, _) => format!("topic `{topic}` does not exist"),
            (Code::UnknownPartition, Some(partition)) => format!("topic `{topic}` has no partition {partition}"),
            (Code::MessageSizeTooLarge, _) => format!("the message is larger than topic `{topic}` allows"),
            (Code::MessageTimedOut, _) => format!("timed out waiting for Kafka to store the message in `{topic}`"),
            (Code::PurgeQueue | Code::PurgeInflight, _) => {
                format!("the link to Kafka was lost before it confirmed the message for `{topic}`")
            }
            _ => format!("Kafka did not take the message for `{topic}`: {code}"),
        }
    }
}
