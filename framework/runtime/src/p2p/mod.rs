//! Point-to-point communication: checks the arguments, and picks the cheapest way for each call.

mod buffered;
mod direct;
mod persistent;
mod post;
mod probe;

pub use buffered::{Attachment, SendBuffer};
use mortise_abi::pml::Envelope;
use mortise_abi::{Class, RequestId};
use mortise_plugin::{Error, Result};
use post::Outgoing;
pub use probe::Message;

use crate::request::Requests;
use crate::{ANY_SOURCE, ANY_TAG, Comm, Data, Finished, PROC_NULL, Request};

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
            && into.ty().is_solid()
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
}

#[cold]
fn bad_tag(tag: i32, rule: &str) -> Error {
    Class::TAG.error(format!("tag is {tag}, but {rule}"))
}
