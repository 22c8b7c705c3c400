//! Sends each command to the node that has its key.
//!
//! A slot has one round of commands under way, and those that come meanwhile make up the next. So none can overtake
//! one that is being redirected.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use redis::Pipeline;
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use super::round::{self, Reply};
use super::slot::{key_of, slot_of};
use super::topology::Topology;
use crate::brokers::BrokerError;
use crate::brokers::kit::Address;
use crate::brokers::redis::connection::{Connection, Role};
use crate::brokers::redis::monitor::closed;
use crate::brokers::redis::server::{Server, check_role, hello};

type Opening = Shared<LocalBoxFuture<'static, Result<Rc<Connection>, BrokerError>>>;

pub struct Router {
    pub topology: Rc<Topology>,
    /// A pinned router stays with a slot's node until that node, still a primary, says that the slot has moved.
    pins: Option<RefCell<HashMap<u16, Rc<Address>>>>,
    connections: RefCell<HashMap<Rc<Address>, Opening>>,
    /// The calls that wait, for each slot that has a round under way. The engine bounds what is in flight.
    queues: RefCell<HashMap<u16, Vec<Call>>>,
}

/// Those commands of a pipeline that are for one slot.
struct Call {
    pipeline: Rc<Pipeline>,
    indexes: Vec<usize>,
    replies: oneshot::Sender<Vec<(usize, Reply)>>,
}

impl Router {
    /// It follows failovers, and connects again.
    pub fn new(topology: &Rc<Topology>) -> Rc<Self> {
        Self::with_pins(topology, None)
    }

    pub fn pinned(topology: &Rc<Topology>) -> Rc<Self> {
        Self::with_pins(topology, Some(RefCell::default()))
    }

    /// Queues the commands before it returns. Each gets a reply.
    pub fn send(self: &Rc<Self>, pipeline: Pipeline) -> impl Future<Output = Vec<Reply>> + use<> {
        let (pipeline, mut by_slot) = (Rc::new(pipeline), BTreeMap::<u16, Vec<usize>>::new());
        for (index, command) in pipeline.cmd_iter().enumerate() {
            by_slot.entry(slot_of(key_of(command))).or_default().push(index);
        }
        let mut queues = self.queues.borrow_mut();
        let parts = Vec::from_iter(by_slot.into_iter().map(|(slot, indexes)| {
            let (replies, part) = oneshot::channel();
            let queue = queues.entry(slot).or_insert_with(|| {
                spawn_local(Rc::clone(self).drain(slot));
                Vec::new()
            });
            queue.push(Call { pipeline: Rc::clone(&pipeline), indexes, replies });
            part
        }));
        let mut replies = vec![Reply::Lost(closed()); pipeline.len()];
        async move {
            for part in parts {
                part.await.into_iter().flatten().for_each(|(index, reply)| replies[index] = reply);
            }
            replies
        }
    }

    pub async fn connection(&self, address: &Rc<Address>) -> Result<Rc<Connection>, BrokerError> {
        let connection = self.opening(address).await.and_then(|it| it.ended().map_or(Ok(it), Err));
        connection.inspect_err(|_| self.topology.refresh_soon())
    }

    pub async fn connection_for(&self, key: &str) -> Result<Rc<Connection>, BrokerError> {
        self.connection(&self.owner(slot_of(key.as_bytes()))?).await
    }

    pub(super) fn owner(&self, slot: u16) -> Result<Rc<Address>, BrokerError> {
        let Some(pins) = &self.pins else { return self.topology.owner(slot) };
        let pinned = pins.borrow().get(&slot).cloned();
        let owner = pinned.map_or_else(|| self.topology.owner(slot), Ok)?;
        pins.borrow_mut().insert(slot, Rc::clone(&owner));
        Ok(owner)
    }

    /// `node` has answered `MOVED`, as it does too once it has become a replica.
    pub(super) async fn follow(&self, slot: u16, node: &Rc<Connection>, owner: Address) -> Result<(), BrokerError> {
        let owner = Rc::new(owner);
        self.topology.note_move(slot, &owner);
        if let Some(pins) = &self.pins {
            check_role(node.ask(hello(redis::ProtocolVersion::RESP2)).await?, self.topology.config.mode)?;
            pins.borrow_mut().insert(slot, owner);
        }
        Ok(())
    }

    fn with_pins(topology: &Rc<Topology>, pins: Option<RefCell<HashMap<u16, Rc<Address>>>>) -> Rc<Self> {
        let topology = Rc::clone(topology);
        Rc::new(Self { topology, pins, connections: RefCell::default(), queues: RefCell::default() })
    }

    fn opening(&self, address: &Rc<Address>) -> Opening {
        let is_dead = |opening: &Opening| match opening.peek() {
            Some(Ok(connection)) => connection.ended().is_some(),
            opened => opened.is_some(),
        };
        let mut connections = self.connections.borrow_mut();
        if let Some(opening) = connections.get(address).filter(|opening| self.pins.is_some() || !is_dead(opening)) {
            return opening.clone();
        }
        if self.pins.is_none() {
            connections.retain(|_, opening| !is_dead(opening));
        }
        let role = if self.pins.is_some() { Role::Primary } else { Role::Any };
        let (topology, primary) = (Rc::clone(&self.topology), Rc::clone(address));
        let replicas_needed = Box::new(move || topology.replicas_needed(&primary));
        let server = Server { replicas_needed, ..Server::at(&self.topology.config, address) };
        let opening = Connection::open(Rc::new(server), role);
        let opening = opening.boxed_local().shared();
        // It goes on if its caller leaves.
        spawn_local(opening.clone().map(drop));
        connections.insert(Rc::clone(address), opening.clone());
        opening
    }

    async fn drain(self: Rc<Self>, slot: u16) {
        while let Some(calls) = self.next_calls(slot) {
            let commands = calls
                .iter()
                .flat_map(|call| call.indexes.iter().filter_map(|index| call.pipeline.cmd_iter().nth(*index)));
            let mut replies = round::run(&self, slot, &Vec::from_iter(commands)).await.into_iter();
            for call in calls {
                let _ = call.replies.send(call.indexes.into_iter().zip(&mut replies).collect());
            }
        }
    }

    fn next_calls(&self, slot: u16) -> Option<Vec<Call>> {
        let mut queues = self.queues.borrow_mut();
        let calls = queues.remove(&slot).filter(|calls| !calls.is_empty())?;
        queues.insert(slot, Vec::new());
        Some(calls)
    }
}
