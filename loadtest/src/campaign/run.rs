//! The course of a run: set up, break things under load, heal, read the broker, and see what is left.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::{OptionFuture, join_all};
use tokio::time::sleep;

use super::brokers::Brokers;
use super::consumer::{Follower, Stream, copier, instance};
use super::gateways::Instance;
use super::history::{Deed, FaultKind, Handles, History, Usage};
use super::nemesis::Nemesis;
use super::publisher::{PUBLISHERS, Publisher};
use super::stage::{Stage, lie};
use super::target::{ACKING, PASSIVE, Target};
use super::witness::{self, Witness};
use super::{Args, check, consumer, jobs, life};
use crate::broker::Kind;
use crate::native;
use crate::process::Process;
use crate::subject::gateway::beside_this_program;

/// For anything that must happen once nothing is broken. It covers the gateway's back-off and a group's timeouts.
const PATIENCE: Duration = Duration::from_secs(60);
/// For which a gateway keeps the Kafka producer of a transaction, with its threads and sockets, for the next one.
const PRODUCERS_REST: Duration = Duration::from_secs(300);
const GLANCE: Duration = Duration::from_millis(250);
/// A run must store one in so many of the events that it could offer.
const LEAST_SHARE: usize = 10;
const FOLLOWERS: [Follower; 2] = [Follower::OfEverything, Follower::WithFilter];
const MEMBERS: [(&str, usize); 4] = [(PASSIVE, 0), (PASSIVE, 1), (ACKING, 0), (ACKING, 1)];

pub async fn record(args: &Args, seed: u64) -> Result<History> {
    let (target, binary) = (args.target, args.binary.clone().map_or_else(beside_this_program, Ok)?);
    let mut brokers = Brokers::start(target).await?;
    if let Some(witness) = witness::of(target, &brokers) {
        witness.prepare().await?;
    }
    if args.kinds().contains(&FaultKind::Failover) {
        brokers.add_replica().await?;
    }
    let has_changes = args.kinds().iter().any(|kind| FaultKind::OF_CHANGING_TOPIC.contains(kind));
    if has_changes {
        life::operator(target, &brokers).prepare().await?;
    }
    let mut gateways = Vec::new();
    for _ in 0..if target == Target::Embedded { 1 } else { 2 } {
        gateways.push(match args.kinds().contains(&FaultKind::PowerLoss) {
            true => Instance::start_on_forgetful_disk(binary.clone(), seed).await?,
            false => Instance::start(binary.clone(), target, &target.url(&brokers.relayed(gateways.len()))).await?,
        });
    }
    let before = gateways.iter().map(Instance::handles).collect::<Result<Vec<_>>>()?;
    let stage = Stage::new(args, gateways, seed).await?;
    stage.history.borrow_mut().least_stored = (args.rate as usize * args.seconds as usize).div_ceil(LEAST_SHARE);

    if target.kind() == Kind::Kafka {
        let topics = [jobs::TOPICS[0], jobs::TOPICS[1], copier::TOPIC].map(str::to_owned);
        native::connect(&target.url(&brokers.direct()).parse()?).await?.create(&topics, copier::PARTITIONS).await?;
    }
    if stage.features.has_groups {
        jobs::set_up(&stage).await?;
    }
    let subscribers = FOLLOWERS.len() + if stage.features.has_groups { MEMBERS.len() } else { 0 };
    let course = async {
        ensure!(until(|| stage.heads.get() == subscribers).await, "the consumers could not subscribe");
        publish_through_faults(args, &stage, &mut brokers).await?;
        if let Some(witness) = witness::of(target, &brokers) {
            witness::testify(&*witness, &stage).await?;
        }
        let servers = brokers.direct();
        tokio::select! {
            () = await_deliveries(&stage) => Ok(()),
            outcome = copier::witness(&stage, &servers), if stage.features.has_transactions => outcome,
        }
    };
    let outcome = tokio::select! {
        () = consume(&stage, has_changes) => unreachable!("consumers call again for ever"),
        outcome = lie(&stage, &args.plant) => outcome,
        outcome = course => outcome,
    };
    outcome?;
    instance::delete(&stage).await;
    for gateway in &stage.gateways {
        gateway.set_pushes(&[]).await?;
    }
    // Only a long run is worth the wait for resting producers.
    let judges_handles = target.kind() != Kind::Kafka || args.seconds as usize >= check::LEAST_SAMPLES;
    let before = judges_handles.then_some(&before[..]);
    note_leftovers(&stage, witness::of(target, &brokers).as_deref(), before).await?;
    Ok(stage.history.take())
}

/// Never returns.
async fn consume(stage: &Stage, has_changes: bool) {
    let members = MEMBERS.into_iter().filter(|_| stage.features.has_groups);
    let copiers = (0..2).filter(|_| stage.features.has_transactions);
    tokio::join!(
        join_all(FOLLOWERS.map(|follower| consumer::follow(stage, follower))),
        join_all(members.map(|(group, index)| consumer::belong(stage, group, index))),
        join_all(copiers.map(|index| copier::work(stage, index))),
        OptionFuture::from(stage.features.has_instances.then(|| instance::poll(stage))),
        OptionFuture::from(has_changes.then(|| life::run(stage))),
    );
}

async fn publish_through_faults(args: &Args, stage: &Stage, brokers: &mut Brokers) -> Result<()> {
    let length = Duration::from_secs(args.seconds.into());
    let nemesis = Nemesis {
        stage,
        kinds: args.kinds(),
        deals_all: !args.faults.is_empty(),
        length,
        end: (Instant::now() + length).into(),
        calm: Duration::from_millis(args.calm.into()),
    };
    let faults = async {
        nemesis.run(brokers).await?;
        stage.is_healed.set(true);
        stage.history.borrow_mut().healed_at = stage.now();
        stage.note("healed", &"everything");
        until(|| has_recovered(stage)).await;
        stage.history.borrow_mut().recovered_at = stage.now();
        stage.note("publishers", &"stopping");
        stage.is_publishing.set(false);
        Ok(())
    };
    let publishers = join_all((0..PUBLISHERS).map(|index| Publisher::new(stage, index).run()));
    tokio::try_join!(faults, watch_usage(stage), async { Ok(tokio::join!(publishers, jobs::publish(stage))) })?;
    Ok(())
}

/// A short run, or one on a slow machine, goes on until each client has had its turn.
fn has_recovered(stage: &Stage) -> bool {
    let mut history = stage.history.borrow_mut();
    stage.endpoints.report(&mut history);
    let guarantees = stage.target.guarantees();
    let stuck = check::stuck(&history, &guarantees, history.healed_at).map(str::to_owned);
    let awaited = Vec::from_iter(stuck.chain(history.undone().map(|deed| format!("{deed:?}"))));
    if !awaited.is_empty() {
        stage.note("waiting for", &awaited.join(", "));
    }
    awaited.is_empty()
}

/// Only until healing. From then on the readers without a group stay, and their feed's history grows to its limit.
async fn watch_usage(stage: &Stage) -> Result<()> {
    let mut by_process = BTreeMap::<u32, Vec<Usage>>::new();
    while !stage.is_healed.get() {
        for gateway in &stage.gateways {
            let (Some(resident), pid) = (gateway.resident()?, gateway.pid()) else { continue };
            let (threads, descriptors) =
                (Process::new(pid).threads()?, fs::read_dir(format!("/proc/{pid}/fd"))?.count());
            by_process.entry(pid).or_default().push(Usage { resident, threads, descriptors: descriptors as u64 });
        }
        sleep(Duration::from_secs(1)).await;
    }
    stage.history.borrow_mut().usage = by_process.into_values().collect();
    Ok(())
}

/// Until the consumers fall silent, and longer while one lacks an event. It judges the history once for each silence.
async fn await_deliveries(stage: &Stage) {
    let (mut count, mut last_came, mut is_judged) = (0, Instant::now(), false);
    while !is_judged || last_came.elapsed() < stage.patience {
        sleep(4 * GLANCE).await;
        let mut history = stage.history.borrow_mut();
        stage.endpoints.report(&mut history);
        if std::mem::replace(&mut count, activity(&history)) != count {
            (last_came, is_judged) = (Instant::now(), false);
        } else if !std::mem::replace(&mut is_judged, true)
            && !check::awaits_deliveries(&history, &stage.target.guarantees())
        {
            return;
        }
    }
}

/// It grows with all that a consumer gets or settles.
fn activity(history: &History) -> usize {
    let of_consumers = history.deeds.iter().filter(|(deed, _)| matches!(deed, Deed::Consumed(_) | Deed::Commit));
    let of_changing = history.changing.readings.values().map(|reading| reading.seen.len() + reading.notices.len());
    of_consumers.map(|(_, count)| *count).chain(of_changing).sum::<usize>()
        + history.copies.as_ref().map_or(0, |copies| copies.outputs.len())
        + history.polls.as_ref().map_or(0, Vec::len)
        + history.jobs.pushed.len()
        + history.jobs.dead_letters.len()
}

/// All clients have left. Gives the gateways and the broker time to let go.
async fn note_leftovers(stage: &Stage, witness: Option<&dyn Witness>, before: Option<&[Handles]>) -> Result<()> {
    let start = Instant::now();
    let rest = if stage.target.kind() == Kind::Kafka && before.is_some() { PRODUCERS_REST } else { Duration::ZERO };
    loop {
        // On Redis it is the next member to join that removes those of a crashed gateway.
        for group in [PASSIVE, ACKING].into_iter().filter(|_| stage.target.kind() == Kind::RedisStreams) {
            let visit = async {
                let stream = Stream::join(stage, stage.gateways[0].address(), group, "&duration=1", false).await?;
                stream.serve(group, &mut stage.dice(group, 0)).await
            };
            visit.await.unwrap_or_else(|error| stage.note("a last member", &error));
        }
        sleep(4 * GLANCE).await;
        let (mut idle, mut held) = (Vec::new(), Vec::new());
        for (index, gateway) in stage.gateways.iter().enumerate() {
            let after = gateway.handles()?;
            idle.extend(before.map(|before| [before[index], after]));
            held.extend(gateway.held().await?);
        }
        if let Some(witness) = witness {
            held.extend(witness.held().await?);
        }
        let has_leaked = idle.iter().any(|&idle| check::has_leaked(idle, &stage.target.guarantees()).contains(&true));
        if (held.is_empty() && !has_leaked) || start.elapsed() > PATIENCE + rest {
            let mut history = stage.history.borrow_mut();
            (history.idle, history.held) = (idle, held);
            return Ok(());
        }
    }
}

/// Says whether the condition came to hold in time.
async fn until(holds: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !holds() && start.elapsed() < PATIENCE {
        sleep(GLANCE).await;
    }
    holds()
}
