//! What a binding does with requests.

use crate::progress::slow_waits::Awaited;
use std::rc::Rc;

use mortise_abi::Class;
use mortise_plugin::Result;

use super::runtime::Runtime;
use crate::Status;
use crate::objects::Comm;
use crate::operations::completion::{Outcome, Search};
use crate::operations::partitioned;
use crate::progress::request::{Failure, Finished, Kind, Request, State};
use crate::progress::section::StagedSection;

impl Failure {
    /// The communicator whose handler is to hear of it.
    pub fn comm(&self) -> Option<Comm> {
        Comm::from_owner(self.owner.clone()?)
    }
}

impl Runtime {
    /// Where `request` stands, without making progress.
    #[inline(always)]
    pub fn state(&self, request: Request) -> Result<State> {
        Ok(self.engine.requests.find(request)?.state())
    }

    /// Waits for the end of `request`, and says so, unless it is not active or does not exist. If that
    /// takes long, `awaited` says what for.
    #[inline(always)]
    pub fn await_end(&self, request: Request, awaited: &dyn Fn() -> Awaited) -> bool {
        let active = self.engine.requests.try_find(request).filter(|it| it.is_active.get());
        active.inspect(|record| self.engine.await_end(record, awaited)).is_some()
    }

    /// Takes the outcome of a request that is not active. Unless it is persistent, it is gone.
    #[inline]
    pub fn finish(&self, request: Request) -> Result<Finished> {
        let record = self.engine.requests.find(request)?;
        assert!(!record.is_active.get(), "an active request cannot be finished");
        Ok(self.engine.requests.finish(record))
    }

    /// [`Runtime::finish`] for a request that has ended with no more than a status, and whether it is
    /// persistent. For any other it does nothing.
    #[inline(always)]
    pub fn finish_plain(&self, request: Request) -> Option<(Status, bool)> {
        if request == Request::DONE {
            return Some((Request::EMPTY_STATUS, false));
        }
        let finished = self.engine.requests.finish_plain(self.engine.requests.try_find(request)?);
        finished
            .or_else(|| (request == Request::NULL_RECEIVE).then_some((Request::NULL_STATUS, false)))
    }

    /// The outcome of a request that is not active, which stays as it is.
    pub fn peek(&self, request: Request) -> Result<Finished> {
        Ok(self.engine.requests.peek(self.engine.requests.find(request)?))
    }

    /// Waits for `request`, and finishes it. The error is that of a bad handle.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Result<Finished> {
        Ok(self.engine.wait_out_of_line(self.engine.requests.find(request)?))
    }

    /// Makes progress once, and finishes `request` if it has ended.
    pub fn test(&self, request: Request) -> Result<Option<Finished>> {
        if self.state(request)? == State::Active {
            self.poll();
        }
        (self.state(request)? != State::Active).then(|| self.finish(request)).transpose()
    }

    /// Finds those of an array of requests that have ended.
    #[inline(always)]
    pub fn search(
        &self,
        search: Search<impl Fn(usize) -> Result<Option<Request>>, impl FnMut(usize)>,
    ) -> Result<Outcome> {
        search.run(&self.engine)
    }

    /// Starts a persistent request.
    #[inline(always)]
    pub fn start_request(&self, request: Request) -> Result<()> {
        let (engine, record) = (&*self.engine, self.engine.requests.find(request)?);
        record.activate()?;
        if let Some(restart) = record.restart() {
            return restart.start(record).inspect_err(|_| record.deactivate());
        }
        // SAFETY: the `Data` that the request was made with vouches for its buffer.
        unsafe {
            if let Kind::Send { to, synchronous: false, .. } = record.kind.get()
                && engine.or_abort(engine.pml().send_now(
                    to,
                    &record.envelope.get(),
                    &record.buffer.get(),
                ))
            {
                engine.complete(record, &Status::SENT, None);
            } else {
                engine.post(record);
            }
        }
        Ok(())
    }

    /// Has a new request keep the copy that is one of its buffers, and store it when it has ended.
    pub fn keep_section(&self, request: Request, section: Rc<StagedSection>) -> Result<()> {
        match self.engine.requests.find(request)? {
            record if record.state() == State::Done => section.store(),
            record => record.with_extras(|extras| extras.sections.push(section)),
        }
        Ok(())
    }

    /// Tries to withdraw a send or a receive. It must still be waited for.
    pub fn cancel(&self, request: Request) -> Result<()> {
        let record = self.engine.requests.find(request)?;
        match (record.kind.get(), record.state()) {
            (Kind::Send { .. } | Kind::Receive, State::Active) => {
                self.engine.pml().cancel(record.id)
            }
            (Kind::Collective { .. }, _) => {
                Err(Class::REQUEST.error("a collective cannot be cancelled"))
            }
            _ => Ok(()),
        }
    }

    /// Gives up `request`. An operation that is under way still runs to its end.
    pub fn free_request(&self, request: Request) -> Result<()> {
        self.engine.requests.release(self.engine.requests.find(request)?);
        Ok(())
    }

    /// A request that stays active until [`Runtime::close_request`].
    pub fn open_request(&self) -> Result<Request> {
        Ok(self.engine.requests.add(Kind::Local)?.handle())
    }

    /// Ends an active request that came from [`Runtime::open_request`].
    pub fn close_request(&self, request: Request) -> Result<()> {
        self.engine.complete(self.engine.requests.find(request)?, &Request::EMPTY_STATUS, None);
        Ok(())
    }

    /// The communicator that `request` runs on, if it has one.
    pub fn comm_of(&self, request: Request) -> Option<Comm> {
        Comm::from_owner(self.engine.requests.try_find(request)?.owner()?)
    }

    /// Sends those partitions of an active partitioned send.
    pub fn mark_ready(
        &self,
        request: Request,
        partitions: impl Iterator<Item = usize>,
    ) -> Result<()> {
        partitioned::mark_ready(self.engine.requests.find(request)?, partitions)
    }

    /// Whether a partition of a partitioned receive may be read. It makes progress once.
    pub fn has_arrived(&self, request: Request, partition: usize) -> Result<bool> {
        partitioned::has_arrived(self.engine.requests.find(request)?, partition)
    }
}
