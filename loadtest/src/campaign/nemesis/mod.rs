//! The faults. Those of brokers and links, of gateways, of clients and of the endpoint run side by side, and so overlap.

mod brokers;
mod cluster;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rustix::process::Signal;
use tokio::time::sleep;

use super::brokers::Brokers;
use super::consumer::Stream;
use super::history::FaultKind::{self, *};
use super::history::{Fault, Ms};
use super::stage::Stage;
use super::target::{ACKING, PASSIVE};

pub struct Nemesis<'a> {
    pub stage: &'a Stage,
    pub kinds: Vec<FaultKind>,
    /// Whether to go on past the end until each kind has been dealt.
    pub deals_all: bool,
    pub length: Duration,
    /// The mean pause between two faults of one track.
    pub calm: Duration,
    /// Moves on by the time that a broker takes to start, which would otherwise eat up a run on a slow machine.
    pub end: Cell<Instant>,
}

impl Nemesis<'_> {
    /// Returns once the time is up and every fault has been healed.
    pub async fn run(&self, brokers: &mut Brokers) -> Result<()> {
        let below = [BrokerKill, BrokerPause, LinkCut, LinkStall, ReplyLoss, Failover];
        // In the same track, since a topic cannot be changed on a broker that is down.
        let below = [&below[..], &cluster::FAULTS, &FaultKind::OF_CHANGING_TOPIC].concat();
        let (gateways, clients) =
            ([GatewayKill, PowerLoss, GatewayDrain, GatewayReload], [Rebalance, ClientVanish, ClientStall, NeverAck]);
        tokio::try_join!(
            self.track(&below, async |kind, dice| self.break_broker(brokers, kind, dice).await),
            self.track(&gateways, async |kind, dice| self.break_gateway(kind, dice).await),
            self.track(&clients, async |kind, dice| Ok(self.misbehave(kind, dice).await)),
            self.track(&[EndpointOutage], async |_, dice| Ok(self.stage.endpoints.fail(short_hold(dice), dice).await)),
        )?;
        Ok(())
    }

    /// Deals from a shuffled deck, so that every kind fires before any repeats. `inject` says whether it did.
    async fn track(
        &self,
        kinds: &[FaultKind],
        mut inject: impl AsyncFnMut(FaultKind, &mut StdRng) -> Result<bool>,
    ) -> Result<()> {
        let (mut dice, mut deck) = (self.stage.dice("faults", kinds[0] as usize), Vec::new());
        let mut owed = kinds.iter().filter(|kind| self.deals_all && self.kinds.contains(kind)).count();
        loop {
            if deck.is_empty() {
                deck.extend(kinds.iter().filter(|kind| self.kinds.contains(kind)));
                deck.shuffle(&mut dice);
            }
            self.pause(self.calm.mul_f64(dice.random_range(0.5..1.5)), owed > 0).await;
            let Some(kind) = deck.pop().filter(|_| owed > 0 || Instant::now() < self.end.get()) else {
                self.pause(Duration::MAX, false).await;
                return Ok(());
            };
            owed = owed.saturating_sub(1);
            let from: Ms = self.stage.now();
            self.stage.note("fault", &format_args!("{kind:?}"));
            if inject(kind, &mut dice).await? {
                self.stage.history.borrow_mut().faults.push(Fault { kind, from, to: self.stage.now() });
                self.stage.note("healed", &format_args!("{kind:?}"));
            }
        }
    }

    /// Stops short at the run's end, which may move meanwhile.
    async fn pause(&self, length: Duration, may_pass_end: bool) {
        let start = Instant::now();
        loop {
            let left = if may_pass_end { length } else { self.end.get().saturating_duration_since(Instant::now()) };
            match left.min(length.saturating_sub(start.elapsed())) {
                Duration::ZERO => return,
                left => sleep(left).await,
            }
        }
    }

    /// Of two gateways the first is never ended, so that a leak has the whole run to show.
    async fn break_gateway(&self, kind: FaultKind, dice: &mut StdRng) -> Result<bool> {
        let gateways = &self.stage.gateways;
        match kind {
            GatewayReload => gateways[dice.random_range(0..gateways.len())].reload()?,
            PowerLoss => gateways[0].lose_power(short_hold(dice) / 4).await?,
            _ => {
                let signal = if kind == GatewayKill { Signal::KILL } else { Signal::TERM };
                gateways[gateways.len() - 1].replace(signal, short_hold(dice) / 4).await?;
            }
        }
        Ok(true)
    }

    async fn misbehave(&self, kind: FaultKind, dice: &mut StdRng) -> bool {
        let (stage, hold, address) = (self.stage, short_hold(dice), self.stage.any_gateway(dice));
        match kind {
            ClientVanish => {
                stage.publisher_vanishes.set(true);
                stage.consumers_vanish.notify_waiters();
                true
            }
            ClientStall => {
                stage.stalled_until.set(Instant::now() + 2 * hold);
                sleep(2 * hold).await;
                true
            }
            NeverAck => {
                let Ok(stream) = Stream::join(stage, address, ACKING, "", false).await else { return false };
                stream.hoard(2 * hold).await
            }
            _ => {
                let (end, index) = (format!("&duration={}&take=300", hold.as_millis()), dice.random_range(2..1000));
                let visit = async |group| {
                    let stream = Stream::join(stage, address, group, &end, false).await.ok()?;
                    Some(stream.serve(group, &mut stage.dice(group, index)).await)
                };
                join_all([PASSIVE, ACKING].map(visit)).await.iter().any(Option::is_some)
            }
        }
    }
}

fn short_hold(dice: &mut StdRng) -> Duration {
    Duration::from_millis(dice.random_range(300..2000))
}
