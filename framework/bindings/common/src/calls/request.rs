//! Starting, cancelling and freeing requests, and the program's own generalised requests.

use std::cell::Cell;
use std::rc::Rc;

use mortise_runtime::{Request, State};

use crate::constants::MPI_REQUEST_NULL;
use crate::kind::{CancelFunction, FreeFunction, QueryFunction, Requests};
use crate::status::Status;
use crate::value::bad;
use crate::{Class, Process, Result};

#[inline(always)]
pub(super) fn required(request: Option<Request>) -> Result<Request> {
    request.ok_or_else(|| bad(Class::REQUEST, "request", "MPI_REQUEST_NULL", "a request is needed"))
}

/// Sends an error about `request` to the handler of its communicator.
#[inline(always)]
pub(super) fn about<T>(mpi: &Process, request: Request, outcome: Result<T>) -> Result<T> {
    outcome.inspect_err(|_| mpi.runtime().comm_of(request).iter().for_each(|comm| mpi.blame(comm)))
}

#[inline(always)]
pub fn start(mpi: &Process, request: Requests) -> Result<()> {
    startall(mpi, 1, request)
}

#[inline(always)]
pub fn startall(mpi: &Process, _count: usize, requests: Requests) -> Result<()> {
    for index in requests.indices() {
        let request = required(requests.get(mpi, index)?)?;
        about(mpi, request, mpi.runtime().start_request(request))?;
    }
    Ok(())
}

pub fn cancel(mpi: &Process, request: Requests) -> Result<()> {
    let request = required(request.get(mpi, 0)?)?;
    match generalized(mpi, request) {
        Some(user) => (user.cancel)(user.state, user.is_complete(mpi)?),
        None => about(mpi, request, mpi.runtime().cancel(request)),
    }
}

pub fn free(mpi: &Process, request: Option<Request>) -> Result<i32> {
    let request = required(request)?;
    match generalized(mpi, request) {
        Some(user) => {
            user.abandoned.set(true);
            user.dispose_if_over(mpi)?;
        }
        None => mpi.runtime().free_request(request)?,
    }
    Ok(MPI_REQUEST_NULL)
}

/// A request whose work the program does itself.
pub(crate) struct Generalized {
    request: Request,
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: usize,
    /// The program has freed it, and has yet to complete it.
    abandoned: Cell<bool>,
}

#[inline(never)]
pub(super) fn generalized(mpi: &Process, request: Request) -> Option<Rc<Generalized>> {
    mpi.generalized.borrow().get(&request.0).cloned()
}

impl Generalized {
    fn is_complete(&self, mpi: &Process) -> Result<bool> {
        Ok(mpi.runtime().state(self.request)? == State::Done)
    }

    pub(super) fn query(&self, status: Option<Status>) -> Result<()> {
        let fields = (self.query)(self.state)?;
        status.inspect(|status| status.set(fields));
        Ok(())
    }

    /// Runs its callbacks, once the runtime has finished its request.
    pub(super) fn finish(&self, mpi: &Process, status: Option<Status>) -> Result<()> {
        mpi.generalized.borrow_mut().remove(&self.request.0);
        let queried = self.query(status);
        (self.free)(self.state).and(queried)
    }

    fn dispose_if_over(&self, mpi: &Process) -> Result<()> {
        if !self.abandoned.get() || !self.is_complete(mpi)? {
            return Ok(());
        }
        mpi.generalized.borrow_mut().remove(&self.request.0);
        mpi.runtime().free_request(self.request)?;
        (self.free)(self.state)
    }
}

pub fn grequest_start(
    mpi: &Process,
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: usize,
) -> Result<Request> {
    let request = mpi.runtime().open_request()?;
    let user = Generalized { request, query, free, cancel, state, abandoned: Cell::new(false) };
    mpi.generalized.borrow_mut().insert(request.0, Rc::new(user));
    Ok(request)
}

pub fn grequest_complete(mpi: &Process, request: Option<Request>) -> Result<()> {
    let request = required(request)?;
    let refuse = |reason| bad(Class::REQUEST, "request", format_args!("{:#x}", request.0), reason);
    let user = generalized(mpi, request).ok_or_else(|| refuse("that is no generalised request"))?;
    if user.is_complete(mpi)? {
        return Err(refuse("it is already complete"));
    }
    mpi.runtime().close_request(request)?;
    user.dispose_if_over(mpi)
}
