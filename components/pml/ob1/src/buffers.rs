//! The buffers of sends and receives, and all that touches their memory.
//!
//! A [`Source`] or a [`Target`] is made from a request, and is kept only beside it. Before a request
//! is completed, the btl has reported its transfer and dropped its registration.

use mortise_sdk::pml::{ReceiveRequest, SendRequest};
use std::ptr::{self, NonNull};
use std::slice;

use mortise_sdk::btl::{Client, Completion, Registration, Remote};
use mortise_sdk::{Buffer, Result};

use crate::channel::Channel;
use crate::wire::TransferId;

/// The data of a send.
#[repr(transparent)]
pub struct Source(Buffer);

impl Source {
    /// # Safety
    /// The result is not used once `request` has been completed.
    #[inline(always)]
    pub unsafe fn of(request: &SendRequest) -> Self {
        Self(*request.buffer())
    }

    /// For a send that has no request, since it ends within the call.
    ///
    /// # Safety
    /// `data` is readable, and the result is only asked to `send`.
    #[inline(always)]
    pub unsafe fn from_ref(data: &Buffer) -> &Self {
        // SAFETY: the type is transparent.
        unsafe { &*ptr::from_ref(data).cast() }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The first byte, if all lie in a row.
    #[inline(always)]
    pub fn as_contiguous(&self) -> Option<*mut u8> {
        self.0.as_contiguous()
    }

    #[inline(always)]
    pub fn slice(&self, start: usize, len: usize) -> Self {
        Self(self.0.slice(start, len))
    }

    /// Sends all of it in one frame after `header`, or says that the btl has no room now.
    #[inline(always)]
    pub fn send(&self, channel: &Channel, header: &[u8]) -> Result<bool> {
        match self.as_contiguous() {
            Some(start) => {
                // Only a buffer without data can be null.
                let start = NonNull::new(start).unwrap_or(NonNull::dangling());
                // SAFETY: the contract of `of`.
                let payload = unsafe { slice::from_raw_parts(start.as_ptr(), self.len()) };
                channel.route.btl().send(channel.peer, Client::PML, header, payload)
            }
            None => pack(channel, header, self),
        }
    }

    #[inline]
    pub fn send_bulk(
        &self,
        channel: &Channel,
        transfer: TransferId,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the contract of `of`.
        unsafe { channel.route.btl().send_bulk(channel.peer, transfer.into(), &self.0, done) }
    }

    /// Opens it to the peer's `get`, if it is contiguous and the btl agrees.
    #[inline]
    pub fn register(&self, channel: &Channel) -> Option<Registration> {
        let start = self.as_contiguous()?;
        // SAFETY: the contract of `of`.
        unsafe { channel.route.btl().register(start, self.len()) }.ok()
    }
}

#[inline(never)]
fn pack(channel: &Channel, header: &[u8], Source(data): &Source) -> Result<bool> {
    let btl = channel.route.btl();
    let frame = btl.reserve(channel.peer, Client::PML, header.len() + data.len())?;
    if frame.is_null() {
        return Ok(false);
    }
    // SAFETY: the contract of `of`, and the room holds both.
    unsafe {
        ptr::copy_nonoverlapping(header.as_ptr(), frame, header.len());
        data.read(0, frame.add(header.len()), data.len());
    }
    btl.commit(channel.peer).map(|()| true)
}

/// The start of a receive's buffer, for a transfer by the btl.
pub struct Target(Buffer);

impl Target {
    /// # Safety
    /// `request` is not completed while the btl has the result.
    pub unsafe fn of(request: &ReceiveRequest, len: usize) -> Self {
        Self(request.buffer().slice(0, len))
    }

    pub fn is_contiguous(&self) -> bool {
        self.0.as_contiguous().is_some()
    }

    /// Fetches the data that a rendezvous has opened with `key`.
    #[inline]
    pub fn get(
        &self,
        channel: &Channel,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the contract of `of`. The send ends when it hears `Finished`.
        unsafe { channel.route.btl().get(&self.0, remote, key, done) }
    }

    #[inline]
    pub fn receive_bulk(
        &self,
        channel: &Channel,
        transfer: TransferId,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the contract of `of`.
        unsafe { channel.route.btl().receive_bulk(channel.peer, transfer.into(), &self.0, done) }
    }
}

/// `extend_from_slice`, with the SDK's copy, which is quicker for very short and for long data.
#[inline]
pub fn append(buffer: &mut Vec<u8>, data: &[u8]) {
    buffer.reserve(data.len());
    // SAFETY: the write fills the room that was just reserved.
    unsafe {
        let spare = Buffer::contiguous(buffer.as_mut_ptr().add(buffer.len()), data.len());
        spare.write(0, data.as_ptr(), data.len());
        buffer.set_len(buffer.len() + data.len());
    }
}
