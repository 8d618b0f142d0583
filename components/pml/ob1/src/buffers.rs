//! The buffers of sends and receives, and all that touches their memory.
//!
//! A [`Source`] or a [`Target`] is made from a request, and is kept only beside it. Before a request
//! is completed, the btl has reported its transfer and dropped its registration.

use mortise_sdk::pml::{ReceiveRequest, SendRequest};
use std::ops::Range;
use std::ptr;

use mortise_sdk::btl::{Abilities, Client, Completion, Payload, Registration, Remote};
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
        // SAFETY: the contract of `of`.
        channel.route.btl().send(channel.peer, Client::PML, header, unsafe { Payload::of(&self.0) })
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

    /// Opens it to the peer, if the btl agrees. Data with gaps can only be pulled.
    #[inline]
    pub fn register(&self, channel: &Channel) -> Option<Registration> {
        let btl = channel.route.btl();
        // SAFETY: the contract of `of`.
        unsafe {
            match self.as_contiguous() {
                Some(start) => btl.register(start, self.len()).ok(),
                None if channel.can(Abilities::PULL) => btl.register_scattered(&self.0).ok(),
                None => None,
            }
        }
    }
}

/// Part of a receive's buffer or of an unexpected message, for a transfer by the btl.
pub struct Target(Buffer);

impl Target {
    /// # Safety
    /// `request` is not completed while the btl has the result.
    pub unsafe fn of(request: &ReceiveRequest, part: &Range<usize>) -> Self {
        Self(request.buffer().slice(part.start, part.len()))
    }

    /// The `len` bytes that are to follow `data`.
    ///
    /// # Safety
    /// `data` is neither changed nor dropped while the btl has the result.
    pub unsafe fn after(data: &mut Vec<u8>, len: usize) -> Self {
        data.reserve(len);
        Self(Buffer::contiguous(data.spare_capacity_mut().as_mut_ptr().cast(), len))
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

    /// Likewise, and has the btl report `released` to the sender.
    #[inline]
    pub fn pull(
        &self,
        channel: &Channel,
        remote: Remote,
        key: &[u8],
        [done, released]: [Completion; 2],
    ) -> Result<bool> {
        // SAFETY: the contract of `of`. The send ends on `released`, and hears no `Finished`.
        unsafe { channel.route.btl().pull(&self.0, remote, key, done, released) }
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
