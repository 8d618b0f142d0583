//! Making and reading an [`Event`].
//!
//! Invariant: an event's `data` is null, or `frame` took it and the length from one slice. The btl
//! leaves those bytes in place until its next `poll`, and the caller of `news` is done with them by
//! then.

use super::{Client, Completion, Event, News};
use crate::Peer;

impl Event {
    /// Something to pass to `poll`, which overwrites it.
    pub const BLANK: Self = Self::done(Peer(0), Completion { client: Client::PML, token: 0 });

    /// A frame from `peer`. Its bytes stay where they are until the btl's next `poll`.
    #[inline]
    pub const fn frame(peer: Peer, client: Client, bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), value: bytes.len() as u64, peer, client }
    }

    /// The end of a transfer with `peer`.
    #[inline]
    pub const fn done(peer: Peer, completion: Completion) -> Self {
        Self { data: std::ptr::null(), value: completion.token, peer, client: completion.client }
    }

    /// The other process.
    #[inline]
    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// Who it is for.
    #[inline]
    pub fn client(&self) -> Client {
        self.client
    }

    /// What happened.
    ///
    /// # Safety
    /// The btl has not been polled since it made the event, nor is it while the result lives.
    #[inline]
    pub unsafe fn news(&self) -> News<'_> {
        if self.data.is_null() {
            return News::Done(self.value);
        }
        // SAFETY: `frame` took these from a slice, which stays until the next poll.
        News::Frame(unsafe { std::slice::from_raw_parts(self.data, self.value as usize) })
    }
}
