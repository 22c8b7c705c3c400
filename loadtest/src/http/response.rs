//! Reading responses.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, ready};

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;

use super::framing::Framing;

thread_local! {
    /// One for all of a thread's connections, so that it stays in the cache however many they are.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]);
}

pub struct Responses {
    socket: OwnedReadHalf,
    /// What was read along with something earlier.
    unread: Vec<u8>,
    framing: Framing,
}

impl Responses {
    pub(super) fn new(socket: OwnedReadHalf) -> Self {
        Self { socket, unread: Vec::new(), framing: Framing::Length(0) }
    }

    /// Reads the next response's head, and gives its status.
    pub async fn head(&mut self) -> Result<u16> {
        Ok(self.head_with("").await?.0)
    }

    /// Gives the header `name` too.
    pub async fn head_with(&mut self, name: &str) -> Result<(u16, Option<String>)> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut head = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(length) = head.parse(&self.unread)? {
                let status = head.code.context("a response has no status")?;
                self.framing = Framing::of(status, head.headers)?;
                let header = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
                let value = header.map(|header| String::from_utf8_lossy(header.value).into_owned());
                self.unread.drain(..length);
                return Ok((status, value));
            }
            read(&mut self.socket, |bytes| {
                ensure!(!bytes.is_empty(), "the server closed the connection without an answer");
                self.unread.extend_from_slice(bytes);
                Ok(())
            })
            .await?;
        }
    }

    /// Reads the next head. Any status but a success is an error that quotes the body.
    pub async fn success(&mut self) -> Result<()> {
        match self.head().await? {
            200..300 => Ok(()),
            status => bail!("the server answered {status}: {:.400}", self.text().await?.trim()),
        }
    }

    /// Hands over the pieces of the body that one read brings, and says whether more may follow. Cancel-safe.
    pub async fn next(&mut self, mut piece: impl FnMut(&[u8])) -> Result<bool> {
        if !self.unread.is_empty() {
            let used = self.framing.decode(&self.unread, &mut piece)?;
            self.unread.drain(..used);
        } else if !self.framing.has_ended() {
            read(&mut self.socket, |bytes| {
                if bytes.is_empty() {
                    return self.framing.close();
                }
                let used = self.framing.decode(bytes, &mut piece)?;
                self.unread.extend_from_slice(&bytes[used..]);
                Ok(())
            })
            .await?;
        }
        Ok(!self.framing.has_ended())
    }

    /// The rest of the body.
    pub async fn text(&mut self) -> Result<String> {
        let mut body = Vec::new();
        while self.next(|piece| body.extend_from_slice(piece)).await? {}
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}

async fn read(socket: &mut OwnedReadHalf, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    poll_fn(|context| {
        BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            ready!(Pin::new(&mut *socket).poll_read(context, &mut buffer))?;
            Poll::Ready(take(buffer.filled()))
        })
    })
    .await
}
