//! Requests, as a program uses them.

mod table;

use std::rc::Rc;

use mortise_abi::pml::Receipt;
use mortise_abi::{Class, RequestId};
use mortise_plugin::{Error, Result};
pub(crate) use table::{Kind, Record, Requests, Restart};

use crate::activity::Awaited;
use crate::{ANY_SOURCE, ANY_TAG, Comm, Runtime, StagedSection, Status};

/// An operation that has been started. Its bits are a number between 2^24 and 2^31, and a stale
/// or made-up one is refused rather than followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub u32);

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is persistent, and has not been started.
    Inactive,
    Active,
    /// It has ended, and [`Runtime::finish`] will not wait.
    Done,
}

/// How a request ended.
pub struct Finished {
    /// Its `len` is what was really received.
    pub status: Status,
    /// The request still exists, inactive.
    pub persistent: bool,
    pub failure: Option<Box<Failure>>,
}

/// An error, and the communicator whose handler is to hear of it.
pub struct Failure {
    pub error: Error,
    pub comm: Option<Comm>,
}

impl Finished {
    #[inline(always)]
    pub(crate) fn plain(status: Status) -> Self {
        Self { status, persistent: false, failure: None }
    }

    /// The status, or the error.
    #[inline]
    pub fn result(self) -> Result<Status> {
        self.failure.map_or(Ok(self.status), |failure| Err(failure.error))
    }
}

impl Request {
    /// A request that had ended before it was given out.
    pub const DONE: Self = Requests::DONE;

    /// The status of a null or inactive request.
    pub const EMPTY_STATUS: Status = Receipt { source: ANY_SOURCE, tag: ANY_TAG, ..Receipt::SENT };
}

impl Runtime {
    /// Where `request` stands, without making progress.
    #[inline]
    pub fn state(&self, request: Request) -> Result<State> {
        self.engine.requests.state(request)
    }

    /// Takes the outcome of a request that is not active. Unless it is persistent, it is gone.
    #[inline]
    pub fn finish(&self, request: Request) -> Result<Finished> {
        Ok(self.engine.requests.finish(self.engine.requests.id(request)?))
    }

    /// [`Runtime::finish`] for a send or a receive that has ended with no more than a status. For
    /// any other request it does nothing.
    #[inline(always)]
    pub fn finish_plain(&self, request: Request) -> Option<Status> {
        self.engine.requests.finish_plain(request)
    }

    /// The outcome of a request that is not active, which stays as it is.
    pub fn peek(&self, request: Request) -> Result<Finished> {
        let requests = &self.engine.requests;
        Ok(requests.with(requests.id(request)?, |record| record.outcome()))
    }

    /// Waits for `request`, and finishes it. The error is that of a bad handle.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Result<Finished> {
        if request == Request::DONE {
            return Ok(Finished::plain(Request::EMPTY_STATUS));
        }
        Ok(self.engine.wait(self.engine.requests.id(request)?))
    }

    /// Makes progress once, and finishes `request` if it has ended.
    pub fn test(&self, request: Request) -> Result<Option<Finished>> {
        if self.state(request)? == State::Active {
            self.poll();
        }
        (self.state(request)? != State::Active).then(|| self.finish(request)).transpose()
    }

    /// Starts a persistent request.
    pub fn start_request(&self, request: Request) -> Result<()> {
        let requests = &self.engine.requests;
        let id = requests.id(request)?;
        let restart: Rc<dyn Restart> = requests.with(id, |record| record.activate())?;
        restart.start(id).inspect_err(|_| requests.with(id, Record::deactivate))
    }

    /// Has a new request keep the copy that is one of its buffers, and store it when it has ended.
    pub fn keep_section(&self, request: Request, section: Rc<StagedSection>) -> Result<()> {
        let requests = &self.engine.requests;
        requests.with(requests.id(request)?, |record| match record.is_done() {
            true => section.store(),
            false => record.rare().sections.push(section),
        });
        Ok(())
    }

    /// Tries to withdraw a send or a receive. It must still be waited for.
    pub fn cancel(&self, request: Request) -> Result<()> {
        let id = self.engine.requests.id(request)?;
        match (self.engine.requests.with(id, |record| record.kind), self.state(request)?) {
            (Kind::Send | Kind::Receive, State::Active) => self.engine.pml().cancel(id),
            (Kind::Collective, _) => Err(Class::REQUEST.error("a collective cannot be cancelled")),
            _ => Ok(()),
        }
    }

    /// Gives up `request`. An operation that is under way still runs to its end.
    pub fn free_request(&self, request: Request) -> Result<()> {
        self.engine.requests.release(self.engine.requests.id(request)?);
        Ok(())
    }

    /// A request that stays active until [`Runtime::close_request`].
    pub fn open_request(&self) -> Result<Request> {
        let requests = &self.engine.requests;
        Ok(requests.handle(requests.add(Kind::Local, |_| {})?))
    }

    /// Ends an active request that came from [`Runtime::open_request`].
    pub fn close_request(&self, request: Request) -> Result<()> {
        self.engine.complete(self.engine.requests.id(request)?, &Request::EMPTY_STATUS, None);
        Ok(())
    }

    /// The communicator that `request` runs on, if it has one.
    pub fn comm_of(&self, request: Request) -> Option<Comm> {
        let requests = &self.engine.requests;
        requests.with(requests.id(request).ok()?, |record| record.comm.clone())
    }
}

impl crate::engine::Engine {
    #[inline(always)]
    pub fn wait(&self, id: RequestId) -> Finished {
        if self.requests.is_active(id) {
            self.wait_while_active(id);
        }
        self.requests.finish(id)
    }

    #[inline(never)]
    fn wait_while_active(&self, id: RequestId) {
        let awaited = move || Awaited::All(vec![self.requests.handle(id)]);
        self.wait_on(awaited, || !self.requests.is_active(id));
    }

    /// Ends a request, and wakes the task that it is a step of.
    #[inline(always)]
    pub fn complete(&self, id: RequestId, receipt: &Receipt, error: Option<Error>) {
        self.moved.set(true);
        if self.observed.get() {
            self.observe(id, receipt);
        }
        if let Some((task, failure)) = self.requests.complete(id, receipt, error) {
            task.step_ended(self, failure);
        }
    }
}
