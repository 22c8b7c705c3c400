//! The three kinds of consumer. Each records what it gets, and calls again whenever its stream ends.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::json;
use tokio::time::{sleep, sleep_until};

use super::event;
use super::history::{Number, Sighting};
use super::stage::{RETRY_PAUSE, Stage};
use super::target::{AT_LEAST_ONCE, AT_MOST_ONCE};
use crate::http::{self, Head, Lines, Requests, Responses};

const ACKING: &str = "&acks=client&max_in_flight=500&ack_timeout=3000";
const GONE: u16 = 410;

/// One subscription. Dropping it resets the connection.
pub struct Stream<'a> {
    stage: &'a Stage,
    address: SocketAddr,
    id: Option<String>,
    responses: Responses,
    _requests: Requests,
    lines: Lines,
    /// Whether it takes part in the clients' faults.
    is_fickle: bool,
    has_ended: bool,
}

#[derive(Debug)]
struct Refusal(u16, String);

type Read = Vec<(Sighting, Option<String>)>;

/// Reads without a group. Where there are tokens it keeps breaking off, and resumes on any gateway.
pub async fn follow(stage: &Stage) {
    let (mut dice, mut is_new) = (stage.dice("follower", 0), true);
    let (has_tokens, mut token) = (stage.target.has_tokens(), None::<String>);
    let new_span = || stage.history.borrow_mut().spans.push(Vec::new());
    new_span();
    loop {
        let start = match &token {
            Some(token) => format!("&positions=true&after={token}"),
            None if has_tokens => "&positions=true&from=earliest".to_owned(),
            None => String::new(),
        };
        let follow = async {
            let target = stage.target.following() + &start;
            let mut stream = Stream::open(stage, stage.any_gateway(&mut dice), &target, true).await?;
            stage.heads.update(|count| count + usize::from(std::mem::take(&mut is_new)));
            let leave_at = Instant::now() + Duration::from_millis(dice.random_range(100..4000));
            while let Some(mut read) = stream.next().await? {
                let leaves = has_tokens && !stage.is_healed.get() && Instant::now() > leave_at;
                read.truncate(if leaves { read.len().div_ceil(2) } else { read.len() });
                for (seen, position) in read {
                    stage.history.borrow_mut().spans.last_mut().into_iter().for_each(|span| span.push(seen));
                    token = position;
                }
                if leaves {
                    break;
                }
            }
            Ok::<_, anyhow::Error>(())
        };
        let Err(error) = follow.await else { continue };
        let is_empty = stage.history.borrow().spans.last().is_some_and(Vec::is_empty);
        if !is_empty && (!has_tokens || matches!(error.downcast_ref(), Some(Refusal(GONE, _)))) {
            token = None;
            new_span();
        }
        stage.note("the reader without a group", &error);
        sleep(RETRY_PAUSE).await;
    }
}

/// A lasting member of a group, which keeps to one gateway. The second of each group is fickle.
pub async fn belong(stage: &Stage, group: &str, index: usize) {
    let (mut dice, mut is_new) = (stage.dice(group, index), true);
    loop {
        let address = stage.gateways[index % stage.gateways.len()].address();
        let member = async {
            let stream = Stream::join(stage, address, group, "", index == 1).await?;
            stage.heads.update(|count| count + usize::from(std::mem::take(&mut is_new)));
            stream.serve(group, &mut dice).await
        };
        if let Err(error) = member.await {
            stage.note(&format!("member {index} of `{group}`"), &error);
        }
        sleep(RETRY_PAUSE).await;
    }
}

impl<'a> Stream<'a> {
    pub async fn join(stage: &'a Stage, address: SocketAddr, group: &str, more: &str, is_fickle: bool) -> Result<Self> {
        let acking = if group == AT_LEAST_ONCE { ACKING } else { "" };
        let joined =
            Self::open(stage, address, &format!("{}{acking}{more}", stage.target.joining(group)), is_fickle).await;
        // The gateway may have subscribed, and acknowledged events whose head never came.
        if group == AT_MOST_ONCE && joined.as_ref().is_err_and(|error| !error.is::<Refusal>() && !is_refused(error)) {
            stage.history.borrow_mut().cuts.push(stage.now());
        }
        joined
    }

    pub async fn open(stage: &'a Stage, address: SocketAddr, target: &str, is_fickle: bool) -> Result<Self> {
        let (mut requests, mut responses) = http::connect(address).await?;
        requests.send(&Head::new("GET", address, target), b"").await?;
        let (status, id) = responses.head_with("x-subscription-id").await?;
        if status != 200 {
            bail!(Refusal(status, responses.text().await?));
        }
        let lines = Lines::default();
        Ok(Self { stage, address, id, responses, _requests: requests, lines, is_fickle, has_ended: false })
    }

    /// Works as a member of `group` until the stream ends.
    pub async fn serve(self, group: &str, dice: &mut StdRng) -> Result<()> {
        if group == AT_LEAST_ONCE { self.acknowledge(dice).await } else { self.take().await }
    }

    /// Works as a member of the acknowledging group that never does, and counts what it gets.
    pub async fn hoard(mut self, count: &mut usize) -> Result<()> {
        while let Some(read) = self.next().await? {
            *count += read.len();
            self.stage.history.borrow_mut().at_least_once.extend(read.into_iter().map(|(seen, _)| seen));
        }
        Ok(())
    }

    /// The events of one read, each with its token. None after an end in good order.
    pub async fn next(&mut self) -> Result<Option<Read>> {
        if self.has_ended {
            return Ok(None);
        }
        let (stage, is_fickle, mut read, mut fault) = (self.stage, self.is_fickle, Read::new(), None);
        let take = |piece: &[u8]| {
            self.lines.split(piece, |line| {
                if line.starts_with(br#"{"error""#) {
                    fault = Some(String::from_utf8_lossy(line).into_owned());
                } else {
                    let (seen, token) = event::delivered(line, stage.now());
                    read.push((seen, token.map(str::to_owned)));
                }
            });
        };
        let more = async {
            if is_fickle && stage.stalled_until.get() > Instant::now() {
                sleep_until(stage.stalled_until.get().into()).await;
            }
            self.responses.next(take).await
        };
        self.has_ended = tokio::select! {
            more = more => !more?,
            () = stage.consumers_vanish.notified(), if is_fickle => bail!("it vanished"),
        };
        if let Some(fault) = fault {
            stage.note("a stream", &fault);
        }
        Ok(Some(read))
    }

    async fn take(mut self) -> Result<()> {
        let stage = self.stage;
        loop {
            match self.next().await.inspect_err(|_| stage.history.borrow_mut().cuts.push(stage.now()))? {
                Some(read) => stage.history.borrow_mut().at_most_once.extend(read.into_iter().map(|(seen, _)| seen)),
                None => return Ok(()),
            }
        }
    }

    /// Acknowledges last first. Until the run is healed, it returns a few events and leaves a few open.
    async fn acknowledge(mut self, dice: &mut StdRng) -> Result<()> {
        let (mut requests, mut responses) = http::connect(self.address).await?;
        let id = self.id.as_ref().context("the stream has no subscription id")?;
        let head = Head::new("POST", self.address, &format!("/subscriptions/{id}"));
        while let Some(read) = self.next().await? {
            let (mut acks, mut nacks) = (Vec::<Number>::new(), Vec::new());
            for (seen, _) in read {
                self.stage.history.borrow_mut().at_least_once.push(seen);
                match dice.random_range(if self.stage.is_healed.get() { 2 } else { 0 }..500) {
                    0 => {}
                    1 => nacks.extend(seen.number),
                    _ => acks.extend(seen.number),
                }
            }
            self.stage.history.borrow_mut().acks.extend(&acks);
            for (command, numbers) in [("ack", acks), ("nack", nacks)].into_iter().filter(|(_, all)| !all.is_empty()) {
                let ids: Vec<String> = numbers.into_iter().rev().map(event::id).collect();
                requests.send(&head, json!({command: ids}).to_string().as_bytes()).await?;
                // An event that has timed out is refused, and comes again.
                responses.head().await?;
                responses.text().await?;
            }
        }
        Ok(())
    }
}

fn is_refused(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.0, self.1.trim())
    }
}
