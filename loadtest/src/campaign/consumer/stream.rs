//! One subscription, and what a member of a group does with it.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use tokio::time::timeout_at;

use super::by_pattern;
use super::channel::{Channel, Refusal};
use crate::campaign::event;
use crate::campaign::history::{Deed, Delivery, Number, Sighting, Transport};
use crate::campaign::stage::Stage;
use crate::campaign::target::{ACKING, PASSIVE};

/// How long a new member may have to wait for its share.
const FIRST_SHARE: Duration = Duration::from_secs(5);

/// Dropping it resets the connection.
pub struct Stream<'a> {
    stage: &'a Stage,
    transport: Transport,
    channel: Channel,
    /// Whether it takes part in the clients' faults.
    is_fickle: bool,
    /// A fickle client may, unless what has reached its socket counts as delivered.
    may_vanish: bool,
    has_ended: bool,
    /// A token that came by itself, after all events so far.
    pub bookmark: Option<String>,
}

type Read = Vec<(Sighting, Option<String>)>;

impl<'a> Stream<'a> {
    pub async fn join(stage: &'a Stage, address: SocketAddr, group: &str, more: &str, is_fickle: bool) -> Result<Self> {
        let reads_to_end = group == PASSIVE && stage.history.borrow().delivery == Delivery::AtLeastOnce;
        let target = if group == ACKING {
            let members =
                by_pattern(stage).map_or_else(|| stage.target.joining(group), |it| format!("{it}&group={group}"));
            format!("{members}&acks=client&max_in_flight={}&ack_timeout=3000{more}", stage.window())
        } else if reads_to_end {
            stage.target.joining(group) + more
        } else {
            format!("{}&delivery=at-most-once{more}", stage.target.joining(group))
        };
        let joined = Self::open(stage, address, &target, None, is_fickle).await;
        // The gateway may have subscribed, and acknowledged events whose head never came.
        if group == PASSIVE && joined.as_ref().is_err_and(|error| !error.is::<Refusal>() && !is_refused(error)) {
            stage.history.borrow_mut().cuts.push(stage.now());
        }
        Ok(Self { may_vanish: is_fickle && !reads_to_end, ..joined? })
    }

    pub async fn open(
        stage: &'a Stage,
        address: SocketAddr,
        target: &str,
        after: Option<&str>,
        is_fickle: bool,
    ) -> Result<Self> {
        let transport = stage.next_transport();
        let channel = Channel::open(transport, address, target, after).await?;
        Ok(Self { stage, transport, channel, is_fickle, may_vanish: is_fickle, has_ended: false, bookmark: None })
    }

    /// Works as a member of `group` until the stream ends.
    pub async fn serve(self, group: &str, dice: &mut StdRng) -> Result<()> {
        if group == ACKING { self.acknowledge(dice).await } else { self.take().await }
    }

    /// Works as a member of the acknowledging group that never does, for `hold` from its first event.
    /// Says whether it got any. However it ends, they stay open.
    pub async fn hoard(mut self, hold: Duration) -> bool {
        let (mut end, mut has_events) = (Instant::now() + FIRST_SHARE, false);
        while let Ok(Ok(Some(read))) = timeout_at(end.into(), self.next()).await {
            if !has_events && !read.is_empty() {
                (end, has_events) = (Instant::now() + hold, true);
            }
            self.stage.history.borrow_mut().acking.extend(read.into_iter().map(|(seen, _)| seen));
        }
        has_events
    }

    /// The events of one read, each with its token. None after an end in good order.
    pub async fn next(&mut self) -> Result<Option<Read>> {
        if self.has_ended {
            return Ok(None);
        }
        let (stage, is_fickle, may_vanish, mut read) = (self.stage, self.is_fickle, self.may_vanish, Read::new());
        let take = |json: &[u8], id: Option<&str>| {
            if json.starts_with(br#"{"error""#) || json.starts_with(br#"{"command""#) {
                stage.note("a stream", &format_args!("{:.200}", String::from_utf8_lossy(json)));
            } else if json.starts_with(br#"{"position""#) {
                let notice: Value = serde_json::from_slice(json).unwrap_or_default();
                self.bookmark = notice["position"].as_str().map(str::to_owned);
            } else if !json.trim_ascii().is_empty() {
                let (seen, token) = event::delivered(json, stage.now());
                read.push((seen, token.map(|token| id.unwrap_or(token).to_owned())));
                self.bookmark = None;
            }
        };
        let more = async {
            if is_fickle {
                stage.stall().await;
            }
            self.channel.next(take).await
        };
        self.has_ended = tokio::select! {
            more = more => !more?,
            () = stage.consumers_vanish.notified(), if may_vanish => bail!("it vanished"),
        };
        stage.history.borrow_mut().did(Deed::Consumed(self.transport), read.len());
        Ok(Some(read))
    }

    async fn take(mut self) -> Result<()> {
        let stage = self.stage;
        loop {
            match self.next().await.inspect_err(|_| stage.history.borrow_mut().cuts.push(stage.now()))? {
                Some(read) => stage.history.borrow_mut().passive.extend(read.into_iter().map(|(seen, _)| seen)),
                None => return Ok(()),
            }
        }
    }

    /// Acknowledges last first. Until the run is healed, it returns a few events and leaves a few open.
    async fn acknowledge(mut self, dice: &mut StdRng) -> Result<()> {
        while let Some(read) = self.next().await? {
            let (mut acks, mut nacks) = (Vec::<Number>::new(), Vec::new());
            for (seen, _) in read {
                self.stage.history.borrow_mut().acking.push(seen);
                match dice.random_range(if self.stage.is_healed.get() { 2 } else { 0 }..self.stage.window()) {
                    0 => {}
                    1 => nacks.extend(seen.number),
                    _ => acks.extend(seen.number),
                }
            }
            self.stage.history.borrow_mut().acks.extend(&acks);
            for (command, numbers) in [("ack", acks), ("nack", nacks)].into_iter().filter(|(_, all)| !all.is_empty()) {
                let ids: Vec<String> = numbers.into_iter().rev().map(event::id).collect();
                self.channel.command(json!({command: ids}).to_string()).await?;
            }
        }
        Ok(())
    }
}

fn is_refused(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}
