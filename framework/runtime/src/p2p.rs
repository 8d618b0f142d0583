//! Point-to-point communication.

use std::any::Any;

use mortise_abi::pml::{Envelope, MessageId, Receipt};
use mortise_abi::{Buffer, Class, Peer, RequestId};
use mortise_plugin::{Error, Result};

use crate::activity::Awaited;
use crate::request::{Kind, Record, Requests, Restart};
use crate::{ANY_SOURCE, ANY_TAG, Comm, Data, Finished, PROC_NULL, Request, Status, Type};

/// When a send may end. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Only once a receive has matched it.
    Synchronous,
    /// At once, with the data copied.
    Buffered,
}

/// A message that a matched probe took, and that only [`Message::ireceive`] can receive.
pub struct Message {
    comm: Comm,
    /// `None` for a probe of `PROC_NULL`.
    id: Option<MessageId>,
    envelope: Envelope,
}

/// A send whose arguments have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    to: Peer,
    dest: i32,
    envelope: Envelope,
    pub buffer: Buffer,
}

#[inline(always)]
fn type_to_keep(data: &Data<'_>, buffer: &Buffer) -> Option<Type> {
    buffer.as_contiguous().is_none().then(|| data.ty().clone())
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
            Some(to) => Ok(Some(Outgoing { to, dest, envelope, buffer: data.buffer() })),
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
        self.post_send(&send, mode, type_to_keep(&data, &send.buffer), None)
    }

    #[inline(always)]
    pub(crate) fn send_now(&self, send: &Outgoing) -> bool {
        let engine = self.engine();
        // SAFETY: `Data` vouches for the buffer.
        engine.vital(unsafe { engine.pml().send_now(send.to, &send.envelope, &send.buffer) })
    }

    #[inline(never)]
    pub(crate) fn post_send(
        &self,
        send: &Outgoing,
        mode: Mode,
        ty: Option<Type>,
        keep: Option<Box<dyn Any>>,
    ) -> Result<RequestId> {
        let id = self.engine().requests.add(Kind::Send, |record| {
            self.describe(
                record,
                Envelope { source: send.dest, ..send.envelope },
                &send.buffer,
                ty,
            );
            if keep.is_some() {
                record.rare().keep = keep;
            }
        })?;
        self.hand_over_send(send, mode, id);
        Ok(id)
    }

    fn hand_over_send(&self, send: &Outgoing, mode: Mode, id: RequestId) {
        let (engine, synchronous) = (self.engine(), mode == Mode::Synchronous);
        let Outgoing { to, envelope, buffer, .. } = send;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.vital(unsafe { engine.pml().send(*to, envelope, buffer, synchronous, id) });
    }

    #[inline(always)]
    fn describe(&self, record: &mut Record, envelope: Envelope, buffer: &Buffer, ty: Option<Type>) {
        (record.envelope, record.room) = (envelope.copied(), buffer.len());
        (record.comm, record.ty) = (Some(self.clone()), ty);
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
            && into.ty().is_solid()
            && pattern.source != self.rank() as i32
            // SAFETY: `Data` vouches for the memory.
            && let Some(status) = unsafe { self.engine().receive_directly(pattern, &into.buffer()) }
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
        let (engine, (id, buffer)) = (self.engine(), self.add_receive(into, pattern)?);
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.vital(unsafe { engine.pml().receive(&pattern, &buffer, id) });
        Ok(id)
    }

    #[inline(always)]
    fn add_receive(&self, into: Data<'_>, pattern: Envelope) -> Result<(RequestId, Buffer)> {
        let buffer = into.buffer();
        let ty = type_to_keep(&into, &buffer);
        let fill = |record: &mut Record| self.describe(record, pattern, &buffer, ty);
        Ok((self.engine().requests.add(Kind::Receive, fill)?, buffer))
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
            Some(send) => {
                self.post_send(&send, Mode::Standard, type_to_keep(&data, &send.buffer), None)
            }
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

    /// Sends a copy of the data. The request keeps the copy, and `companion` too.
    pub(crate) fn post_copy(&self, send: &Outgoing, companion: impl Any) -> Result<RequestId> {
        // SAFETY: `Data` vouches for the buffer.
        let mut copy = unsafe { crate::data::packed(&send.buffer) }?;
        let send = Outgoing { buffer: Buffer::contiguous(copy.as_mut_ptr(), copy.len()), ..*send };
        self.post_send(&send, Mode::Standard, None, Some(Box::new((copy, companion))))
    }

    /// A persistent send.
    pub fn send_init(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<Request> {
        let restart = Resend { comm: self.clone(), send: self.outgoing(&data, dest, tag)?, mode };
        let envelope = Envelope { context: self.context(), source: dest, tag };
        self.engine().requests.add_persistent(Kind::Send, restart, |record| {
            self.describe(record, envelope, &data.buffer(), Some(data.ty().clone()));
        })
    }

    /// A persistent receive.
    pub fn receive_init(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Request> {
        let (pattern, buffer) = (self.pattern(source, tag)?, into.buffer());
        let restart = Repost { comm: self.clone(), pattern, buffer };
        self.engine().requests.add_persistent(Kind::Receive, restart, |record| {
            self.describe(record, pattern.unwrap_or_default(), &buffer, Some(into.ty().clone()));
        })
    }

    /// The status of the next matching message. Without `wait`, there may be none.
    pub fn probe(&self, source: i32, tag: i32, wait: bool) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some(Requests::NULL_STATUS));
        };
        Ok(self.look(wait, &pattern, || self.engine().pml().probe(&pattern)))
    }

    /// Like [`Comm::probe`], but takes the message, so that no other receive can match it.
    pub fn claim(&self, source: i32, tag: i32, wait: bool) -> Result<Option<(Message, Status)>> {
        let message = |id, envelope| Message { comm: self.clone(), id, envelope };
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some((message(None, Envelope::default()), Requests::NULL_STATUS)));
        };
        let mut status = Status::default();
        let id = self.look(wait, &pattern, || self.engine().pml().claim(&pattern, &mut status));
        Ok(id.map(|id| (message(Some(id), pattern), status)))
    }

    fn look<T>(
        &self,
        wait: bool,
        pattern: &Envelope,
        mut find: impl FnMut() -> Result<Option<T>>,
    ) -> Option<T> {
        let (engine, mut found) = (self.engine(), None);
        let mut is_found = || {
            found = found.take().or_else(|| engine.vital(find()));
            found.is_some()
        };
        if wait {
            engine.wait_on(|| Awaited::Message(*pattern), is_found);
        } else if !is_found() && engine.poll() {
            is_found();
        }
        found
    }

    #[inline(never)]
    pub(crate) fn wait_for(&self, id: RequestId) -> Finished {
        self.engine().wait(id)
    }
}

impl Message {
    /// Whether it stands for a probe of `PROC_NULL`.
    pub fn is_null(&self) -> bool {
        self.id.is_none()
    }

    /// The communicator that it came on.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Starts to receive it.
    #[inline(always)]
    pub fn ireceive(self, into: Data<'_>) -> Result<Request> {
        let engine = self.comm.engine();
        let Some(message) = self.id else {
            return Ok(engine.requests.handle(Requests::NULL_RECEIVE));
        };
        let (id, buffer) = self.comm.add_receive(into, self.envelope)?;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.vital(unsafe { engine.pml().receive_claimed(message, &buffer, id) });
        Ok(engine.requests.handle(id))
    }
}

struct Resend {
    comm: Comm,
    send: Option<Outgoing>,
    mode: Mode,
}

impl Restart for Resend {
    fn start(&self, id: RequestId) -> Result<()> {
        match (&self.send, self.mode) {
            (None, _) => {}
            (Some(send), Mode::Buffered) => self.comm.send_buffered(send)?,
            (Some(send), mode) => {
                self.comm.hand_over_send(send, mode, id);
                return Ok(());
            }
        }
        self.comm.engine().complete(id, &Receipt::SENT, None);
        Ok(())
    }
}

struct Repost {
    comm: Comm,
    pattern: Option<Envelope>,
    buffer: Buffer,
}

impl Restart for Repost {
    fn start(&self, id: RequestId) -> Result<()> {
        let engine = self.comm.engine();
        match &self.pattern {
            Some(pattern) => {
                // SAFETY: `Data` vouched for the memory, and the record keeps the layout.
                engine.vital(unsafe { engine.pml().receive(pattern, &self.buffer, id) })
            }
            None => engine.complete(id, &Requests::NULL_STATUS, None),
        }
        Ok(())
    }
}

#[cold]
fn bad_tag(tag: i32, rule: &str) -> Error {
    Class::TAG.error(format!("tag is {tag}, but {rule}"))
}
