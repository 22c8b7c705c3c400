//! One connection to an MQTT broker: the handshake, packets both ways, and noticing silence.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use rand::distr::{Alphanumeric, SampleString};
use rumqttc::v5::mqttbytes::v5::{self, ConnAckProperties, Packet};
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};

use super::config::{Config, Version};
use super::incoming::Incoming;
use super::outgoing::{self, TooLarge};
use crate::brokers::{BrokerError, Socket};

pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE_SECONDS: u16 = 60;
/// A link without a sign of life for so many ping periods is given up. They are counted rather
/// than timed, so that a pause of the gateway itself is not held against the broker.
const SILENT_PERIODS: u32 = 5;
const READ_BYTES: usize = 8 << 10;
/// A buffer that one large message has grown past this is freed.
const KEPT_BYTES: usize = 1 << 20;

pub struct Session {
    pub version: Version,
    pub terms: Terms,
    /// Whether the broker still had this client's subscriptions and messages.
    pub resumed: bool,
    socket: Box<dyn Socket>,
    input: BytesMut,
    output: BytesMut,
    ping_timer: Interval,
    silent_periods: u32,
    pings: u64,
    pongs: u64,
}

/// What a client says of itself.
pub struct Greeting {
    /// Random, and in the 23 letters and digits that every broker must take.
    pub client_id: String,
    /// How long the broker is to keep the session over a broken link.
    pub session_expiry: Duration,
    pub receive_maximum: u16,
    pub ping_period: Duration,
}

/// What the broker has said that it takes. Only version 5 can say.
#[derive(Clone, Copy)]
pub struct Terms {
    pub receive_maximum: u16,
    pub max_packet_bytes: u32,
    pub max_qos: u8,
    pub retains: bool,
    pub identifies_subscriptions: bool,
}

impl Greeting {
    pub fn new(ping_period: Duration) -> Self {
        let client_id = format!("sluicegate{}", Alphanumeric.sample_string(&mut rand::rng(), 13));
        Self { client_id, session_expiry: Duration::ZERO, receive_maximum: u16::MAX, ping_period }
    }

    fn packet(&self, config: &Config) -> Packet {
        let properties = v5::ConnectProperties {
            session_expiry_interval: Some(self.session_expiry.as_secs() as u32),
            // Said even at its default, in place of which Mosquitto would take 20.
            receive_maximum: Some(self.receive_maximum),
            ..v5::ConnectProperties::new()
        };
        let connect = v5::Connect {
            keep_alive: KEEP_ALIVE_SECONDS,
            client_id: self.client_id.clone(),
            clean_start: self.session_expiry.is_zero(),
            properties: Some(properties),
        };
        let [username, password] =
            [&config.endpoint.username, &config.endpoint.password].map(|text| text.clone().unwrap_or_default());
        Packet::Connect(connect, None, Some(v5::Login::new(username, password)))
    }
}

impl Terms {
    fn new(config: &Config, said: Option<&ConnAckProperties>) -> Self {
        let packet_limit = said.and_then(|said| said.max_packet_size).unwrap_or(u32::MAX);
        Self {
            receive_maximum: said.and_then(|said| said.receive_max).unwrap_or(u16::MAX).max(1),
            max_packet_bytes: packet_limit.min(config.max_packet_bytes),
            max_qos: said.and_then(|said| said.max_qos).unwrap_or(2),
            retains: said.and_then(|said| said.retain_available) != Some(0),
            identifies_subscriptions: said.and_then(|said| said.subscription_identifiers_available) != Some(0),
        }
    }
}

impl Session {
    pub async fn open(config: &Config, greeting: &Greeting) -> Result<Self, BrokerError> {
        timeout(ANSWER_TIMEOUT, Self::greet(config, greeting)).await.map_err(|_| silent())?
    }

    /// Queues the packet, which leaves while [`Self::next`] waits.
    pub fn try_send(&mut self, packet: Packet) -> Result<(), TooLarge> {
        outgoing::write(packet, self.version, self.terms.max_packet_bytes, &mut self.output)
    }

    /// For the packets that are small, or no larger than one that the broker has taken.
    pub fn send(&mut self, packet: Packet) {
        let _ = outgoing::write(packet, self.version, u32::MAX, &mut self.output);
    }

    /// Gives the count that [`Self::pongs`] reaches once the broker has read all that was sent before.
    pub fn ping(&mut self) -> u64 {
        self.send(Packet::PingReq(v5::PingReq));
        self.pings += 1;
        self.pings
    }

    pub fn pongs(&self) -> u64 {
        self.pongs
    }

    /// Writes what is queued while it waits for a packet. Cancel-safe; an error ends the session.
    pub async fn next(&mut self) -> Result<Incoming, BrokerError> {
        loop {
            match Incoming::read(&mut self.input, self.version).map_err(|_| lost("it sent a malformed packet"))? {
                Some(Incoming::Disconnect(reason)) => return Err(lost(reason)),
                Some(packet) => {
                    self.pongs += u64::from(matches!(packet, Incoming::PingResp));
                    return Ok(packet);
                }
                None => poll_fn(|context| self.poll_exchange(context)).await?,
            }
        }
    }

    /// Has the broker drop the session, and waits until it hangs up.
    pub async fn leave(mut self) {
        let properties = v5::DisconnectProperties {
            session_expiry_interval: Some(0),
            reason_string: None,
            user_properties: Vec::new(),
            server_reference: None,
        };
        let reason_code = v5::DisconnectReasonCode::NormalDisconnection;
        self.send(Packet::Disconnect(v5::Disconnect { reason_code, properties: Some(properties) }));
        let _ = timeout(LEAVE_TIMEOUT, async { while self.next().await.is_ok() {} }).await;
    }

    async fn greet(config: &Config, greeting: &Greeting) -> Result<Self, BrokerError> {
        let mut session = Self {
            version: config.version,
            terms: Terms::new(config, None),
            resumed: false,
            socket: config.endpoint.dial().await?,
            input: BytesMut::new(),
            output: BytesMut::new(),
            ping_timer: timer(ANSWER_TIMEOUT),
            silent_periods: 0,
            pings: 0,
            pongs: 0,
        };
        session.send(greeting.packet(config));
        let Incoming::ConnAck { session_present, reason, properties } = session.next().await? else {
            return Err(lost("it did not begin with a CONNACK"));
        };
        if reason.is_failure() {
            return Err(BrokerError::Unavailable(format!("the MQTT broker refused the connection: {reason}")));
        }
        let keep_alive = properties.as_ref().and_then(|said| said.server_keep_alive).filter(|seconds| *seconds > 0);
        let keep_alive = Duration::from_secs(keep_alive.unwrap_or(KEEP_ALIVE_SECONDS).into());
        session.ping_timer = timer(greeting.ping_period.min(keep_alive));
        session.terms = Terms::new(config, properties.as_deref());
        session.resumed = session_present;
        Ok(session)
    }

    /// Ready once more bytes have come in.
    fn poll_exchange(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BrokerError>> {
        while self.ping_timer.poll_tick(context).is_ready() {
            self.silent_periods += 1;
            if self.silent_periods > SILENT_PERIODS {
                return Poll::Ready(Err(silent()));
            }
            self.ping();
        }
        let written = self.poll_write(context);
        shrink(&mut self.input);
        if self.input.capacity() - self.input.len() < READ_BYTES / 4 {
            self.input.reserve(READ_BYTES);
        }
        // Answers that came before a failed write still count, so reading goes first.
        match (pin!(self.socket.read_buf(&mut self.input)).poll(context), written) {
            (Poll::Ready(Ok(0)), _) => Poll::Ready(Err(lost("it closed the connection"))),
            (Poll::Ready(Ok(_)), _) => {
                self.silent_periods = 0;
                Poll::Ready(Ok(()))
            }
            (Poll::Ready(Err(error)), _) | (_, Poll::Ready(Err(error))) => Poll::Ready(Err(lost(error))),
            (Poll::Pending, _) => Poll::Pending,
        }
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        while !self.output.is_empty() {
            let written = ready!(Pin::new(&mut self.socket).poll_write(context, &self.output))?;
            if written < self.output.len() {
                // No ping can be answered in the middle of a large message, so its progress stands in.
                self.silent_periods = 0;
            }
            self.output.advance(written);
        }
        shrink(&mut self.output);
        Pin::new(&mut self.socket).poll_flush(context)
    }
}

pub fn silent() -> BrokerError {
    BrokerError::Unavailable("the MQTT broker did not answer in time".to_owned())
}

fn lost(cause: impl std::fmt::Display) -> BrokerError {
    BrokerError::Unavailable(format!("the link to the MQTT broker was lost: {cause}"))
}

pub fn timer(period: Duration) -> Interval {
    let mut timer = interval_at(Instant::now() + period, period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

fn shrink(buffer: &mut BytesMut) {
    if buffer.is_empty() && buffer.try_reclaim(KEPT_BYTES) {
        *buffer = BytesMut::new();
    }
}
