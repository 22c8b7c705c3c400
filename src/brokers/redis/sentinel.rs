//! Asks the Sentinels for the primary, and goes on listening to them.
//!
//! An old primary takes writes for seconds after a failover, and then discards them. So every connection to it ends as
//! soon as a Sentinel begins to replace it. The crate's own Sentinel client only asks once, and the first that answers.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::config::{Config, Login, SentinelConfig};
use super::connection::{Connection, OPEN_TIMEOUT, Role};
use super::info::Record;
use super::monitor::{Watcher, silent};
use super::replicas::SentinelCount;
use super::server::Server;
use super::session::{parse, unexpected_answer};
use crate::brokers::BrokerError;
use crate::brokers::kit::Address;

const POLL_PERIOD: Duration = Duration::from_secs(1);
const FAILOVER_POLL_PERIOD: Duration = Duration::from_millis(100);
/// How long one answer waits for the others, which may know of a later failover.
const STRAGGLERS: Duration = Duration::from_secs(1);
const FAILOVER_EVENTS: [&str; 2] = ["+try-failover", "+switch-master"];

/// What one Sentinel says.
#[derive(Clone)]
struct View {
    primary: Address,
    /// Each failover raises it.
    epoch: u64,
    /// A failover has begun, and has not promoted a replica yet.
    is_replacing: bool,
    replicas: SentinelCount,
}

/// For each Sentinel, once it has been asked.
type Views = Vec<Option<Result<View, BrokerError>>>;

pub async fn find_primary(config: &Arc<Config>, sentinel: &SentinelConfig) -> Result<Rc<Server>, BrokerError> {
    let (report, mut views) = watch::channel::<Views>(vec![None; config.addresses.len()]);
    let mut listeners = JoinSet::new();
    for index in 0..config.addresses.len() {
        listeners.spawn_local(keep_listening(Arc::clone(config), index, report.clone()));
    }
    let name = sentinel.primary.clone();
    let _ = timeout(OPEN_TIMEOUT, settle(&mut views)).await;
    let View { primary, epoch, .. } = match latest(&views.borrow()) {
        Ok(view) if view.is_replacing => return Err(failover(&name)),
        Ok(view) => view.clone(),
        Err(cause) => return Err(BrokerError::Unavailable(format!("no Sentinel names the primary `{name}`: {cause}"))),
    };
    let server = Server::at(config, &primary);
    // Sentinels that are down say nothing against the primary.
    let supersedes = move |view: &View| {
        (view.epoch > epoch && view.primary != primary) || (view.epoch >= epoch && view.is_replacing)
    };
    let replicas = Rc::new(Cell::new(replicas_needed(&views.borrow(), epoch).unwrap_or_default()));
    let counted = Rc::clone(&replicas);
    let watcher = Watcher::spawn(async move {
        let is_over = |views: &Views| {
            counted.update(|last| replicas_needed(views, epoch).unwrap_or(last));
            latest(views).is_ok_and(&supersedes)
        };
        let _ = views.wait_for(is_over).await;
        drop(listeners);
        failover(&name)
    });
    Ok(Rc::new(Server { watcher: Some(watcher), replicas_needed: Box::new(move || replicas.get()), ..server }))
}

/// Waits for the answers, and for the end of a failover that is under way.
async fn settle(views: &mut watch::Receiver<Views>) {
    let have_all_answered = |views: &Views| views.iter().all(Option::is_some);
    let _ = views.wait_for(|views| latest(views).is_ok() || have_all_answered(views)).await;
    let _ = timeout(STRAGGLERS, views.wait_for(have_all_answered)).await;
    let _ = views.wait_for(|views| !latest(views).is_ok_and(|view| view.is_replacing)).await;
}

fn latest(views: &Views) -> Result<&View, BrokerError> {
    let latest = views.iter().flatten().flatten().max_by_key(|view| (view.epoch, view.is_replacing));
    latest.ok_or_else(|| {
        let causes = Vec::from_iter(views.iter().flatten().filter_map(|view| Some(view.as_ref().err()?.to_string())));
        if causes.is_empty() { silent() } else { BrokerError::Unavailable(causes.join("; ")) }
    })
}

fn replicas_needed(views: &Views, epoch: u64) -> Option<u32> {
    let current = views.iter().flatten().flatten().filter(|view| view.epoch >= epoch);
    current.map(|view| view.replicas).max().map(|count| count.needed)
}

fn failover(name: &str) -> BrokerError {
    BrokerError::Unavailable(format!("the Sentinels are replacing the primary `{name}`"))
}

async fn keep_listening(config: Arc<Config>, index: usize, views: watch::Sender<Views>) {
    let Some(sentinel) = &config.sentinel else { return };
    let report = |view| views.send_modify(|views| views[index] = Some(view));
    loop {
        let Err(cause) = listen(&config, sentinel, &config.addresses[index], |view| report(Ok(view))).await;
        report(Err(cause));
        sleep(POLL_PERIOD).await;
    }
}

async fn listen(
    config: &Arc<Config>,
    sentinel: &SentinelConfig,
    address: &Address,
    report: impl Fn(View),
) -> Result<Infallible, BrokerError> {
    let event = Arc::new(Notify::new());
    let open = async |login: &Login| {
        let (server, event) = (Server { login: login.clone(), ..Server::at(config, address) }, Arc::clone(&event));
        let hear = move |_| {
            event.notify_one();
            Ok::<(), Infallible>(())
        };
        Connection::listening(Rc::new(server), Role::Any, hear).await
    };
    let connection = match open(&sentinel.login).await {
        // Sentinels often have the password of the servers that they watch.
        Err(_) if sentinel.login.password.is_none() && config.login.password.is_some() => {
            open(&Login { database: 0, ..config.login.clone() }).await?
        }
        opened => opened?,
    };
    for channel in FAILOVER_EVENTS {
        // A user who may not subscribe learns of a failover at the next poll.
        let _ = connection.multiplexed().subscribe(channel).await;
    }
    loop {
        let view = ask(&connection, &sentinel.primary).await?;
        let period = if view.is_replacing { FAILOVER_POLL_PERIOD } else { POLL_PERIOD };
        report(view);
        tokio::select! {
            _ = timeout(period, event.notified()) => {}
            cause = connection.lost() => return Err(cause),
        }
    }
}

async fn ask(connection: &Rc<Connection>, name: &str) -> Result<View, BrokerError> {
    let mut commands = redis::pipe();
    // In this order, the address is never older than the epoch.
    commands.cmd("SENTINEL").arg(("MASTER", name)).cmd("SENTINEL").arg(("GET-MASTER-ADDR-BY-NAME", name));
    commands.cmd("SENTINEL").arg(("REPLICAS", name)).cmd("SENTINEL").arg(("SENTINELS", name));
    let [state, address, replicas, peers] =
        <[Value; 4]>::try_from(connection.send(commands).await?).map_err(|_| unexpected_answer())?;
    let (mut state, (host, port)): (Record, _) = (parse(state)?, parse(address)?);
    let primary = Address { host, port };
    // The state goes on naming the old primary until every replica follows the new one.
    let is_promoted = primary != Address { host: state.take("ip")?, port: state.take("port")? };
    let is_replacing = !is_promoted && state.take::<String>("flags")?.contains("failover_in_progress");
    let replicas = SentinelCount::of(parse(replicas)?, parse(peers)?)?;
    Ok(View { primary, epoch: state.take("config-epoch")?, is_replacing, replicas })
}
