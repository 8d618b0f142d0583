//! Point-to-point communication: checks the arguments, and hands each message to the pml.
//!
//! The pml gets only a buffer that was made from a [`Data`], which vouches for the memory, or from
//! a copy. The request's record keeps that copy, or the buffer's layout.

use std::any::Any;

use mortise_abi::pml::{self, Envelope, MessageId};
use mortise_abi::{Buffer, Class, LayoutRef, Peer};
use mortise_plugin::{Error, Result};

use crate::objects::data::packed;
use crate::objects::{Comm, Data, Session};
use crate::progress::request::{Finished, Kind, Record, Request, Restart};
use crate::progress::slow_waits::Awaited;
use crate::progress::team::revoked;
use crate::{ANY_SOURCE, PROC_NULL, Status};

/// When a send may end. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Only once a receive has matched it.
    Synchronous,
    /// At once, with the data copied.
    Buffered,
}

/// A send whose arguments have been checked.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Outgoing {
    pub to: Peer,
    pub envelope: Envelope,
    /// Beside `to`, one load would span both stores, and wait for all earlier ones to leave the core.
    pub dest: i32,
    pub buffer: Buffer,
}

impl Outgoing {
    fn kind(&self, mode: Mode) -> Kind {
        Kind::Send { to: self.to, dest: self.dest, synchronous: mode == Mode::Synchronous }
    }
}

/// A message that a matched probe took, and that only [`Message::ireceive`] can receive.
pub struct Message {
    comm: Comm,
    /// `None` for a probe of `PROC_NULL`.
    id: Option<MessageId>,
    envelope: Envelope,
}

impl Comm {
    /// `None` for `PROC_NULL`.
    #[inline(always)]
    fn outgoing(&self, data: &Data<'_>, dest: i32, tag: i32) -> Result<Option<Outgoing>> {
        if !self.sends_tag(tag) {
            return Err(self.bad_tag(tag, "it must not be negative"));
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
        if !self.receives_tag(tag) {
            return Err(self.bad_tag(tag, "it must be MPI_ANY_TAG or not negative"));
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

    #[cold]
    fn bad_tag(&self, tag: i32, rule: &str) -> Error {
        let broken = || Class::TAG.error(format!("tag is {tag}, but {rule}"));
        self.require_not_revoked().err().unwrap_or_else(broken)
    }

    /// Sends, and waits until the data may be used again.
    #[inline(always)]
    pub fn send(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<()> {
        match self.begin_send(data, dest, tag, mode)? {
            Some(record) => self.engine().wait_out_of_line(record).result().map(drop),
            None => Ok(()),
        }
    }

    /// Starts a send.
    #[inline(always)]
    pub fn isend(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<Request> {
        Ok(self.begin_send(data, dest, tag, mode)?.map_or(Request::DONE, Record::handle))
    }

    /// `None` if it has ended already.
    #[inline(always)]
    fn begin_send(
        &self,
        data: Data<'_>,
        dest: i32,
        tag: i32,
        mode: Mode,
    ) -> Result<Option<&Record>> {
        let Some(send) = self.outgoing(&data, dest, tag)? else { return Ok(None) };
        match mode {
            Mode::Standard if self.send_now(&send) => Ok(None),
            Mode::Buffered => self.send_buffered(&send).map(|()| None),
            _ => self.post_send(&send, mode).map(Some),
        }
    }

    /// Whether the message has left, with no request.
    #[inline(always)]
    fn send_now(&self, send: &Outgoing) -> bool {
        let engine = self.engine();
        // SAFETY: `Data` vouches for the buffer.
        engine.or_abort(unsafe { engine.pml().send_now(send.to, &send.envelope, &send.buffer) })
    }

    #[inline(never)]
    fn post_send(&self, send: &Outgoing, mode: Mode) -> Result<&Record> {
        let record =
            self.add_transfer(send.kind(mode), send.envelope.copied(), send.buffer.copied())?;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        unsafe { self.engine().post(record) };
        Ok(record)
    }

    /// Sends a copy of the data. The request keeps the copy, and `companion` too.
    pub(crate) fn post_copy(&self, send: &Outgoing, companion: impl Any) -> Result<&Record> {
        // SAFETY: `Data` vouches for the buffer.
        let mut copy = unsafe { packed(&send.buffer) }?;
        let buffer = Buffer::contiguous(copy.as_mut_ptr(), copy.len());
        let record = self.add_transfer(send.kind(Mode::Standard), send.envelope, buffer)?;
        record.with_extras(|extras| extras.keep = Some(Box::new((copy, companion))));
        // SAFETY: the record keeps the copy.
        unsafe { self.engine().post(record) };
        Ok(record)
    }

    #[inline(never)]
    fn send_buffered(&self, send: &Outgoing) -> Result<()> {
        let (engine, len) = (self.engine(), send.buffer.len());
        let nearer = [Some(self.send_buffer()), self.group().session().map(Session::send_buffer)];
        let attached = nearer.into_iter().flatten().find(|buffer| buffer.is_attached());
        let buffer = attached.unwrap_or_else(|| engine.state());
        let share = buffer.share(len).or_else(|_| {
            // Earlier messages may only need a push to leave.
            while engine.progress() {}
            buffer.share(len)
        })?;
        if !self.send_now(send) {
            engine.requests.release(self.post_copy(send, share)?);
        }
        Ok(())
    }

    /// A record that keeps this communicator, and the layout of `buffer`.
    #[inline(always)]
    fn add_transfer(&self, kind: Kind, envelope: Envelope, buffer: Buffer) -> Result<&Record> {
        #[inline(never)]
        fn keep(record: &Record) {
            record.with_extras(|extras| extras.layout = layout_of(&record.buffer.get()));
        }
        let record = self.own(self.engine().requests.add_transfer(kind, envelope, buffer)?);
        if buffer.as_contiguous().is_none() {
            keep(record);
        }
        Ok(record)
    }

    /// Receives. A truncated message is a failure inside the result, which still has a status.
    #[inline(always)]
    pub fn receive(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Finished> {
        self.receive_matching(into, self.pattern(source, tag)?)
    }

    #[inline(always)]
    fn receive_matching(&self, into: Data<'_>, pattern: Option<Envelope>) -> Result<Finished> {
        let Some(pattern) = pattern else { return Ok(Finished::plain(Request::NULL_STATUS)) };
        Ok(self.engine().wait(self.post_receive(into, pattern)?))
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn ireceive(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Request> {
        let Some(pattern) = self.pattern(source, tag)? else { return Ok(Request::NULL_RECEIVE) };
        Ok(self.post_receive(into, pattern)?.handle())
    }

    #[inline(always)]
    fn post_receive(&self, into: Data<'_>, pattern: Envelope) -> Result<&Record> {
        let (engine, record) =
            (self.engine(), self.add_transfer(Kind::Receive, pattern, into.buffer())?);
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine.or_abort(engine.pml().receive(unsafe { pml::Request::lend(record) }));
        engine.pacer.note_receive(record);
        Ok(record)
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
        if let Some(sent) = sent {
            self.engine().wait_out_of_line(sent).result()?;
        }
        outcome
    }

    /// Starts the send of a send-receive, whose data may be about to be `replaced`.
    #[inline(always)]
    fn begin_half(
        &self,
        (data, dest, tag): (Data<'_>, i32, i32),
        replaced: bool,
    ) -> Result<Option<&Record>> {
        match self.outgoing(&data, dest, tag)? {
            None => Ok(None),
            Some(send) if self.send_now(&send) => Ok(None),
            Some(send) if replaced => self.post_copy(&send, ()).map(Some),
            Some(send) => self.post_send(&send, Mode::Standard).map(Some),
        }
    }

    /// The nonblocking form of [`Comm::sendrecv`].
    pub fn isendrecv(
        &self,
        send: (Data<'_>, i32, i32),
        (into, source, tag): (Option<Data<'_>>, i32, i32),
    ) -> Result<Request> {
        let (pattern, engine) = (self.pattern(source, tag)?, self.engine());
        let sent = self.begin_half(send, into.is_none())?.map(|record| record.id);
        let started = || {
            let received = pattern.map(|it| self.post_receive(into.unwrap_or(send.0), it));
            let received = received.transpose()?.map(|record| record.id);
            self.start_task(self.context(), |task| async move {
                // Both buffers are in use until both halves have ended, even if one has failed.
                let sent = match sent {
                    Some(sent) => task.finish(sent).await.map(drop),
                    None => Ok(()),
                };
                let Some(received) = received else { return sent.and(Ok(Request::NULL_STATUS)) };
                sent.and(task.finish(received).await)
            })
        };
        // What has been posted cannot be taken back, and would outlive its buffer.
        started().inspect_err(|error| engine.fail(error.clone()))
    }

    /// A persistent send.
    pub fn send_init(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<Request> {
        let Some(send) = self.outgoing(&data, dest, tag)? else {
            return self.add_persistent(Kind::Local, AtOnce(self.clone(), None, Status::SENT));
        };
        let record = self.add_transfer(send.kind(mode), send.envelope, send.buffer)?;
        if mode == Mode::Buffered {
            record.set_restart(AtOnce(self.clone(), Some(send), Status::SENT));
        }
        Ok(record.make_persistent())
    }

    /// A persistent receive.
    pub fn receive_init(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Request> {
        match self.pattern(source, tag)? {
            Some(pattern) => {
                Ok(self.add_transfer(Kind::Receive, pattern, into.buffer())?.make_persistent())
            }
            None => {
                self.add_persistent(Kind::Local, AtOnce(self.clone(), None, Request::NULL_STATUS))
            }
        }
    }

    /// The status of the next matching message. Without `wait`, there may be none.
    #[inline(always)]
    pub fn probe(&self, source: i32, tag: i32, wait: bool) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some(Request::NULL_STATUS));
        };
        let (engine, mut status) = (self.engine(), Status::SENT);
        let found = self
            .look(wait, &pattern, || engine.or_abort(engine.pml().probe(&pattern, &mut status)))?;
        Ok(found.then(|| status.copied()))
    }

    /// Like [`Comm::probe`], but takes the message, so that no other receive can match it.
    #[inline(always)]
    pub fn claim(&self, source: i32, tag: i32, wait: bool) -> Result<Option<(Message, Status)>> {
        let message = |id, envelope| Message { comm: self.clone(), id, envelope };
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some((message(None, Envelope::default()), Request::NULL_STATUS)));
        };
        let (engine, mut status, mut id) = (self.engine(), Status::SENT, None);
        let found = self.look(wait, &pattern, || {
            id = engine.or_abort(engine.pml().claim(&pattern, &mut status));
            id.is_some()
        })?;
        Ok(found.then(|| (message(id, pattern), status)))
    }

    /// `find` is not called again once it has succeeded.
    #[inline(always)]
    fn look(&self, wait: bool, pattern: &Envelope, mut find: impl FnMut() -> bool) -> Result<bool> {
        if !wait {
            return Ok(find() || (self.engine().poll() && find()));
        }
        let mut found = false;
        let is_found = || {
            found = found || find();
            found || self.is_revoked()
        };
        self.engine().wait_on(|| Awaited::Message(*pattern), is_found);
        if found { Ok(true) } else { Err(revoked()) }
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
        let Some(message) = self.id else { return Ok(Request::NULL_RECEIVE) };
        let engine = self.comm.engine();
        let record = self.comm.add_transfer(Kind::Receive, self.envelope, into.buffer())?;
        // SAFETY: `Data` vouches for the memory, and the record keeps the layout.
        engine
            .or_abort(engine.pml().receive_claimed(message, unsafe { pml::Request::lend(record) }));
        Ok(record.handle())
    }
}

/// A persistent request that ends as it starts: a buffered send, or one with `PROC_NULL`.
struct AtOnce(Comm, Option<Outgoing>, Status);

impl Restart for AtOnce {
    fn start(&self, record: &Record) -> Result<()> {
        let Self(comm, buffered, status) = self;
        buffered.as_ref().map_or(Ok(()), |send| comm.send_buffered(send))?;
        comm.engine().complete(record, status, None);
        Ok(())
    }
}

fn layout_of(buffer: &Buffer) -> Option<LayoutRef> {
    // SAFETY: the call's datatype is alive.
    unsafe { buffer.layout() }.map(|layout| (*layout).clone())
}
