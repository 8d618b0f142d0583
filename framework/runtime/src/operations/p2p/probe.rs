//! Looking at a message before receiving it.

use mortise_abi::pml::{Envelope, MessageId};
use mortise_plugin::Result;

use crate::Status;
use crate::objects::{Comm, Data};
use crate::progress::request::{Request, Requests};
use crate::progress::slow_waits::Awaited;

/// A message that a matched probe took, and that only [`Message::ireceive`] can receive.
pub struct Message {
    comm: Comm,
    /// `None` for a probe of `PROC_NULL`.
    id: Option<MessageId>,
    envelope: Envelope,
}

impl Comm {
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
            found = found.take().or_else(|| engine.or_abort(find()));
            found.is_some()
        };
        if wait {
            engine.wait_on(|| Awaited::Message(*pattern), is_found);
        } else if !is_found() && engine.poll() {
            is_found();
        }
        found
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
        Ok(engine.requests.handle(self.comm.post_claimed(into, self.envelope, message)?))
    }
}
