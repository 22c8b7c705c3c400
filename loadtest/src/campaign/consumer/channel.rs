//! A subscription's connection, alike on all three transports. Dropping it resets the connection.

use std::fmt;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail};

use super::socket::Socket;
use super::sse::Blocks;
use crate::campaign::history::Transport;
use crate::http::{self, Head, Lines, Requests, Responses};

pub const GONE: u16 = 410;

pub enum Channel {
    Body(Box<Body>),
    Socket(Box<Socket>),
}

pub struct Body {
    address: SocketAddr,
    subscription: Option<String>,
    responses: Responses,
    _requests: Requests,
    lines: Lines,
    /// None for NDJSON.
    blocks: Option<Blocks>,
    commands: Option<(Requests, Responses)>,
}

/// The status and the body with which the gateway turned a call away.
#[derive(Debug)]
pub struct Refusal(pub u16, pub String);

impl Channel {
    /// Resumes `after` a token in the way that is usual on the transport.
    pub async fn open(transport: Transport, address: SocketAddr, target: &str, after: Option<&str>) -> Result<Self> {
        let resumed = after.map_or_else(|| target.to_owned(), |token| format!("{target}&after={token}"));
        let head = match transport {
            Transport::WebSocket => return Ok(Self::Socket(Box::new(Socket::open(address, &resumed).await?))),
            Transport::Ndjson => Head::new("GET", address, &resumed),
            Transport::Sse => {
                let head = Head::new("GET", address, target).header("Accept", "text/event-stream");
                after.into_iter().fold(head, |head, token| head.header("Last-Event-ID", token))
            }
        };
        let (mut requests, mut responses) = http::connect(address).await?;
        requests.send(&head, b"").await?;
        let (status, subscription) = responses.head_with("x-subscription-id").await?;
        if status != 200 {
            bail!(Refusal(status, responses.text().await?));
        }
        let (lines, blocks) = (Lines::default(), (transport == Transport::Sse).then(Blocks::default));
        let body = Body { address, subscription, responses, _requests: requests, lines, blocks, commands: None };
        Ok(Self::Body(Box::new(body)))
    }

    /// Hands over the events and errors of one read, each with its SSE id, and says whether more may follow.
    /// An end other than in good order is an error. Cancel-safe.
    pub async fn next(&mut self, mut take: impl FnMut(&[u8], Option<&str>)) -> Result<bool> {
        let Body { responses, lines, blocks, .. } = match self {
            Self::Socket(socket) => return socket.next(|frame| take(frame, None)).await,
            Self::Body(body) => &mut **body,
        };
        let Some(blocks) = blocks else {
            return responses.next(|piece| lines.split(piece, |line| take(line, None))).await;
        };
        let more = responses.next(|piece| lines.split(piece, |line| blocks.read(line, &mut take))).await?;
        blocks.expiry.take().map_or(Ok(more), |cause| bail!(Refusal(GONE, cause)))
    }

    /// The answer does not matter: an event that has timed out is refused, and comes again.
    pub async fn command(&mut self, command: String) -> Result<()> {
        let body = match self {
            Self::Socket(socket) => return socket.send(command).await,
            Self::Body(body) => body,
        };
        let id = body.subscription.as_ref().context("the stream has no subscription id")?;
        let (requests, responses) = match &mut body.commands {
            Some(connection) => connection,
            none => none.insert(http::connect(body.address).await?),
        };
        requests.send(&Head::new("POST", body.address, &format!("/subscriptions/{id}")), command.as_bytes()).await?;
        responses.head().await?;
        responses.text().await.map(drop)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.0, self.1.trim())
    }
}
