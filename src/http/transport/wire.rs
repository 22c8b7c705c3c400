//! A TCP socket on either driver.
//!
//! The driver says when the socket is ready, and the bytes then move by a call that cannot block. A read handed to
//! io_uring would hold a buffer for each idle connection and lose its bytes when dropped.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use monoio::net::TcpStream;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown};
use smallvec::SmallVec;
use socket2::SockRef;

use super::turns::{TurnAllowance, Turns};

/// Up to this size, parts are joined on the stack, which spares the kernel a vector to import.
const JOINED_BYTES: usize = 2048;
const LITTLE_UNSENT_BYTES: u32 = 16 * 1024;
/// The pause after a false wake doubles this often, from a millisecond to half a second.
const MAX_PAUSE_DOUBLINGS: u8 = 9;

pub struct Wire {
    stream: Rc<TcpStream>,
    /// The stream keeps it behind two pointers, which miss the cache when there are many connections.
    fd: RawFd,
    readable: Readiness,
    writable: Readiness,
    /// How often in a row the socket was found full.
    stalls: u8,
    allowance: TurnAllowance,
}

/// `None` while a call is worth trying. The wait lives here, so that callers may be dropped at no cost.
type Readiness = Option<Pin<Box<dyn Future<Output = io::Result<()>>>>>;

impl Wire {
    pub fn new(stream: std::net::TcpStream, turns: Rc<Turns>) -> io::Result<Self> {
        let stream = Rc::new(TcpStream::from_std(stream)?);
        let fd = stream.as_raw_fd();
        Ok(Self { stream, fd, readable: None, writable: None, stalls: 0, allowance: TurnAllowance::new(turns) })
    }

    /// Reads into the spare capacity of `buffer`. Zero is the end of input.
    pub fn poll_receive(&mut self, cx: &mut Context<'_>, buffer: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        loop {
            ready!(poll_ready(&mut self.readable, &mut self.allowance, cx))?;
            let received = match rustix::net::recv(self.fd(), spare_capacity(buffer), RecvFlags::DONTWAIT) {
                Ok((received, _)) => Some(received),
                Err(Errno::AGAIN) => None,
                Err(errno) => return Poll::Ready(Err(errno.into())),
            };
            self.allowance.spend(received.unwrap_or(0));
            // A short read has emptied the socket, and another call would only say so.
            if buffer.len() < buffer.capacity() {
                self.readable = Some(Box::pin(readable(self.stream.clone())));
            }
            if let Some(received) = received {
                return Poll::Ready(Ok(received));
            }
        }
    }

    pub fn poll_send(&mut self, cx: &mut Context<'_>, parts: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        loop {
            ready!(poll_ready(&mut self.writable, &mut self.allowance, cx))?;
            match self.send(parts) {
                Ok(sent) => {
                    self.stalls = 0;
                    self.allowance.spend(sent);
                    return Poll::Ready(Ok(sent));
                }
                Err(Errno::AGAIN) => {
                    self.writable = Some(Box::pin(writable(self.stream.clone(), self.stalls)));
                    self.stalls = self.stalls.saturating_add(1);
                }
                Err(errno) => return Poll::Ready(Err(errno.into())),
            }
        }
    }

    /// Whether a pending read waits for the peer, and not merely for its turn.
    pub fn awaits_input(&self) -> bool {
        self.readable.is_some()
    }

    pub fn turns(&self) -> Rc<Turns> {
        self.allowance.turns()
    }

    /// Whether the peer has closed or reset, found out without reading.
    pub fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::from_borrowed_fd(self.fd(), PollFlags::RDHUP)];
        rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }

    pub fn keep_little_unsent(&self) -> io::Result<()> {
        SockRef::from(&self.fd()).set_tcp_notsent_lowat(LITTLE_UNSENT_BYTES)
    }

    pub fn reset_on_close(&self) -> io::Result<()> {
        SockRef::from(&self.fd()).set_linger(Some(std::time::Duration::ZERO))
    }

    /// Whether the client is there and has yet to receive some of what was written.
    #[expect(unsafe_code, reason = "rustix has no function for SIOCOUTQ")]
    pub fn is_delivering(&self) -> bool {
        const SIOCOUTQ: rustix::ioctl::Opcode = 0x5411;
        // SAFETY: on a TCP socket this request writes one `int`, and nothing else.
        let unreceived = unsafe { rustix::ioctl::ioctl(self.fd(), rustix::ioctl::Getter::<SIOCOUTQ, i32>::new()) };
        unreceived.is_ok_and(|bytes| bytes > 0) && !self.has_hung_up()
    }

    pub fn end_output(&self) -> io::Result<()> {
        Ok(rustix::net::shutdown(self.fd(), Shutdown::Write)?)
    }

    fn send(&self, parts: &[IoSlice<'_>]) -> Result<usize, Errno> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        if let [whole] = parts {
            return rustix::net::send(self.fd(), whole, flags);
        }
        if parts.iter().map(|part| part.len()).sum::<usize>() > JOINED_BYTES {
            return rustix::net::sendmsg(self.fd(), parts, &mut SendAncillaryBuffer::default(), flags);
        }
        let mut joined = SmallVec::<[u8; JOINED_BYTES]>::new();
        parts.iter().for_each(|part| joined.extend_from_slice(part));
        rustix::net::send(self.fd(), &joined, flags)
    }

    #[expect(unsafe_code, reason = "monoio's streams do not implement AsFd")]
    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream owns the descriptor and closes it only when dropped, which this borrow of `self` prevents.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }
}

fn poll_ready(readiness: &mut Readiness, allowance: &mut TurnAllowance, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
    if let Some(wait) = readiness {
        let result = ready!(wait.as_mut().poll(cx));
        *readiness = None;
        result?;
        // Under epoll a wait can end without the driver having had a pass.
        if !monoio::utils::is_legacy() {
            allowance.renew();
        }
    }
    allowance.poll_proceed(cx).map(Ok)
}

async fn readable(stream: Rc<TcpStream>) -> io::Result<()> {
    // Under epoll the strict wait makes a system call to clear the old readiness, and another to confirm the new.
    // Going on with the relaxed one saves the second.
    if monoio::utils::is_legacy()
        && let Poll::Ready(result) = futures_util::poll!(pin!(stream.readable(false)))
    {
        return result;
    }
    stream.readable(true).await
}

async fn writable(stream: Rc<TcpStream>, false_wakes: u8) -> io::Result<()> {
    // io_uring ends every wait at once when the peer has shut its sending side, even if the socket is still full.
    if let Some(doublings) = false_wakes.checked_sub(1) {
        monoio::time::sleep(Duration::from_millis(1 << doublings.min(MAX_PAUSE_DOUBLINGS))).await;
    }
    stream.writable(false).await
}
