//! The loop of one open WebSocket.

mod parting;

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use monoio::time::{sleep, sleep_until};
use serde_json::Value;
use tungstenite::Message;
use tungstenite::protocol::frame::coding::CloseCode;

use self::parting::SocketEnd;
use super::frames::{FRAME, Frames};
use super::publisher::FramePublisher;
use crate::api::consume::command::{Command, Malformed, done};
use crate::api::consume::ndjson::position_notice;
use crate::api::consume::write::PendingWrite;
use crate::api::options::FrameTopic;
use crate::api::{ApiError, Ending, Grant, StreamPlan};
use crate::brokers::BrokerError;
use crate::budget::{self, Priority, SMALL_BYTES};
use crate::engine::{AckMode, Control, Encoding, Report, Sink, Step, Subscription};
use crate::http::Socket;

pub struct SocketSession {
    socket: Socket,
    frames: Frames,
    grant: Grant,
    ending: LocalBoxFuture<'static, Ending>,
    publisher: FramePublisher,
    /// `None` under `consume=false`.
    encoding: Option<Encoding>,
    takes_commands: bool,
    acknowledges: bool,
    step: StepState,
    step_has_events: bool,
    writing: Option<PendingWrite>,
    /// When the client last sent or took anything, and whether it has been pinged since.
    heard_at: Instant,
    is_pinged: bool,
    frame_topic: FrameTopic,
    /// Why the gateway ends the socket. It may still be open for acknowledgements.
    ended: Option<Ending>,
}

/// Where the subscription's last step is.
#[derive(Clone, Copy, PartialEq)]
enum StepState {
    Written,
    Buffered,
    Writing,
}

impl Sink for SocketSession {
    type Stop = SocketEnd;
    type Command = Message;

    fn send(&mut self, step: Step) -> Result<(), SocketEnd> {
        let encoding = self.encoding.as_ref().expect("a socket that has a subscription has an encoding");
        match &step {
            Step::Events(events) => self.frames.send_events(events, encoding).map_err(BrokerError::from)?,
            Step::Batch(events) => self.frames.send_batch(events, encoding).map_err(BrokerError::from)?,
            Step::Heartbeat => self.frames.ping(),
            Step::Revoked(ids) => self.frames.send_text(ApiError::revoked(ids.clone()).json()),
            Step::Position(bookmark) => self.frames.send_text(position_notice(bookmark).map_err(BrokerError::from)?),
            Step::Reselected(_) => return Ok(()),
        }
        (self.step, self.step_has_events) = (StepState::Buffered, step.events() > 0);
        self.grant.traffic().delivered(step.events() as u64);
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.step != StepState::Written
    }

    async fn report(&mut self) -> Result<Report<Message>, SocketEnd> {
        let limits = self.grant.link().connection().limits();
        let (max_output, silence) = (limits.consumer_buffer_bytes, limits.silent_peer_timeout);
        loop {
            let max_output = if budget::has_room(Priority::Bulk) { max_output } else { SMALL_BYTES };
            let may_read = !self.publisher.is_full() && self.frames.output_len() < max_output;
            if may_read && let Some(message) = self.frames.receive()? {
                return Ok(Report::Command(message));
            }
            if self.writing.is_none() && self.start_write() {
                continue;
            }
            let is_listening = may_read && self.writing.is_none();
            let silent_until = self.heard_at + if self.is_pinged { silence } else { silence / 3 };
            tokio::select! {
                biased;
                reason = &mut self.ending => {
                    let is_first = self.ended.replace(reason).is_none();
                    let grace = self.grant.grace(reason).filter(|_| is_first && self.acknowledges).ok_or(reason)?;
                    self.ending = sleep(grace).map(move |()| reason).boxed_local();
                    return Ok(Report::WindDown);
                }
                written = poll_fn(|context| poll_write(context, &mut self.writing, &self.socket)) => {
                    self.grant.traffic().sent_bytes(written.map_err(|_| SocketEnd::Gone)?);
                    if self.step == StepState::Writing {
                        return Ok(self.note_delivered());
                    }
                }
                lines = self.publisher.results() => self.send_lines(lines),
                input = self.socket.read(), if may_read => {
                    self.frames.feed(input.ok().flatten().ok_or(SocketEnd::Gone)?);
                    (self.heard_at, self.is_pinged) = (Instant::now(), false);
                }
                shortage = async { Box::pin(budget::stalled(self.heard_at)).await }, if is_listening && self.frames.is_mid_message() => {
                    return Err(SocketEnd::Close(CloseCode::Again, Some(shortage.into())));
                }
                () = sleep_until(silent_until.into()), if is_listening => {
                    if std::mem::replace(&mut self.is_pinged, true) {
                        return Err(SocketEnd::Close(CloseCode::Away, None));
                    }
                    self.heard_at = self.heard_at.max(Instant::now() - silence / 3);
                    self.frames.ping();
                }
            }
        }
    }

    async fn obey(&mut self, message: Message, control: Option<&mut Control>) -> Result<(), SocketEnd> {
        let (payload, is_text) = match message {
            Message::Text(text) => (Bytes::from(text), true),
            Message::Binary(bytes) => (bytes, false),
            Message::Close(_) => return Err(SocketEnd::ClosedByClient),
            Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => return Ok(()),
        };
        let control = control.filter(|_| self.takes_commands);
        let may_be_command = is_text && control.is_some();
        let command = may_be_command.then(|| Command::parse(&payload)).flatten();
        let is_checked = may_be_command && command.is_none();
        let mistake = is_checked.then(|| Command::mistaken(&payload, self.acknowledges, self.frame_topic)).flatten();
        let is_refused_data = mistake.is_some();
        let command = command.or(mistake.map(Err));
        match command {
            Some(Ok(command)) => {
                if let Some(control) = control {
                    Box::pin(self.run_command(command, control)).await;
                }
            }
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
            // An acknowledgement that follows must not count, since it may stand for this output.
            None if self.has_lost_rights() => return Err(Ending::RouteChanged.into()),
            None => {
                if let Err(error) = self.publisher.push(payload, is_text, control) {
                    self.settle().await;
                    self.send_error(&error, [("published", false.into())]);
                }
            }
        }
        Ok(())
    }
}

impl SocketSession {
    pub fn new(socket: Socket, grant: Grant, plan: StreamPlan) -> Self {
        let consume = plan.consume.as_ref();
        Self {
            socket,
            frames: Frames::new(grant.link().connection().limits().max_event_bytes),
            ending: grant.ending().boxed_local(),
            encoding: consume.map(|plan| Encoding::new(&FRAME, plan)),
            takes_commands: consume.is_some_and(|plan| plan.commands),
            acknowledges: consume.is_some_and(|plan| matches!(plan.acks, AckMode::Client | AckMode::Next)),
            publisher: FramePublisher::new(grant.clone(), plan.publish, plan.publish_results),
            grant,
            step: StepState::Written,
            step_has_events: false,
            writing: None,
            heard_at: Instant::now(),
            is_pinged: false,
            frame_topic: plan.frame_topic,
            ended: None,
        }
    }

    pub async fn run(mut self, mut subscription: Option<Subscription>) {
        let _counted = subscription.as_ref().map(|_| self.grant.traffic().subscription());
        let ended = match &mut subscription {
            Some(subscription) => subscription.deliver(&mut self).await,
            None => Box::pin(self.publish_only()).await,
        };
        let stop = ended.err().or(self.ended.map(SocketEnd::from)).unwrap_or(SocketEnd::Close(CloseCode::Normal, None));
        Box::pin(self.end(stop, subscription)).await;
    }

    /// The token has expired, or the route has changed.
    fn has_lost_rights(&self) -> bool {
        self.ended.is_some_and(|reason| reason != Ending::Draining)
    }

    async fn publish_only(&mut self) -> Result<(), SocketEnd> {
        while let Report::Command(message) = self.report().await? {
            self.obey(message, None).await?;
        }
        Ok(())
    }

    async fn run_command(&mut self, command: Command, control: &mut Control) {
        let name = command.name();
        // So that results keep the order of the frames.
        if matches!(command, Command::Commit | Command::Rollback) {
            self.settle().await;
        }
        let is_answered = !matches!(
            command,
            Command::Ack(_) | Command::Nack(..) | Command::Reject(..) | Command::Extend(_) | Command::Next
        );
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
            Command::Rollback => (self.publisher.roll_back().await, command.run(control, &self.grant).await),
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

    /// False if there is nothing to write.
    fn start_write(&mut self) -> bool {
        self.writing = Some(self.frames.take_output()).filter(Buf::has_remaining).map(PendingWrite::new);
        if self.step == StepState::Buffered {
            self.step = StepState::Writing;
        }
        self.writing.is_some()
    }

    fn note_delivered(&mut self) -> Report<Message> {
        self.step = StepState::Written;
        // A client that takes events is there, however far behind them a ping would be.
        if self.step_has_events {
            (self.heard_at, self.is_pinged) = (Instant::now(), false);
        }
        Report::Delivered
    }
}

/// Pending for ever if no write is under way.
fn poll_write(context: &mut Context<'_>, writing: &mut Option<PendingWrite>, socket: &Socket) -> Poll<io::Result<u64>> {
    let Some(write) = writing else { return Poll::Pending };
    let written = ready!(write.poll(context, |context, output| socket.poll_write(context, output)));
    *writing = None;
    Poll::Ready(written)
}
