//! What the clients and the faults share. All of them run on one thread.

mod features;
mod plant;

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::net::TcpListener;
use tokio::sync::Notify;

pub use self::features::{Features, routes};
pub use self::plant::{Plant, lie};
use super::gateways::Instance;
use super::history::{History, Ms, Transport};
use super::jobs::Endpoints;
use super::life::Life;
use super::target::Target;
use super::{Args, event};

/// Before a client calls again.
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Stage {
    pub target: Target,
    pub features: Features,
    pub gateways: Vec<Instance>,
    /// One before each gateway, if faults are planted.
    pub liars: Vec<(TcpListener, SocketAddr)>,
    /// Events offered each second.
    pub rate: usize,
    /// After so much silence, an event that has not come is missing.
    pub patience: Duration,
    pub history: RefCell<History>,
    /// How many of the lasting consumers have had their first subscription.
    pub heads: Cell<usize>,
    /// Has the next publisher to write reset its connection in mid-line.
    pub publisher_vanishes: Cell<bool>,
    /// Has the fickle consumers reset their connections.
    pub consumers_vanish: Notify,
    /// Until when the fickle consumers read nothing.
    pub stalled_until: Cell<Instant>,
    /// From now on clients behave.
    pub is_healed: Cell<bool>,
    pub is_publishing: Cell<bool>,
    pub life: Life,
    pub endpoints: Endpoints,
    /// The gateway on which a consumer instance may exist.
    pub instance_at: Cell<Option<SocketAddr>>,
    late_topics_every: Duration,
    subscriptions: Cell<usize>,
    seed: u64,
    start: Instant,
}

impl Stage {
    pub async fn new(args: &Args, gateways: Vec<Instance>, seed: u64) -> Result<Self> {
        let (target, features, mut liars) = (args.target, Features::of(args.target), Vec::new());
        for _ in gateways.iter().filter(|_| !args.plant.is_empty()) {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let address = listener.local_addr()?;
            liars.push((listener, address));
        }
        let history = History {
            deeds: features.deeds().map(|deed| (deed, 0)).collect(),
            copies: features.has_transactions.then(Default::default),
            polls: features.has_instances.then(Vec::new),
            delivery: args.delivery,
            last_stored: vec![0; gateways.len()],
            ..History::default()
        };
        Ok(Self {
            target,
            features,
            gateways,
            rate: args.rate as usize,
            // What a planted fault hides will never come.
            patience: Duration::from_secs(if liars.is_empty() { 60 } else { 5 }),
            liars,
            history: history.into(),
            heads: 0.into(),
            publisher_vanishes: false.into(),
            consumers_vanish: Notify::new(),
            stalled_until: Instant::now().into(),
            is_healed: false.into(),
            is_publishing: true.into(),
            life: Life::default(),
            endpoints: Endpoints::start(),
            instance_at: None.into(),
            late_topics_every: Duration::from_secs(args.seconds.into()) / (event::LATE_TOPICS as u32 + 1),
            subscriptions: 0.into(),
            seed,
            start: Instant::now(),
        })
    }

    pub fn now(&self) -> Ms {
        self.start.elapsed().as_millis() as Ms
    }

    /// Each actor has dice of its own, so that its choices do not depend on the others' timing.
    pub fn dice(&self, actor: &str, index: usize) -> StdRng {
        StdRng::seed_from_u64(self.seed ^ crate::check::lane(actor.as_bytes(), index as i32))
    }

    /// Tells on stderr what happened when, beside the gateways' own warnings.
    pub fn note(&self, actor: &str, what: &dyn Display) {
        // Formatted first, so that it is one write.
        let line = format!("{:>7} ms  {actor}: {what}\n", self.now());
        eprint!("{line}");
    }

    /// Subscriptions take them in turn.
    pub fn next_transport(&self) -> Transport {
        Transport::ALL[self.subscriptions.replace(self.subscriptions.get() + 1) % Transport::ALL.len()]
    }

    /// Where clients reach a gateway. Any index names one.
    pub fn gateway(&self, index: usize) -> SocketAddr {
        let index = index % self.gateways.len();
        self.liars.get(index).map_or_else(|| self.gateways[index].address(), |&(_, address)| address)
    }

    pub fn any_gateway(&self, dice: &mut StdRng) -> SocketAddr {
        self.gateway(dice.random_range(0..self.gateways.len()))
    }

    /// How many of the late topics may have appeared, so long after the first event.
    pub fn late_topics(&self, elapsed: Duration) -> usize {
        let due = elapsed.div_duration_f64(self.late_topics_every) as usize;
        if self.features.has_patterns { due.min(event::LATE_TOPICS) } else { 0 }
    }

    /// The events that a member may hold unacknowledged: enough that its round trips do not limit the rate.
    pub fn window(&self) -> usize {
        (self.rate / 4).clamp(500, 10_000)
    }

    /// Returns once the fickle consumers may read again.
    pub async fn stall(&self) {
        if self.stalled_until.get() > Instant::now() {
            tokio::time::sleep_until(self.stalled_until.get().into()).await;
        }
    }
}
