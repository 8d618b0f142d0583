//! Hands sends and receives to the pml.
//!
//! Invariant: the pml gets only a buffer that was made here, from a [`Data`], which vouches for the
//! memory, or from a copy. The request's record keeps that copy, or the buffer's layout.

use std::any::Any;

use mortise_abi::pml::{Envelope, MessageId};
use mortise_abi::{Buffer, Peer, RequestId};
use mortise_plugin::Result;

use super::Mode;
use crate::request::{Kind, Record};
use crate::{Comm, Data, Type};

/// A send whose arguments have been checked.
#[derive(Clone, Copy)]
pub(super) struct Outgoing {
    to: Peer,
    dest: i32,
    envelope: Envelope,
    buffer: Buffer,
}

impl Outgoing {
    #[inline(always)]
    pub fn new(to: Peer, dest: i32, envelope: Envelope, data: &Data<'_>) -> Self {
        Self { to, dest, envelope, buffer: data.buffer() }
    }

    pub fn len(&self) -> usize {
        self.buffer.len()
    }
}

/// A receive whose arguments have been checked.
pub(super) struct Incoming {
    pattern: Envelope,
    buffer: Buffer,
}

impl Incoming {
    #[inline(always)]
    pub fn new(pattern: Envelope, into: &Data<'_>) -> Self {
        Self { pattern, buffer: into.buffer() }
    }
}

#[inline(always)]
fn type_to_keep(data: &Data<'_>, buffer: &Buffer) -> Option<Type> {
    buffer.as_contiguous().is_none().then(|| data.ty().clone())
}

impl Comm {
    /// Whether the message has left, with no request.
    #[inline(always)]
    pub(super) fn send_now(&self, send: &Outgoing) -> bool {
        let engine = self.engine();
        // SAFETY: `Data` vouches for the buffer.
        engine.vital(unsafe { engine.pml().send_now(send.to, &send.envelope, &send.buffer) })
    }

    /// Starts `send`, which was made from `data`.
    #[inline(always)]
    pub(super) fn post_send(
        &self,
        send: &Outgoing,
        mode: Mode,
        data: &Data<'_>,
    ) -> Result<RequestId> {
        self.post_keeping(send, mode, type_to_keep(data, &send.buffer), None)
    }

    /// Sends a copy of the data. The request keeps the copy, and `companion` too.
    pub(super) fn post_copy(&self, send: &Outgoing, companion: impl Any) -> Result<RequestId> {
        // SAFETY: `Data` vouches for the buffer.
        let mut copy = unsafe { crate::data::packed(&send.buffer) }?;
        let send = Outgoing { buffer: Buffer::contiguous(copy.as_mut_ptr(), copy.len()), ..*send };
        self.post_keeping(&send, Mode::Standard, None, Some(Box::new((copy, companion))))
    }

    #[inline(never)]
    fn post_keeping(
        &self,
        send: &Outgoing,
        mode: Mode,
        ty: Option<Type>,
        keep: Option<Box<dyn Any>>,
    ) -> Result<RequestId> {
        let id = self.engine().requests.add(Kind::Send, |record| {
            let envelope = Envelope { source: send.dest, ..send.envelope };
            self.describe(record, envelope, &send.buffer, ty);
            if keep.is_some() {
                record.rare().keep = keep;
            }
        })?;
        self.hand_over_send(send, mode, id);
        Ok(id)
    }

    /// Starts `send` under a request that exists, and keeps its type.
    pub(super) fn hand_over_send(&self, send: &Outgoing, mode: Mode, id: RequestId) {
        let (engine, synchronous) = (self.engine(), mode == Mode::Synchronous);
        let Outgoing { to, envelope, buffer, .. } = send;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.vital(unsafe { engine.pml().send(*to, envelope, buffer, synchronous, id) });
    }

    #[inline(always)]
    pub(super) fn post_receive(&self, into: Data<'_>, pattern: Envelope) -> Result<RequestId> {
        let receive = Incoming::new(pattern, &into);
        let id = self.add_receive(&receive, &into)?;
        self.hand_over_receive(&receive, id);
        Ok(id)
    }

    /// Starts to receive the `message` that a probe for `pattern` took.
    #[inline(always)]
    pub(super) fn post_claimed(
        &self,
        into: Data<'_>,
        pattern: Envelope,
        message: MessageId,
    ) -> Result<RequestId> {
        let (engine, receive) = (self.engine(), Incoming::new(pattern, &into));
        let id = self.add_receive(&receive, &into)?;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.vital(unsafe { engine.pml().receive_claimed(message, &receive.buffer, id) });
        Ok(id)
    }

    /// Starts `receive` under a request that exists, and keeps its type.
    #[inline(always)]
    pub(super) fn hand_over_receive(&self, receive: &Incoming, id: RequestId) {
        let engine = self.engine();
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.vital(unsafe { engine.pml().receive(&receive.pattern, &receive.buffer, id) });
    }

    #[inline(always)]
    fn add_receive(&self, receive: &Incoming, into: &Data<'_>) -> Result<RequestId> {
        let ty = type_to_keep(into, &receive.buffer);
        let fill =
            |record: &mut Record| self.describe(record, receive.pattern, &receive.buffer, ty);
        self.engine().requests.add(Kind::Receive, fill)
    }

    #[inline(always)]
    pub(super) fn describe(
        &self,
        record: &mut Record,
        envelope: Envelope,
        buffer: &Buffer,
        ty: Option<Type>,
    ) {
        (record.envelope, record.room) = (envelope.copied(), buffer.len());
        (record.comm, record.ty) = (Some(self.clone()), ty);
    }
}
