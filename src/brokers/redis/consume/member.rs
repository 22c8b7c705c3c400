//! Where a member of a group gets entries: its own from an earlier life, others' that are idle, new ones.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use tokio::time::Instant;

use super::holdings::{Held, Holdings};
use super::membership;
use super::reader::Reader;
use crate::brokers::redis::binding;
use crate::brokers::redis::entry::{Entry, EntryId};
use crate::brokers::redis::session::{parse, unexpected_answer};
use crate::brokers::{BrokerError, Delivery};

/// How often a member looks for idle entries, and so the longest that it waits for new ones.
const CLAIM_PERIOD: Duration = Duration::from_millis(500);

pub struct Member {
    pub reader: Reader,
    pub group: String,
    pub name: String,
    pub claim_min_idle: Duration,
    pub holdings: RefCell<Holdings>,
    /// Held, and not yet handed over.
    pub ready: RefCell<VecDeque<Delivery>>,
    /// The streams in which this name may have pending entries from before, and from which id on.
    pub inherited: RefCell<Vec<(Arc<str>, EntryId)>>,
    next_claim: Cell<Instant>,
}

/// A row of `XPENDING`: the entry, its owner, its idle time and how often it was delivered.
type Pending = (EntryId, Vec<u8>, u64, u64);

impl Member {
    pub fn new(reader: Reader, group: &str, name: String, claim_min_idle: Duration) -> Self {
        Self {
            reader,
            group: group.to_owned(),
            holdings: RefCell::new(Holdings::new(group, &name)),
            name,
            claim_min_idle,
            ready: RefCell::default(),
            inherited: RefCell::default(),
            next_claim: Cell::new(Instant::now()),
        }
    }

    /// Takes one step, which may add about `count` entries to `ready`.
    pub async fn gather(&self, streams: &BTreeSet<Arc<str>>, count: usize) -> Result<(), BrokerError> {
        let inherited = self.inherited.borrow_mut().pop();
        if let Some((stream, from)) = inherited {
            self.inherit(stream, from, count).await
        } else if self.next_claim.get() <= Instant::now() {
            self.claim_idle(streams, count).await
        } else {
            self.read_new(streams, count).await
        }
    }

    pub fn claim_soon(&self) {
        self.next_claim.set(Instant::now());
    }

    async fn inherit(&self, stream: Arc<str>, from: EntryId, count: usize) -> Result<(), BrokerError> {
        let mut command = redis::cmd("XPENDING");
        command.arg(&*stream).arg(&self.group).arg(from).arg("+").arg(count).arg(&self.name);
        let rows = self.pending(&mut command).await?;
        if let Some((last, ..)) = rows.last() {
            self.inherited.borrow_mut().push((Arc::clone(&stream), last.next()));
        }
        self.claim(&stream, &rows, 0).await
    }

    async fn claim_idle(&self, streams: &BTreeSet<Arc<str>>, count: usize) -> Result<(), BrokerError> {
        self.next_claim.set(Instant::now() + CLAIM_PERIOD);
        let (session, min_idle_ms) = (&self.reader.session, self.claim_min_idle.as_millis() as u64);
        for stream in streams {
            membership::check_position(session, stream, &self.group).await?;
            let mut command = redis::cmd("XPENDING");
            command.arg(&**stream).arg(&self.group).arg("IDLE").arg(min_idle_ms).arg("-").arg("+").arg(count);
            let rows = self.pending(&mut command).await?;
            if rows.is_empty() {
                continue;
            }
            self.claim(stream, &rows, min_idle_ms).await?;
            let owners: BTreeSet<&[u8]> = rows.iter().map(|(_, owner, ..)| owner.as_slice()).collect();
            for owner in owners.into_iter().filter(|owner| *owner != self.name.as_bytes()) {
                membership::forget(session, stream, &self.group, owner).await?;
            }
            self.claim_soon();
            break;
        }
        Ok(())
    }

    async fn read_new(&self, streams: &BTreeSet<Arc<str>>, count: usize) -> Result<(), BrokerError> {
        let mut command = redis::cmd("XREADGROUP");
        command.arg("GROUP").arg(&self.group).arg(&self.name).arg("COUNT").arg(count.div_ceil(streams.len()));
        command.arg("BLOCK").arg(CLAIM_PERIOD.as_millis() as u64).arg("STREAMS");
        for stream in streams {
            command.arg(&**stream);
        }
        for (stream, entries) in self.reader.read(command.arg(vec![">"; streams.len()])).await? {
            let stream = streams.get(stream.as_str()).ok_or_else(unexpected_answer)?;
            entries.into_iter().for_each(|entry| self.hold(stream, entry, 0));
        }
        Ok(())
    }

    async fn pending(&self, command: &mut redis::Cmd) -> Result<Vec<Pending>, BrokerError> {
        self.reader.session.query::<Vec<Value>>(command).await?.into_iter().map(parse).collect()
    }

    /// Redis leaves out the entries that another member has claimed meanwhile, and forgets those
    /// that were trimmed.
    async fn claim(&self, stream: &Arc<str>, rows: &[Pending], min_idle_ms: u64) -> Result<(), BrokerError> {
        if rows.is_empty() {
            return Ok(());
        }
        // After a pause of the gateway, its own entries look idle too.
        let held = self.holdings.borrow().ids_in(stream);
        let ids: Vec<EntryId> = rows.iter().map(|(id, ..)| *id).collect();
        let mut command = redis::cmd("XCLAIM");
        command.arg(&**stream).arg(&self.group).arg(&self.name).arg(min_idle_ms).arg(ids);
        let entries: Vec<Entry> = self.reader.session.query(&mut command).await?;
        self.reader.measure(entries.iter());
        let deliveries: HashMap<EntryId, u64> = rows.iter().map(|(id, _, _, deliveries)| (*id, *deliveries)).collect();
        for entry in entries.into_iter().filter(|entry| !held.contains(&entry.id)) {
            let earlier_deliveries = deliveries.get(&entry.id).copied().ok_or_else(unexpected_answer)?;
            self.hold(stream, entry, earlier_deliveries);
        }
        Ok(())
    }

    fn hold(&self, stream: &Arc<str>, entry: Entry, earlier_deliveries: u64) {
        let tag =
            self.holdings.borrow_mut().hold(Held { stream: Arc::clone(stream), id: entry.id, earlier_deliveries });
        let message = binding::from_entry(stream, entry, earlier_deliveries > 0);
        self.ready.borrow_mut().push_back(Delivery { message, tag, mark: None });
    }
}
