//! Asks the kernel what a socket still holds for its peer.
//!
//! Invariant: each request that is made here writes one `int`, and nothing else.

use std::os::fd::AsRawFd;

use socket2::Socket;

#[derive(Clone, Copy)]
pub enum Queued {
    Unsent,
    /// Sent or not.
    Unacknowledged,
}

impl Queued {
    /// How many such bytes there are, if the kernel tells.
    pub fn bytes(self, socket: &Socket) -> Option<libc::c_int> {
        let request = match self {
            Self::Unsent => libc::SIOCOUTQNSD as _,
            Self::Unacknowledged => libc::TIOCOUTQ,
        };
        let mut bytes: libc::c_int = 0;
        // SAFETY: both requests write one `int`.
        let result = unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut bytes) };
        (result == 0).then_some(bytes)
    }
}
