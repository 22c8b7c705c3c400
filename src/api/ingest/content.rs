//! A request's body, with its `Content-Encoding` undone.

use ::http::header::CONTENT_ENCODING;
use ::http::{HeaderMap, StatusCode};
use bytes::Bytes;

use super::decompress::Decompressor;
use super::form::unsupported;
use crate::api::{ApiError, Traffic};
use crate::engine::budget::Holding;
use crate::http::{Body, BodyError};

pub const CODINGS: &str = "gzip, deflate, zstd";
/// A few compressed bytes can be much work, so the shard's other connections get a turn this often.
const BYTES_PER_TURN: usize = 2 << 20;

pub struct Content<'a> {
    body: Body,
    traffic: &'a Traffic,
    decompressor: Option<Box<Decompressor>>,
    bytes_this_turn: usize,
    put_back: Option<Bytes>,
    /// A body that was read whole, which lives as long as the request.
    whole: Holding,
}

impl<'a> Content<'a> {
    pub fn new(headers: &HeaderMap, body: Body, traffic: &'a Traffic) -> Result<Self, ApiError> {
        let decompressor = decompressor(headers)?.map(Box::new);
        Ok(Self { body, traffic, decompressor, bytes_this_turn: 0, put_back: None, whole: Holding::default() })
    }

    pub fn is_chunked(&self) -> bool {
        self.body.is_chunked()
    }

    /// The next piece, or `None` once the body has ended as it should. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        if let Some(piece) = self.put_back.take() {
            return Ok(Some(piece));
        }
        let Some(decompressor) = &mut self.decompressor else { return receive(&mut self.body, self.traffic).await };
        let name = decompressor.name();
        if self.bytes_this_turn >= BYTES_PER_TURN {
            monoio::time::sleep(std::time::Duration::ZERO).await;
            self.bytes_this_turn = 0;
        }
        loop {
            let piece = decompressor.next_piece();
            let piece =
                piece.map_err(|error| ApiError::bad_request(format!("the body is not valid {name}: {error}")))?;
            if let Some(piece) = piece {
                self.bytes_this_turn += piece.len();
                return Ok(Some(piece));
            }
            match receive(&mut self.body, self.traffic).await? {
                Some(input) => decompressor.feed(input),
                None if decompressor.is_complete() => return Ok(None),
                None => return Err(ApiError::bad_request(format!("the body ends in the middle of its {name} stream"))),
            }
        }
    }

    /// All of it, or `None` as soon as it is known to be longer than `max_bytes`.
    pub async fn read_whole(&mut self, max_bytes: usize) -> Result<Option<Bytes>, ApiError> {
        if self.decompressor.is_none() && self.body.length().is_some_and(|length| length > max_bytes as u64) {
            return Ok(None);
        }
        // Most bodies come in one piece, which needs no copy.
        let first = self.next().await?.unwrap_or_default();
        let mut joined = Vec::new();
        while first.len().max(joined.len()) <= max_bytes {
            let Some(piece) = self.next().await? else {
                joined.shrink_to_fit();
                return Ok(Some(if joined.is_empty() { first } else { joined.into() }));
            };
            if joined.is_empty() {
                joined.extend_from_slice(&first);
            }
            joined.extend_from_slice(&piece);
            self.whole.set(joined.len())?;
        }
        Ok(None)
    }

    /// Has [`Self::next`] give `piece` first.
    pub fn put_back(&mut self, piece: Bytes) {
        self.put_back = Some(piece);
    }

    /// Reads the rest and drops it, so that a client that writes before it reads can go on to read.
    pub async fn discard(&mut self) {
        while let Ok(Some(_)) = receive(&mut self.body, self.traffic).await {}
    }
}

async fn receive(body: &mut Body, traffic: &Traffic) -> Result<Option<Bytes>, ApiError> {
    let piece = body.next().await.map_err(|error| match error {
        BodyError::TimedOut => ApiError::new(StatusCode::REQUEST_TIMEOUT, "bad_request", error.to_string()),
        BodyError::Broken | BodyError::Malformed(_) => ApiError::bad_request(error.to_string()),
    })?;
    traffic.received_bytes(piece.as_ref().map_or(0, Bytes::len) as u64);
    Ok(piece)
}

fn decompressor(headers: &HeaderMap) -> Result<Option<Decompressor>, ApiError> {
    let mut codings = headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .map(|coding| coding.trim_ascii().to_ascii_lowercase())
        .filter(|coding| !coding.is_empty() && coding != b"identity");
    match (codings.next().as_deref(), codings.next()) {
        (None, _) => Ok(None),
        (Some(b"gzip" | b"x-gzip"), None) => Ok(Some(Decompressor::gzip())),
        (Some(b"deflate"), None) => Ok(Some(Decompressor::deflate())),
        (Some(b"zstd"), None) => Ok(Some(Decompressor::zstd().expect("the window size is one that zstd has"))),
        _ => Err(unsupported(format!("this Content-Encoding is not supported: use one of {CODINGS}, or none"))),
    }
}
