//! The changing topic's clients: a publisher, and a worker and a reader that come and go.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use rand::Rng;
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{publishing, reading, roles};
use crate::campaign::consumer::{Channel, GONE, Refusal};
use crate::campaign::event;
use crate::campaign::history::{Number, Posted, Role};
use crate::campaign::stage::{RETRY_PAUSE, Stage};
use crate::http::{self, Head};

const TICK: Duration = Duration::from_millis(100);
const EVENTS_A_TICK: usize = 3;
const MOST_AT_ONCE: usize = 100;
/// Beyond the 30 s after which the gateway gives up on a broker's answer.
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_EVENT: Duration = Duration::from_secs(3);
/// After which no more events are taken to wait.
const SILENCE: Duration = Duration::from_secs(1);

/// An event or an error.
#[derive(Deserialize)]
struct Line {
    id: Option<String>,
    position: Option<String>,
    error: Option<String>,
}

/// Never returns.
pub async fn run(stage: &Stage) {
    let roles = roles(stage.target);
    stage.history.borrow_mut().changing.readings.extend(roles.iter().map(|&role| (role, Default::default())));
    tokio::join!(publish(stage), join_all(roles.iter().map(|&role| come_and_go(stage, role))));
}

async fn publish(stage: &Stage) {
    let (life, mut dice) = (&stage.life, stage.dice("changing publisher", 0));
    while stage.is_publishing.get() {
        let burst = life.burst.get().min(MOST_AT_ONCE);
        if burst == 0 || life.is_paused.get() {
            sleep(TICK).await;
        }
        if life.has_joined.get() && !life.is_paused.get() {
            match timeout(PATIENCE, post(stage, burst.max(EVENTS_A_TICK), &mut dice)).await {
                Ok(Ok(stored)) if stored > 0 => life.burst.update(|left| left.saturating_sub(stored)),
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    }
}

/// Gives how many were stored.
async fn post(stage: &Stage, count: usize, dice: &mut StdRng) -> Result<usize> {
    let (address, partitions) = (stage.any_gateway(dice), stage.life.partitions.get());
    // Mostly the newest, so that it has events before the readers are back.
    let partition = dice.random_range(0..2 * partitions).min(partitions - 1);
    let (mut requests, mut responses) = http::connect(address).await?;
    let first = stage.history.borrow().changing.posted.len();
    let posted = Posted { at: stage.now(), stored_at: None };
    stage.history.borrow_mut().changing.posted.resize(first + count, posted);
    let line = |number| {
        let id = event::id(number);
        json!({"specversion": "1.0", "id": id, "source": "/changing", "type": "changing", "data": number}).to_string()
            + "\n"
    };
    let head = Head::new("POST", address, &publishing(stage.target, partition));
    let body: String = (first..first + count).map(line).collect();
    requests.send(&head.header("Content-Type", "application/x-ndjson"), body.as_bytes()).await?;
    responses.success().await?;
    let results = responses.text().await?;
    let results = results.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let stored = results.zip(first..first + count).filter(|(result, _)| result["published"] == true);
    let mut history = stage.history.borrow_mut();
    Ok(stored.map(|(_, number)| history.changing.posted[number].stored_at = Some(stage.now())).count())
}

async fn come_and_go(stage: &Stage, role: Role) {
    let (life, mut dice, mut token) = (&stage.life, stage.dice("changing", role as usize), None);
    loop {
        sleep(RETRY_PAUSE).await;
        if life.is_away[role as usize].get() {
            continue;
        }
        life.is_calling[role as usize].set(true);
        if let Err(error) = call(stage, role, &mut token, &mut dice).await {
            if matches!(error.downcast_ref(), Some(Refusal(GONE, _))) {
                token = None;
                stage.history.borrow_mut().changing.reading(role).notices.push(stage.now());
            }
            stage.note(&format!("the changing topic's {role:?}"), &error);
        }
        life.is_calling[role as usize].set(false);
    }
}

/// It reads to the end, so that it cannot miss being told of a gap.
async fn call(stage: &Stage, role: Role, token: &mut Option<String>, dice: &mut StdRng) -> Result<()> {
    let more = match role {
        Role::Worker => "&max_in_flight=1000",
        Role::Reader if token.is_none() => "&from=earliest",
        Role::Reader => "",
    };
    let target = format!("{}{more}&duration={}", reading(stage.target, role), dice.random_range(1000..3000));
    let mut channel = Channel::open(stage.next_transport(), stage.any_gateway(dice), &target, token.as_deref()).await?;
    stage.life.has_joined.update(|has_joined| has_joined || role == Role::Worker);
    loop {
        let (lines, more) = read(&mut channel).await;
        let mut ids = Vec::new();
        for line in lines {
            if let Some(code) = line.error.filter(|code| matches!(&**code, "position_expired" | "slow_consumer")) {
                anyhow::bail!(Refusal(GONE, code));
            }
            if let Some(number) = line.id.as_deref().and_then(event::number_of) {
                see(stage, role, number);
                ids.push(event::id(number));
                *token = line.position;
            }
        }
        if role == Role::Worker && !ids.is_empty() {
            // Too late an acknowledgement only repeats events.
            channel.command(json!({"ack": ids}).to_string()).await.ok();
        }
        if !more? {
            return Ok(());
        }
    }
}

/// A member that works on one event and hangs up, whatever else it has been sent.
pub async fn work_on_one(stage: &Stage, dice: &mut StdRng) -> Result<()> {
    let target = reading(stage.target, Role::Worker);
    let mut channel = Channel::open(stage.next_transport(), stage.any_gateway(dice), &target, None).await?;
    loop {
        let (lines, more) = read(&mut channel).await;
        if let Some(number) = lines.iter().find_map(|line| event::number_of(line.id.as_deref()?)) {
            see(stage, Role::Worker, number);
            return channel.command(json!({"ack": event::id(number)}).to_string()).await;
        }
        anyhow::ensure!(more?, "the stream ended");
    }
}

/// A member that is sent all that waits, and hangs up without working on any of it.
pub async fn leave_open(stage: &Stage, dice: &mut StdRng) -> Result<()> {
    let target = format!("{}&max_in_flight=1000", reading(stage.target, Role::Worker));
    let mut channel = Channel::open(stage.next_transport(), stage.any_gateway(dice), &target, None).await?;
    let mut wait = FIRST_EVENT;
    while let Ok((lines, more)) = timeout(wait, read(&mut channel)).await {
        anyhow::ensure!(more?, "the stream ended");
        if lines.iter().any(|line| line.id.is_some()) {
            wait = SILENCE;
        }
    }
    Ok(())
}

async fn read(channel: &mut Channel) -> (Vec<Line>, Result<bool>) {
    let mut lines = Vec::new();
    let more = channel.next(|json, _| lines.extend(serde_json::from_slice::<Line>(json).ok())).await;
    (lines, more)
}

fn see(stage: &Stage, role: Role, number: Number) {
    stage.history.borrow_mut().changing.reading(role).seen.insert(number);
}
