//! An HTTP/1.1 client that costs little: it shares the machine with what it measures.

mod framing;
mod lines;
mod request;
mod response;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpStream;

pub use self::lines::Lines;
pub use self::request::{Head, Requests};
pub use self::response::Responses;

/// The two halves of one connection. Dropping both closes it.
pub async fn connect(address: SocketAddr) -> Result<(Requests, Responses)> {
    let socket = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
    socket.set_nodelay(true)?;
    // Closing with a reset leaves no port in TIME_WAIT, of which a few rounds of 10,000 streams would run out.
    rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
    let (reading, writing) = socket.into_split();
    Ok((Requests::new(writing), Responses::new(reading)))
}

/// A response whose head has come, and was a success.
pub struct Stream {
    pub body: Responses,
    /// Dropping this half would tell the server that the client has left.
    _requests: Requests,
}

impl Stream {
    pub async fn open(address: SocketAddr, target: &str, accept: &str) -> Result<Self> {
        let (mut requests, mut body) = connect(address).await?;
        requests.send(&Head::new("GET", address, target).header("Accept", accept), b"").await?;
        body.success().await?;
        Ok(Self { body, _requests: requests })
    }
}

/// The body of a successful GET.
pub async fn get(address: SocketAddr, target: &str) -> Result<String> {
    Stream::open(address, target, "*/*").await?.body.text().await
}
