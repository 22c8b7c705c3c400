//! The loop of one open WebSocket.

mod parting;

use std::future::pending;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use monoio::time::sleep_until;
use serde_json::Value;
use tungstenite::Message;
use tungstenite::protocol::frame::coding::CloseCode;

use self::parting::Stop;
use super::frames::{FRAME, Frames};
use super::publisher::Publisher;
use crate::api::consume::command::{Command, Malformed, done};
use crate::api::{ApiError, Ending, Grant, StreamPlan};
use crate::brokers::BrokerError;
use crate::engine::{AckMode, Encoding, Step, Subscription, budget};
use crate::http::Socket;

pub struct Session {
    socket: Rc<Socket>,
    frames: Frames,
    grant: Grant,
    publisher: Publisher,
    outgoing: Option<Outgoing>,
    writing: Option<LocalBoxFuture<'static, io::Result<()>>>,
    /// When the client last sent or took anything, and whether it has been pinged since.
    heard_at: Instant,
    is_pinged: bool,
    has_publish_topic: bool,
    /// The token has expired, or the route has changed.
    has_lost_rights: bool,
}

struct Outgoing {
    subscription: Subscription,
    encoding: Encoding,
    takes_commands: bool,
    acknowledges: bool,
    step: StepState,
    step_has_events: bool,
}

/// Where the subscription's last step is.
#[derive(Clone, Copy, PartialEq)]
enum StepState {
    Written,
    Buffered,
    Writing,
}

impl Session {
    pub fn new(socket: Socket, grant: Grant, plan: StreamPlan, subscription: Option<Subscription>) -> Self {
        let outgoing = subscription.zip(plan.consume).map(|(subscription, plan)| Outgoing {
            subscription,
            encoding: Encoding::new(&FRAME, &plan),
            takes_commands: plan.commands,
            acknowledges: matches!(plan.acks, AckMode::Client | AckMode::Next),
            step: StepState::Written,
            step_has_events: false,
        });
        Self {
            socket: Rc::new(socket),
            frames: Frames::new(grant.link().connection().limits().max_event_bytes),
            publisher: Publisher::new(grant.clone(), plan.publish, plan.publish_results),
            grant,
            outgoing,
            writing: None,
            heard_at: Instant::now(),
            is_pinged: false,
            has_publish_topic: plan.has_publish_topic,
            has_lost_rights: false,
        }
    }

    pub async fn run(mut self) {
        let _counted = self.outgoing.as_ref().map(|_| self.grant.traffic().subscription());
        let Err(stop) = self.converse().await;
        Box::pin(self.end(stop)).await;
    }

    async fn converse(&mut self) -> Result<std::convert::Infallible, Stop> {
        let mut ending = pin!(self.grant.ending());
        let limits = self.grant.link().connection().limits();
        let (max_output, silence) = (limits.consumer_buffer_bytes, limits.silent_peer_timeout);
        loop {
            let may_read = !self.publisher.is_full() && self.frames.output_len() < max_output;
            if may_read && let Some(message) = self.frames.receive()? {
                self.take(message).await?;
                continue;
            }
            self.start_write();
            let is_listening = may_read && self.writing.is_none();
            let silent_until = self.heard_at + if self.is_pinged { silence } else { silence / 3 };
            tokio::select! {
                biased;
                reason = &mut ending => {
                    self.has_lost_rights = reason != Ending::Draining;
                    return Err(reason.into());
                }
                Some(written) = OptionFuture::from(self.writing.as_mut()) => self.finish_write(written)?,
                lines = self.publisher.results() => self.send_lines(lines),
                step = next_step(&mut self.outgoing) => self.send_step(step)?,
                input = self.socket.read(), if may_read => {
                    self.frames.feed(input.ok().flatten().ok_or(Stop::Gone)?);
                    (self.heard_at, self.is_pinged) = (Instant::now(), false);
                }
                () = sleep_until(silent_until.into()), if is_listening => {
                    if std::mem::replace(&mut self.is_pinged, true) {
                        return Err(Stop::Close(CloseCode::Away, None));
                    }
                    self.heard_at = self.heard_at.max(Instant::now() - silence / 3);
                    self.frames.ping();
                }
            }
        }
    }

    async fn take(&mut self, message: Message) -> Result<(), Stop> {
        let (payload, is_text) = match message {
            Message::Text(text) => (Bytes::from(text), true),
            Message::Binary(bytes) => (bytes, false),
            Message::Close(_) => return Err(Stop::ClosedByClient),
            Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => return Ok(()),
        };
        let outgoing = self.outgoing.as_mut().filter(|outgoing| outgoing.takes_commands);
        let acknowledges = outgoing.as_ref().is_some_and(|outgoing| outgoing.acknowledges);
        let control = outgoing.and_then(|outgoing| outgoing.subscription.control());
        let may_be_command = is_text && control.is_some();
        let command = may_be_command.then(|| Command::parse(&payload)).flatten();
        let is_checked = may_be_command && command.is_none() && !self.has_publish_topic;
        let mistake = is_checked.then(|| Command::mistaken(&payload, acknowledges)).flatten();
        let is_refused_data = mistake.is_some();
        let command = command.or(mistake.map(Err));
        match command {
            Some(Ok(command)) => Box::pin(self.obey(command)).await,
            Some(Err(Malformed { error, names_begin })) => {
                if let Some(control) = control {
                    control.spoil("one of its commands was malformed");
                    if names_begin {
                        self.publisher.note_begin(control.is_in_transaction());
                    }
                }
                if is_refused_data {
                    // If it was meant as data, this is its result, in its turn.
                    self.settle().await;
                    self.send_error(&error, [("command", Value::Null), ("published", false.into())]);
                } else {
                    self.send_error(&error, [("command", Value::Null)]);
                }
            }
            None => {
                if let Err(error) = self.publisher.push(payload, is_text, control) {
                    self.settle().await;
                    self.send_error(&error, [("published", false.into())]);
                }
            }
        }
        Ok(())
    }

    async fn obey(&mut self, command: Command) {
        let name = command.name();
        // So that results keep the order of the frames.
        if matches!(command, Command::Commit | Command::Rollback) {
            self.settle().await;
        }
        let Some(control) = self.outgoing.as_mut().and_then(|outgoing| outgoing.subscription.control()) else { return };
        let is_answered = !matches!(command, Command::Ack(_) | Command::Nack(_) | Command::Next);
        let (lines, answer) = match command {
            Command::Commit => {
                let (lines, committed) = self.publisher.commit(control).await;
                (lines, committed.map(|()| done(name)))
            }
            Command::Begin => {
                let answer = command.run(control, &self.grant).await;
                self.publisher.note_begin(control.is_in_transaction());
                (Vec::new(), answer)
            }
            Command::Rollback => (self.publisher.roll_back(), command.run(control, &self.grant).await),
            command => (Vec::new(), command.run(control, &self.grant).await),
        };
        self.send_lines(lines);
        match answer {
            Ok(answer) if is_answered => self.frames.send_text(answer.to_string()),
            Ok(_) => {}
            Err(error) => self.send_error(&error, [("command", name.into())]),
        }
    }

    /// Waits for the results of all that has been pushed.
    async fn settle(&mut self) {
        while !self.publisher.is_idle() {
            let lines = self.publisher.results().await;
            self.send_lines(lines);
        }
    }

    fn send_step(&mut self, step: Result<Step, BrokerError>) -> Result<(), Stop> {
        let Some(Outgoing { encoding, step: state, step_has_events, .. }) = &mut self.outgoing else { return Ok(()) };
        let (sent, events) = match step? {
            Step::Events(parcels) => {
                (parcels.iter().try_for_each(|parcel| self.frames.send_event(parcel, encoding)), parcels.len())
            }
            Step::Batch(parcels) => (self.frames.send_batch(&parcels, encoding), parcels.len()),
            Step::Heartbeat => {
                self.frames.ping();
                (Ok(()), 0)
            }
            Step::Reselected(_) => return Ok(()),
            Step::End => return Err(Stop::Close(CloseCode::Normal, None)),
        };
        (*state, *step_has_events) = (StepState::Buffered, events > 0);
        self.grant.traffic().delivered(events as u64);
        Ok(sent.map_err(BrokerError::from)?)
    }

    fn send_lines(&mut self, lines: Vec<u8>) {
        let lines = Bytes::from(lines);
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            self.frames.send_text(lines.slice_ref(line));
        }
    }

    /// The extra members say what the error is about, since a socket has no request to pair it with.
    fn send_error<const N: usize>(&mut self, error: &ApiError, about: [(&str, Value); N]) {
        let mut frame = serde_json::json!(error);
        for (name, value) in about {
            frame[name] = value;
        }
        self.frames.send_text(frame.to_string());
    }

    fn start_write(&mut self) {
        if self.writing.is_some() {
            return;
        }
        let (socket, output) = (Rc::clone(&self.socket), self.frames.take_output());
        if output.is_empty() {
            return;
        }
        self.grant.traffic().sent_bytes(output.len() as u64);
        self.writing = Some(Box::pin(async move {
            tokio::select! {
                biased;
                written = socket.write(output) => written,
                () = budget::reclaims() => Err(io::ErrorKind::TimedOut.into()),
            }
        }));
        if let Some(outgoing) = self.outgoing.as_mut().filter(|outgoing| outgoing.step == StepState::Buffered) {
            outgoing.step = StepState::Writing;
        }
    }

    fn finish_write(&mut self, written: io::Result<()>) -> Result<(), Stop> {
        self.writing = None;
        written.map_err(|_| Stop::Gone)?;
        if let Some(outgoing) = self.outgoing.as_mut().filter(|outgoing| outgoing.step == StepState::Writing) {
            outgoing.step = StepState::Written;
            outgoing.subscription.written();
            // A client that takes events is there, however far behind them a ping would be.
            if outgoing.step_has_events {
                (self.heard_at, self.is_pinged) = (Instant::now(), false);
            }
        }
        Ok(())
    }
}

/// While the last step is not yet written, only overdue events are tended.
async fn next_step(outgoing: &mut Option<Outgoing>) -> Result<Step, BrokerError> {
    match outgoing {
        Some(Outgoing { subscription, step: StepState::Written, .. }) => subscription.next_step().await,
        Some(Outgoing { subscription, .. }) => match subscription.tend().await {},
        None => pending().await,
    }
}
