//! The three transports, read as one sequence of frames.

use std::fmt;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Instant;

use serde_json::Value;
use tungstenite::protocol::Role;
use tungstenite::{Error, Message, WebSocket};

use crate::connection::set_deadline;
use crate::response::parse;
use crate::{Connection, End, Polled};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Ndjson,
    Sse,
    WebSocket,
}

impl Transport {
    pub const ALL: [Self; 3] = [Self::Ndjson, Self::Sse, Self::WebSocket];

    pub(crate) fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Ndjson => &[],
            Self::Sse => &[("Accept", "text/event-stream")],
            Self::WebSocket => &[
                ("Connection", "Upgrade"),
                ("Upgrade", "websocket"),
                ("Sec-WebSocket-Version", "13"),
                ("Sec-WebSocket-Key", "c2x1aWNlZ2F0ZS10ZXN0cw=="),
            ],
        }
    }

    pub(crate) fn success(self) -> u16 {
        if self == Self::WebSocket { 101 } else { 200 }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ndjson => "ndjson",
            Self::Sse => "sse",
            Self::WebSocket => "websocket",
        })
    }
}

/// An NDJSON line, an SSE block or a WebSocket message.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Frame {
    /// `None` in a heartbeat, and in an SSE block without `data:`.
    pub data: Option<Vec<u8>>,
    /// An empty NDJSON line, an SSE comment or a WebSocket ping.
    pub is_heartbeat: bool,
    /// A binary WebSocket message.
    pub is_binary: bool,
    /// SSE's `event:`.
    pub name: Option<String>,
    /// SSE's `id:`.
    pub id: Option<String>,
    /// SSE's `retry:`.
    pub retry: Option<String>,
}

impl Frame {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.data.as_deref().unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(self.data.as_deref().unwrap_or_default())
    }

    fn of(data: impl Into<Vec<u8>>) -> Self {
        Self { data: Some(data.into()), ..Self::default() }
    }

    fn heartbeat() -> Self {
        Self { is_heartbeat: true, ..Self::default() }
    }

    /// Takes in a line as a browser does.
    fn add_sse_line(&mut self, line: &str) {
        assert!(!line.contains('\r'), "a browser would break this line at its carriage return: {line:?}");
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value).to_owned();
        match (field, &mut self.data) {
            ("", _) => self.is_heartbeat = true,
            ("event", _) => self.name = Some(value),
            ("id", _) => self.id = Some(value),
            ("retry", _) => self.retry = Some(value),
            ("data", None) => self.data = Some(value.into_bytes()),
            ("data", Some(data)) => data.extend(format!("\n{value}").into_bytes()),
            _ => panic!("no SSE field: {line:?}"),
        }
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (field, value) in [("event", &self.name), ("id", &self.id), ("retry", &self.retry)] {
            value.iter().try_for_each(|value| write!(formatter, "{field}={value} "))?;
        }
        if self.is_heartbeat { write!(formatter, "(heartbeat)") } else { write!(formatter, "{:.1000}", self.text()) }
    }
}

#[derive(Debug)]
pub(crate) enum Frames {
    Ndjson(Connection),
    Sse { connection: Connection, block: Frame },
    WebSocket { socket: Box<WebSocket<TcpStream>>, close_code: Option<u16> },
}

impl Frames {
    pub(crate) fn new(transport: Transport, connection: Connection) -> Self {
        match transport {
            Transport::Ndjson => Self::Ndjson(connection),
            Transport::Sse => Self::Sse { connection, block: Frame::default() },
            Transport::WebSocket => {
                let (stream, read) = connection.into_parts();
                let socket = Box::new(WebSocket::from_partially_read(stream, read, Role::Client, None));
                Self::WebSocket { socket, close_code: None }
            }
        }
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        match self {
            Self::Ndjson(connection) | Self::Sse { connection, .. } => connection.socket(),
            Self::WebSocket { socket, .. } => socket.get_ref(),
        }
    }

    pub(crate) fn poll(&mut self, deadline: Instant) -> Polled<Frame> {
        loop {
            let (connection, block) = match self {
                Self::Ndjson(connection) => (connection, None),
                Self::Sse { connection, block } => (connection, Some(block)),
                Self::WebSocket { socket, close_code } => return poll_socket(socket, close_code, deadline),
            };
            let line = match connection.poll_line(deadline.saturating_duration_since(Instant::now())) {
                Polled::Ready(line) => line,
                Polled::Silent => return Polled::Silent,
                Polled::Ended(end) => return Polled::Ended(end),
            };
            let Some(block) = block else {
                return Polled::Ready(if line.is_empty() { Frame::heartbeat() } else { Frame::of(line) });
            };
            if !line.is_empty() {
                block.add_sse_line(&line);
            }
            // A comment needs no empty line after it.
            if (line.is_empty() && *block != Frame::default()) || *block == Frame::heartbeat() {
                return Polled::Ready(std::mem::take(block));
            }
        }
    }
}

fn poll_socket(socket: &mut WebSocket<TcpStream>, close_code: &mut Option<u16>, deadline: Instant) -> Polled<Frame> {
    const NORMAL: u16 = 1000;
    const NO_CODE: u16 = 1005;
    while close_code.is_none() {
        set_deadline(socket.get_ref(), deadline);
        match socket.read() {
            Ok(Message::Text(text)) => return Polled::Ready(Frame::of(text.as_str())),
            Ok(Message::Binary(bytes)) => return Polled::Ready(Frame { is_binary: true, ..Frame::of(bytes) }),
            Ok(Message::Ping(_)) => return Polled::Ready(Frame::heartbeat()),
            Ok(Message::Close(frame)) => {
                *close_code = Some(frame.map_or(NO_CODE, |frame| frame.code.into()));
                // Sends our half of the closing handshake, which the gateway need not wait for.
                socket.flush().ok();
            }
            Ok(Message::Pong(_) | Message::Frame(_)) => {}
            Err(Error::Io(error)) if error.kind() == ErrorKind::Interrupted => {}
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => return Polled::Silent,
            Err(_) => break,
        }
    }
    Polled::Ended(if *close_code == Some(NORMAL) { End::Complete } else { End::Cut })
}
