//! A shard's way to one connection's client on its broker thread.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::spawn_local;

use super::broker_thread::{FarEnd, Job};
use super::budget::Charge;
use super::feed::Taps;
use super::{BrokerThread, Connection, ConnectionState};
use crate::brokers::{Batch, BrokerError, Client, Lag, Outcome};
use crate::event::Message;

/// The events of one shard that a connection's broker may have unanswered.
const IN_FLIGHT_BYTES: usize = 32 << 20;

/// It connects in the background from the moment it is opened, and disconnects when dropped.
pub struct Link {
    connection: Arc<Connection>,
    state: watch::Receiver<ConnectionState>,
    outbox: Rc<Outbox>,
    in_flight: Arc<Semaphore>,
    taps: Taps,
    _thread: BrokerThread,
}

struct Outbox {
    jobs: RefCell<Vec<Job>>,
    far_end: mpsc::UnboundedSender<Vec<Job>>,
}

/// The outcomes of a batch that has been handed over. Dropping it does not call the batch back.
pub struct PendingOutcomes {
    reply: oneshot::Receiver<Vec<Outcome>>,
    count: usize,
}

impl Link {
    /// Call this on the shard that will use the link.
    pub fn open(connection: &Arc<Connection>, thread: &BrokerThread) -> Rc<Self> {
        let (far_end, jobs) = mpsc::unbounded_channel();
        let far_state = connection.add_link();
        let state = far_state.subscribe();
        thread.adopt(FarEnd { connection: Arc::clone(connection), state: far_state, jobs });
        Rc::new(Self {
            connection: Arc::clone(connection),
            state,
            outbox: Rc::new(Outbox { jobs: RefCell::default(), far_end }),
            in_flight: Arc::new(Semaphore::new(IN_FLIGHT_BYTES)),
            taps: Taps::default(),
            _thread: thread.clone(),
        })
    }

    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    pub fn require_connected(&self) -> Result<(), BrokerError> {
        let state = *self.state.borrow();
        if state == ConnectionState::Connected { Ok(()) } else { Err(self.connection.unavailable()) }
    }

    /// Resolves once the first attempt to connect has ended, well or not.
    pub async fn first_attempt(&self) {
        let _ = self.state.clone().wait_for(|state| *state != ConnectionState::Connecting).await;
    }

    /// Waits while the broker has too much unanswered, then hands the batch over. Batches reach
    /// the broker in the order that these calls return; one dropped before that is not sent.
    pub async fn publish(&self, batch: Batch) -> PendingOutcomes {
        let count = batch.messages.len();
        let bytes = batch.messages.iter().map(Message::size).sum::<usize>().min(IN_FLIGHT_BYTES);
        let room = (Charge::new(bytes), Arc::clone(&self.in_flight).acquire_many_owned(bytes as u32).await);
        let (answer, reply) = oneshot::channel();
        self.send(Box::new(move |client| match client {
            Ok(client) => {
                let outcomes = client.publish(batch);
                spawn_local(async move {
                    let _ = answer.send(outcomes.await);
                    drop(room);
                });
            }
            Err(error) => drop(answer.send(vec![Outcome::Refused(error.to_string()); count])),
        }));
        PendingOutcomes { reply, count }
    }

    /// See [`Client::transact`].
    pub async fn transact(&self, batches: Vec<Batch>) -> Result<Vec<Outcome>, BrokerError> {
        self.call(async move |client| client.transact(batches).await).await
    }

    pub async fn lag(&self, group: String, topic: Option<String>) -> Result<Vec<Lag>, BrokerError> {
        self.call(async move |client| client.lag(&group, topic.as_deref()).await).await
    }

    pub(super) fn taps(&self) -> &Taps {
        &self.taps
    }

    /// Runs `work` on the broker thread, to its end even if the caller leaves.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Rc<dyn Client>) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, BrokerError> {
        let (answer, reply) = oneshot::channel();
        self.spawn(async move |client| drop(answer.send(async { work(client?).await }.await)));
        reply.await.unwrap_or_else(|_| Err(client_failed()))
    }

    /// Starts `work` on the broker thread, with the client or the reason why there is none.
    pub(super) fn spawn(&self, work: impl AsyncFnOnce(Result<Rc<dyn Client>, BrokerError>) + Send + 'static) {
        self.send(Box::new(move |client| drop(spawn_local(async move { work(client).await }))));
    }

    /// A hand-over costs about 19 µs, so all jobs of one turn of the shard's loop share one: the
    /// task that makes it runs behind every task that is ready now.
    fn send(&self, job: Job) {
        let mut jobs = self.outbox.jobs.borrow_mut();
        jobs.push(job);
        if jobs.len() == 1 {
            let outbox = Rc::clone(&self.outbox);
            monoio::spawn(async move { drop(outbox.far_end.send(outbox.jobs.take())) });
        }
    }
}

impl Future for PendingOutcomes {
    type Output = Vec<Outcome>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Vec<Outcome>> {
        let count = self.count;
        Pin::new(&mut self.reply).poll(context).map(|reply| match reply {
            Ok(outcomes) if outcomes.len() == count => outcomes,
            _ => vec![Outcome::Unknown(client_failed().to_string()); count],
        })
    }
}

pub(super) fn client_failed() -> BrokerError {
    BrokerError::Unknown("the broker's client failed without an answer; the gateway's log has the cause".to_owned())
}
