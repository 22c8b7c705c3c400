//! One port, with a listening socket for each shard.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Finds a client that vanished from a silent stream within two minutes.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10)).with_retries(6);

/// One shard's share of a port.
#[derive(Debug)]
pub struct Listener(pub(super) TcpListener);

/// Listens on `address` and returns it with its port filled in. A port that another process serves is an error.
pub fn bind(address: SocketAddr, shards: usize) -> io::Result<(SocketAddr, Vec<Listener>)> {
    // The first socket allows sharing only once it holds the port, so it can never join another process's group.
    let first = listen(address, false)?;
    let address = first.local_addr()?;
    SockRef::from(&first).set_reuse_port(shards > 1)?;
    let mut listeners = vec![Listener(first)];
    for _ in 1..shards {
        listeners.push(Listener(listen(address, true)?));
    }
    Ok((address, listeners))
}

fn listen(address: SocketAddr, share_port: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(share_port)?;
    // Accepted sockets inherit these two.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
