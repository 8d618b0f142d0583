//! Point-to-point communication: checks the arguments, and picks the cheapest way for each call.

mod buffered;
mod direct;
mod persistent;
mod probe;

use std::any::Any;

use mortise_abi::pml::{Envelope, MessageId};
use mortise_abi::{Buffer, Class, Peer, RequestId};
use mortise_plugin::{Error, Result};

pub use self::buffered::{Attachment, SendBuffer};
pub use self::probe::Message;
use crate::objects::{Comm, Data, Type};
use crate::progress::request::{Finished, Kind, Record, Request, Requests};
use crate::{ANY_SOURCE, ANY_TAG, PROC_NULL};

/// When a send may end. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Only once a receive has matched it.
    Synchronous,
    /// At once, with the data copied.
    Buffered,
}

impl Comm {
    /// `None` for `PROC_NULL`.
    #[inline(always)]
    fn outgoing(&self, data: &Data<'_>, dest: i32, tag: i32) -> Result<Option<Outgoing>> {
        if tag < 0 {
            return Err(bad_tag(tag, "it must not be negative"));
        }
        let envelope = Envelope { context: self.context(), source: self.rank() as i32, tag };
        match self.targets().get(dest as u32) {
            Some(to) => Ok(Some(Outgoing::new(to, dest, envelope, data))),
            None if dest == PROC_NULL => Ok(None),
            None => Err(self.bad_rank(Class::RANK, "dest", dest)),
        }
    }

    /// `None` for `PROC_NULL`.
    #[inline(always)]
    fn pattern(&self, source: i32, tag: i32) -> Result<Option<Envelope>> {
        if tag < 0 && tag != ANY_TAG {
            return Err(bad_tag(tag, "it must be MPI_ANY_TAG or not negative"));
        }
        if (source as usize) < self.targets().len() || source == ANY_SOURCE {
            return Ok(Some(Envelope { context: self.context(), source, tag }));
        }
        if source == PROC_NULL {
            Ok(None)
        } else {
            Err(self.bad_rank(Class::RANK, "source", source))
        }
    }

    /// Sends, and waits until the data may be used again.
    #[inline(always)]
    pub fn send(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<()> {
        match self.begin_send(data, dest, tag, mode)? {
            RequestId::DONE => Ok(()),
            id => self.wait_for(id).result().map(drop),
        }
    }

    /// Starts a send.
    #[inline(always)]
    pub fn isend(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<Request> {
        Ok(self.engine().requests.handle(self.begin_send(data, dest, tag, mode)?))
    }

    #[inline(always)]
    fn begin_send(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<RequestId> {
        let Some(send) = self.outgoing(&data, dest, tag)? else { return Ok(RequestId::DONE) };
        if mode == Mode::Standard && self.send_now(&send) {
            return Ok(RequestId::DONE);
        }
        if mode == Mode::Buffered {
            return self.send_buffered(&send).map(|()| RequestId::DONE);
        }
        self.post_send(&send, mode, &data)
    }

    /// Receives. A truncated message is a failure inside the result, which still has a status.
    #[inline(always)]
    pub fn receive(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Finished> {
        self.receive_matching(into, self.pattern(source, tag)?)
    }

    #[inline(always)]
    fn receive_matching(&self, into: Data<'_>, pattern: Option<Envelope>) -> Result<Finished> {
        // Only a request finds a message that ends inside an element of a type with gaps.
        if let Some(pattern) = &pattern
            && into.ty().is_contiguous()
            && pattern.source != self.rank() as i32
            && let Some(status) = self.engine().receive_directly(pattern, &into)
        {
            return Ok(Finished::plain(status));
        }
        Ok(self.engine().wait(self.begin_receive(into, pattern)?))
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn ireceive(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Request> {
        Ok(self.engine().requests.handle(self.begin_receive(into, self.pattern(source, tag)?)?))
    }

    #[inline(always)]
    fn begin_receive(&self, into: Data<'_>, pattern: Option<Envelope>) -> Result<RequestId> {
        let Some(pattern) = pattern else { return Ok(Requests::NULL_RECEIVE) };
        self.post_receive(into, pattern)
    }

    /// Sends and receives at once. With no `into`, the data received replaces the data sent.
    #[inline(always)]
    pub fn sendrecv(
        &self,
        send: (Data<'_>, i32, i32),
        (into, source, tag): (Option<Data<'_>>, i32, i32),
    ) -> Result<Finished> {
        let pattern = self.pattern(source, tag)?;
        let sent = self.begin_half(send, into.is_none())?;
        let outcome = self.receive_matching(into.unwrap_or(send.0), pattern);
        // Even after a failed receive, the caller may free the send's buffer once we return.
        if sent != RequestId::DONE {
            self.wait_for(sent).result()?;
        }
        outcome
    }

    /// Starts the send of a send-receive, whose data may be about to be `replaced`.
    #[inline(always)]
    fn begin_half(
        &self,
        (data, dest, tag): (Data<'_>, i32, i32),
        replaced: bool,
    ) -> Result<RequestId> {
        match self.outgoing(&data, dest, tag)? {
            None => Ok(RequestId::DONE),
            Some(send) if self.send_now(&send) => Ok(RequestId::DONE),
            Some(send) if replaced => self.post_copy(&send, ()),
            Some(send) => self.post_send(&send, Mode::Standard, &data),
        }
    }

    /// The nonblocking form of [`Comm::sendrecv`].
    pub fn isendrecv(
        &self,
        send: (Data<'_>, i32, i32),
        (into, source, tag): (Option<Data<'_>>, i32, i32),
    ) -> Result<Request> {
        let pattern = self.pattern(source, tag)?;
        let sent = self.begin_half(send, into.is_none())?;
        let (received, comm) = (self.begin_receive(into.unwrap_or(send.0), pattern)?, self.clone());
        self.when(move || {
            let requests = &comm.engine().requests;
            let ended = !requests.is_active(sent) && !requests.is_active(received);
            ended.then(|| (requests.finish(sent), requests.finish(received)).1.result())
        })
    }

    #[inline(never)]
    pub(crate) fn wait_for(&self, id: RequestId) -> Finished {
        self.engine().wait(id)
    }

    /// Whether the message has left, with no request.
    #[inline(always)]
    pub(crate) fn send_now(&self, send: &Outgoing) -> bool {
        let engine = self.engine();
        // SAFETY: `Data` vouches for the buffer.
        engine.or_abort(unsafe { engine.pml().send_now(send.to, &send.envelope, &send.buffer) })
    }

    /// Starts `send`, which was made from `data`.
    #[inline(always)]
    pub(crate) fn post_send(
        &self,
        send: &Outgoing,
        mode: Mode,
        data: &Data<'_>,
    ) -> Result<RequestId> {
        self.post_keeping(send, mode, type_to_keep(data, &send.buffer), None)
    }

    /// Sends a copy of the data. The request keeps the copy, and `companion` too.
    pub(crate) fn post_copy(&self, send: &Outgoing, companion: impl Any) -> Result<RequestId> {
        // SAFETY: `Data` vouches for the buffer.
        let mut copy = unsafe { crate::objects::data::packed(&send.buffer) }?;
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
                record.extras().keep = keep;
            }
        })?;
        self.hand_over_send(send, mode, id);
        Ok(id)
    }

    /// Starts `send` under a request that exists, and keeps its type.
    pub(crate) fn hand_over_send(&self, send: &Outgoing, mode: Mode, id: RequestId) {
        let (engine, synchronous) = (self.engine(), mode == Mode::Synchronous);
        let Outgoing { to, envelope, buffer, .. } = send;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.or_abort(unsafe { engine.pml().send(*to, envelope, buffer, synchronous, id) });
    }

    #[inline(always)]
    pub(crate) fn post_receive(&self, into: Data<'_>, pattern: Envelope) -> Result<RequestId> {
        let receive = Incoming::new(pattern, &into);
        let id = self.add_receive(&receive, &into)?;
        self.hand_over_receive(&receive, id);
        Ok(id)
    }

    /// Starts to receive the `message` that a probe for `pattern` took.
    #[inline(always)]
    pub(crate) fn post_claimed(
        &self,
        into: Data<'_>,
        pattern: Envelope,
        message: MessageId,
    ) -> Result<RequestId> {
        let (engine, receive) = (self.engine(), Incoming::new(pattern, &into));
        let id = self.add_receive(&receive, &into)?;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.or_abort(unsafe { engine.pml().receive_claimed(message, &receive.buffer, id) });
        Ok(id)
    }

    /// Starts `receive` under a request that exists, and keeps its type.
    #[inline(always)]
    pub(crate) fn hand_over_receive(&self, receive: &Incoming, id: RequestId) {
        let engine = self.engine();
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.or_abort(unsafe { engine.pml().receive(&receive.pattern, &receive.buffer, id) });
    }

    #[inline(always)]
    fn add_receive(&self, receive: &Incoming, into: &Data<'_>) -> Result<RequestId> {
        let ty = type_to_keep(into, &receive.buffer);
        let fill =
            |record: &mut Record| self.describe(record, receive.pattern, &receive.buffer, ty);
        self.engine().requests.add(Kind::Receive, fill)
    }

    #[inline(always)]
    pub(crate) fn describe(
        &self,
        record: &mut Record,
        envelope: Envelope,
        buffer: &Buffer,
        ty: Option<Type>,
    ) {
        (record.envelope, record.capacity) = (envelope.copied(), buffer.len());
        (record.comm, record.ty) = (Some(self.clone()), ty);
    }
}

#[cold]
fn bad_tag(tag: i32, rule: &str) -> Error {
    Class::TAG.error(format!("tag is {tag}, but {rule}"))
}

/// A send whose arguments have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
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
pub(crate) struct Incoming {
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
