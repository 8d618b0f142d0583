//! Waiting for requests, testing them, and looking at them without ending them.

use std::ops::Range;

use mortise_runtime::{Awaited, Failure, Finished, Outcome, Request, Runtime, Search, State};

use super::request::generalized;
use crate::constants::MPI_SUCCESS;
use crate::kind::{Array, OutParam, Requests};
use crate::status::{Fields, Status, Statuses};
use crate::{Class, Error, Process, Result};

/// What a call does about requests that have not ended, and with those that have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CompletionMode {
    Wait,
    Test,
    /// Like `Test`, but the requests stay as they are.
    Peek,
}

#[inline(always)]
fn set_empty(status: Option<Status>) {
    if let Some(status) = status {
        status.set(Fields::EMPTY);
        status.set_error(MPI_SUCCESS);
    }
}

/// Fills the status of a request that has just been finished, and returns its error.
#[inline(always)]
pub(super) fn report(
    mpi: &Process,
    request: Request,
    finished: Finished,
    status: Option<Status>,
) -> Result<()> {
    if !mpi.generalized.borrow().is_empty()
        && let Some(user) = generalized(mpi, request)
    {
        return user.finish(mpi, status);
    }
    describe(mpi, finished, status)
}

#[inline(always)]
fn describe(mpi: &Process, finished: Finished, status: Option<Status>) -> Result<()> {
    if let Some(status) = status {
        status.set(finished.status.into());
    }
    finished.failure.map_or(Ok(()), |failure| Err(blamed(mpi, failure)))
}

#[cold]
#[inline(never)]
#[expect(clippy::boxed_local, reason = "it is unboxed off the hot path")]
fn blamed(mpi: &Process, failure: Box<Failure>) -> Error {
    // A file or a window has a communicator of its own, with which it shares its annotations.
    if let Some(comm) = &failure.comm() {
        let owner = crate::objects::annotated(comm);
        match (mpi.files.with_identity(owner), mpi.windows.with_identity(owner)) {
            (Some(file), _) => mpi.blame(&file),
            (_, Some(window)) => mpi.blame(&window),
            _ => mpi.blame(comm),
        }
    }
    failure.error
}

/// Takes the outcome of one request. The outer error is a bad handle's, the inner the operation's.
#[inline(always)]
fn settle(
    mpi: &Process,
    requests: Requests,
    index: usize,
    status: Option<Status>,
    mode: CompletionMode,
) -> Result<Result<()>> {
    let Some(request) = requests.get(mpi, index)? else {
        set_empty(status);
        return Ok(Ok(()));
    };
    if mode == CompletionMode::Peek {
        return peek(mpi, request, status);
    }
    if settle_plain(mpi.runtime(), requests, index, request, status) {
        return Ok(Ok(()));
    }
    let finished = mpi.runtime().wait(request)?;
    if !finished.persistent {
        requests.clear(index);
    }
    Ok(report(mpi, request, finished, status))
}

/// Settles a request that has ended with no more than a status. Says whether it had.
#[inline(always)]
fn settle_plain(
    runtime: &Runtime,
    requests: Requests,
    index: usize,
    request: Request,
    status: Option<Status>,
) -> bool {
    let Some((receipt, is_persistent)) = runtime.finish_plain(request) else { return false };
    if !is_persistent {
        requests.clear(index);
    }
    status.inspect(|status| status.set(receipt.into()));
    true
}

fn peek(mpi: &Process, request: Request, status: Option<Status>) -> Result<Result<()>> {
    Ok(match generalized(mpi, request) {
        Some(user) => user.query(status),
        None => describe(mpi, mpi.runtime().peek(request)?, status),
    })
}

/// Settles the requests at `indices`, and gathers their errors. Their statuses follow each other,
/// after those of `settled` that have ended well.
#[inline(always)]
fn settle_each(
    mpi: &Process,
    requests: Requests,
    indices: impl ExactSizeIterator<Item = usize>,
    (statuses, settled): (Statuses, usize),
    mode: CompletionMode,
) -> Result<()> {
    let (count, mut first) = (settled + indices.len(), None);
    for (place, index) in (settled..).zip(indices) {
        if let Err(error) = settle(mpi, requests, index, statuses.at(place), mode)? {
            // Error fields are written only by a call that returns MPI_ERR_IN_STATUS.
            if first.is_none() {
                (0..count).for_each(|place| statuses.set_error(place, MPI_SUCCESS));
            }
            let (code, summary) = in_status(mpi, index, error);
            statuses.set_error(place, code);
            first.get_or_insert(summary);
        }
    }
    first.map_or(Ok(()), Err)
}

/// The code for the status of a request that failed, and the error for the whole call.
#[cold]
#[inline(never)]
fn in_status(mpi: &Process, index: usize, error: Error) -> (i32, Error) {
    let (request, class) = (format!("requests[{index}]"), Class::of(&error));
    let summary = Class::IN_STATUS.error(format_args!("{request} failed with {class}"));
    (mpi.code_for(&request, &error), summary.because(error.summary()))
}

#[inline(always)]
fn state(mpi: &Process, requests: Requests, index: usize) -> Result<State> {
    match requests.get(mpi, index)? {
        None => Ok(State::Inactive),
        Some(Request::DONE) => Ok(State::Done),
        Some(request) => mpi.runtime().state(request),
    }
}

/// Whether none is active, after one round of progress if any was.
#[inline(always)]
fn none_active(
    mpi: &Process,
    indices: Range<usize>,
    state_of: impl Fn(usize) -> Result<State>,
) -> Result<bool> {
    let mut polled = false;
    for index in indices {
        while state_of(index)? == State::Active {
            if std::mem::replace(&mut polled, true) {
                return Ok(false);
            }
            mpi.runtime().poll();
        }
    }
    Ok(true)
}

#[inline(always)]
fn all_ended(mpi: &Process, requests: Requests) -> Result<bool> {
    none_active(
        mpi,
        requests.indices(),
        #[inline(always)]
        move |index| state(mpi, requests, index),
    )
}

#[cold]
fn listed(mpi: &Process, requests: Requests) -> Vec<Request> {
    requests.indices().filter_map(|index| requests.get(mpi, index).ok()?).collect()
}

/// Makes progress until one has ended, or for one round, and gives `found` those that have.
#[inline(always)]
fn search(
    mpi: &Process,
    requests: Requests,
    mode: CompletionMode,
    wants_many: bool,
    found: impl FnMut(usize),
) -> Result<Outcome> {
    mpi.runtime().search(Search {
        len: requests.indices().len(),
        request: move |index| requests.get(mpi, index),
        found,
        wants_many,
        waits: mode == CompletionMode::Wait,
        is_exhaustive: mode == CompletionMode::Peek,
    })
}

#[inline(always)]
fn all(
    mpi: &Process,
    requests: Requests,
    flag: OutParam,
    statuses: Statuses,
    mode: CompletionMode,
) -> Result<()> {
    let ended = all_ended(mpi, requests)?;
    flag.store(mpi, ended)?;
    if ended { settle_each(mpi, requests, requests.indices(), (statuses, 0), mode) } else { Ok(()) }
}

#[inline(always)]
fn any(
    mpi: &Process,
    requests: Requests,
    outputs: (OutParam, Option<OutParam>),
    status: Statuses,
    mode: CompletionMode,
) -> Result<()> {
    let mut index = None;
    let found = search(mpi, requests, mode, false, |ended| index = Some(ended))?;
    outputs.0.store(mpi, index)?;
    outputs.1.map_or(Ok(()), |flag| flag.store(mpi, found != Outcome::Active))?;
    if found == Outcome::Inactive {
        set_empty(status.at(0));
    }
    index.map_or(Ok(()), |index| settle(mpi, requests, index, status.at(0), mode)?)
}

fn some(
    mpi: &Process,
    requests: Requests,
    (count, indices): (OutParam, Array),
    statuses: Statuses,
    mode: CompletionMode,
) -> Result<()> {
    let mut ended = Vec::new();
    let found = search(mpi, requests, mode, true, |index| ended.push(index))?;
    ended.sort_unstable();
    ended.dedup();
    count.store(mpi, (found != Outcome::Inactive).then_some(ended.len()))?;
    indices.store(mpi, ended.clone())?;
    settle_each(mpi, requests, ended.into_iter(), (statuses, 0), mode)
}

#[inline(always)]
pub fn wait(mpi: &Process, request: Requests, status: Statuses) -> Result<()> {
    settle(mpi, request, 0, status.at(0), CompletionMode::Wait)?
}

#[inline(always)]
pub fn waitall(mpi: &Process, _count: usize, requests: Requests, statuses: Statuses) -> Result<()> {
    let runtime = mpi.runtime();
    for index in requests.indices() {
        let Some(request) = requests.get(mpi, index)? else {
            set_empty(statuses.at(index));
            continue;
        };
        while !settle_plain(runtime, requests, index, request, statuses.at(index)) {
            if !await_end(mpi, request, requests.copied()) {
                return wait_for_rest(mpi, requests.copied(), statuses.copied(), index);
            }
        }
    }
    Ok(())
}

#[inline(never)]
fn await_end(mpi: &Process, request: Request, requests: Requests) -> bool {
    mpi.runtime().await_end(request, &|| Awaited::All(listed(mpi, requests)))
}

/// From the first request on that has failed, is bad or has more to it than a status.
#[inline(never)]
fn wait_for_rest(
    mpi: &Process,
    requests: Requests,
    statuses: Statuses,
    settled: usize,
) -> Result<()> {
    let rest = settled..requests.indices().len();
    settle_each(mpi, requests, rest, (statuses, settled), CompletionMode::Wait)
}

#[inline(always)]
pub fn waitany(
    mpi: &Process,
    _count: usize,
    requests: Requests,
    index: OutParam,
    status: Statuses,
) -> Result<()> {
    any(mpi, requests, (index, None), status, CompletionMode::Wait)
}

pub fn waitsome(
    mpi: &Process,
    _incount: usize,
    requests: Requests,
    count: OutParam,
    indices: Array,
    statuses: Statuses,
) -> Result<()> {
    some(mpi, requests, (count, indices), statuses, CompletionMode::Wait)
}

#[inline(always)]
pub fn test(mpi: &Process, request: Requests, flag: OutParam, status: Statuses) -> Result<()> {
    let ended = all_ended(mpi, request)?;
    flag.store(mpi, ended)?;
    if ended { wait(mpi, request, status) } else { Ok(()) }
}

#[inline(always)]
pub fn testall(
    mpi: &Process,
    _count: usize,
    requests: Requests,
    flag: OutParam,
    statuses: Statuses,
) -> Result<()> {
    all(mpi, requests, flag, statuses, CompletionMode::Test)
}

#[inline(always)]
pub fn testany(
    mpi: &Process,
    _count: usize,
    requests: Requests,
    index: OutParam,
    flag: OutParam,
    status: Statuses,
) -> Result<()> {
    any(mpi, requests, (index, Some(flag)), status, CompletionMode::Test)
}

pub fn testsome(
    mpi: &Process,
    _incount: usize,
    requests: Requests,
    count: OutParam,
    indices: Array,
    statuses: Statuses,
) -> Result<()> {
    some(mpi, requests, (count, indices), statuses, CompletionMode::Test)
}

pub fn get_status(
    mpi: &Process,
    request: Option<Request>,
    flag: OutParam,
    status: Statuses,
) -> Result<()> {
    let Some(request) = request else {
        set_empty(status.at(0));
        return flag.store(mpi, true);
    };
    let ended = none_active(mpi, 0..1, |_| mpi.runtime().state(request))?;
    flag.store(mpi, ended)?;
    if ended { peek(mpi, request, status.at(0))? } else { Ok(()) }
}

pub fn get_status_all(
    mpi: &Process,
    _count: usize,
    requests: Requests,
    flag: OutParam,
    statuses: Statuses,
) -> Result<()> {
    all(mpi, requests, flag, statuses, CompletionMode::Peek)
}

pub fn get_status_any(
    mpi: &Process,
    _count: usize,
    requests: Requests,
    index: OutParam,
    flag: OutParam,
    status: Statuses,
) -> Result<()> {
    any(mpi, requests, (index, Some(flag)), status, CompletionMode::Peek)
}

pub fn get_status_some(
    mpi: &Process,
    _incount: usize,
    requests: Requests,
    count: OutParam,
    indices: Array,
    statuses: Statuses,
) -> Result<()> {
    some(mpi, requests, (count, indices), statuses, CompletionMode::Peek)
}
