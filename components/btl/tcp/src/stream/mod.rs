//! An authenticated connection, and the bytes on it.

mod burst;
pub mod incoming;
mod outgoing;
mod transfer;
pub mod wire;

use std::os::fd::AsRawFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::poller::Watched;
use burst::Burst;
pub use burst::BurstPosition;
use incoming::Incoming;
pub use incoming::{Arrival, RecvBuffer};
use outgoing::Outgoing;
pub use transfer::Transfer;
use wire::Header;

pub struct Connection {
    pub socket: Watched,
    pub incoming: Incoming,
    pub outgoing: Outgoing,
    pub burst: Burst,
}

impl Connection {
    pub fn new(socket: Watched) -> Self {
        let (incoming, outgoing, burst) = Default::default();
        Self { socket, incoming, outgoing, burst }
    }

    /// Whether the peer's kernel has all that was sent. Until then, closing may lose it: a socket
    /// that gets more data after its close is reset, and forgets what it had to send.
    pub fn is_delivered(&self) -> bool {
        let address = |end: std::io::Result<socket2::SockAddr>| Some(end.ok()?.as_socket()?.ip());
        // Without a peer it has been reset, and nothing more can be done.
        let Some(peer) = address(self.socket.peer_addr()) else { return true };
        // Within a machine a segment that has left has arrived, so a late ACK need not be awaited.
        let is_local = Some(peer) == address(self.socket.local_addr());
        // The bytes that are unsent, or those that are unacknowledged.
        let request = if is_local { libc::SIOCOUTQNSD as _ } else { libc::TIOCOUTQ };
        let mut queued: libc::c_int = 0;
        // SAFETY: both requests write one `int`.
        let result = unsafe { libc::ioctl(self.socket.as_raw_fd(), request, &raw mut queued) };
        self.outgoing.is_empty() && (result != 0 || queued == 0)
    }

    /// Tells the peer that a close from now on is in good order.
    pub fn say_goodbye(&self) {
        // A socket that polls as writable takes so few bytes whole.
        let mut spare = [PollFd::new(&*self.socket, PollFlags::OUT)];
        if self.outgoing.is_empty() && poll(&mut spare, Some(&Timespec::default())) == Ok(1) {
            let goodbye = &Header::Goodbye.encode()[..wire::SHORT_HEADER];
            let _ = self.socket.send_with_flags(goodbye, libc::MSG_NOSIGNAL);
        }
    }
}

/// The first `len` bytes of `scratch`, which grows if it must.
#[inline]
pub fn spare(scratch: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if scratch.len() < len {
        scratch.resize(len, 0);
    }
    &mut scratch[..len]
}
