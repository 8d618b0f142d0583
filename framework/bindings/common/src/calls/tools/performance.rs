//! Performance variables. Each handle counts on its own, from zero, while it is started.

use std::cell::Cell;
use std::rc::Rc;

use mortise_plugin::Counter;

use super::{Table, find, non_null, nth, put, registry, tool_error};
use crate::constants::*;
use crate::kind::SizedText;
use crate::{Process, Result, Value};

pub(super) type Session = Table<Rc<PvarHandle>>;

pub(super) struct PvarHandle {
    counter: Counter,
    /// What it had counted when it was last started, stopped or written.
    accumulated: Cell<u64>,
    /// While it is started: the counter's total at that moment.
    since: Cell<Option<u64>>,
}

impl PvarHandle {
    pub fn value(&self) -> u64 {
        let more = self.since.get().map_or(0, |since| self.counter.get().wrapping_sub(since));
        self.accumulated.get().wrapping_add(more)
    }

    fn set(&self, value: u64, started: bool) {
        self.accumulated.set(value);
        self.since.set(started.then(|| self.counter.get()));
    }

    pub fn write(&self, value: u64) {
        self.set(value, self.since.get().is_some());
    }
}

fn session(mpi: &Process, session: Value) -> Result<Rc<Session>> {
    registry(mpi)?;
    find(&mpi.tools.sessions, session, MPI_T_ERR_INVALID_SESSION)
}

fn pvar(mpi: &Process, id: Value, handle: Value) -> Result<Rc<PvarHandle>> {
    find(&*session(mpi, id)?, handle, MPI_T_ERR_INVALID_HANDLE)
}

/// Changes the counter of `handle`, or all those of the session.
fn change(mpi: &Process, id: Value, handle: Value, change: fn(&PvarHandle)) -> Result<()> {
    let session = session(mpi, id)?;
    match handle.is(MPI_T_PVAR_ALL_HANDLES) {
        true => session.borrow().values().for_each(|pvar| change(pvar)),
        false => change(&*find(&session, handle, MPI_T_ERR_INVALID_HANDLE)?),
    }
    Ok(())
}

pub fn get_num(mpi: &Process) -> Result<usize> {
    Ok(registry(mpi)?.counters().len())
}

pub fn get_index(mpi: &Process, name: String, class: i32) -> Result<usize> {
    let index = registry(mpi)?.counters().iter().position(|each| each.name == name);
    index
        .filter(|_| class == MPI_T_PVAR_CLASS_COUNTER)
        .ok_or_else(|| tool_error(MPI_T_ERR_INVALID_NAME))
}

/// The verbosity, class, datatype, enumeration and binding; read-only, continuous and atomic.
type Description = (i32, i32, i32, i32, i32, bool, bool, bool);

pub fn get_info(
    mpi: &Process,
    index: i32,
    name: SizedText,
    help: SizedText,
) -> Result<Description> {
    let counter = nth(&registry(mpi)?.counters(), index)?;
    name.put(&counter.name);
    help.put(&counter.help);
    let (verbosity, class) = (MPI_T_VERBOSITY_TUNER_BASIC, MPI_T_PVAR_CLASS_COUNTER);
    Ok((
        verbosity,
        class,
        MPI_UNSIGNED_LONG_LONG,
        MPI_T_ENUM_NULL,
        MPI_T_BIND_NO_OBJECT,
        false,
        false,
        true,
    ))
}

pub fn session_create(mpi: &Process) -> Result<i64> {
    registry(mpi)?;
    Ok(mpi.tools.add(&mpi.tools.sessions, Rc::default()))
}

pub fn session_free(mpi: &Process, id: Value) -> Result<i32> {
    session(mpi, id)?;
    mpi.tools.sessions.borrow_mut().remove(&id.number);
    Ok(MPI_T_PVAR_SESSION_NULL)
}

pub fn handle_alloc(mpi: &Process, id: Value, index: i32, _object: usize) -> Result<(i64, usize)> {
    let session = session(mpi, id)?;
    let counter = nth(&registry(mpi)?.counters(), index)?.counter;
    let pvar = PvarHandle { counter, accumulated: Cell::new(0), since: Cell::new(None) };
    Ok((mpi.tools.add(&session, Rc::new(pvar)), 1))
}

pub fn handle_free(mpi: &Process, id: Value, handle: Value) -> Result<i32> {
    let freed = session(mpi, id)?.borrow_mut().remove(&handle.number);
    freed.map(|_| MPI_T_PVAR_HANDLE_NULL).ok_or_else(|| tool_error(MPI_T_ERR_INVALID_HANDLE))
}

pub fn start(mpi: &Process, id: Value, handle: Value) -> Result<()> {
    change(mpi, id, handle, |pvar| pvar.set(pvar.value(), true))
}

pub fn stop(mpi: &Process, id: Value, handle: Value) -> Result<()> {
    change(mpi, id, handle, |pvar| pvar.set(pvar.value(), false))
}

pub fn reset(mpi: &Process, id: Value, handle: Value) -> Result<()> {
    change(mpi, id, handle, |pvar| pvar.write(0))
}

/// # Safety
/// `buffer` is null, or has space for one `unsigned long long`.
pub unsafe fn pvar_read(mpi: &Process, id: Value, handle: Value, buffer: *mut u8) -> Result<()> {
    let value: u64 = pvar(mpi, id, handle)?.value();
    // SAFETY: the same contract.
    unsafe { put(&[value], buffer) }
}

/// # Safety
/// As for [`pvar_read`].
pub unsafe fn pvar_readreset(
    mpi: &Process,
    id: Value,
    handle: Value,
    buffer: *mut u8,
) -> Result<()> {
    // SAFETY: the same contract.
    unsafe { pvar_read(mpi, id, handle, buffer) }?;
    reset(mpi, id, handle)
}

/// # Safety
/// `buffer` is null, or one `unsigned long long`.
pub unsafe fn pvar_write(mpi: &Process, id: Value, handle: Value, buffer: *mut u8) -> Result<()> {
    let (pvar, buffer) = (pvar(mpi, id, handle)?, non_null(buffer)?);
    // SAFETY: the caller's promise.
    pvar.write(unsafe { buffer.cast::<u64>().read_unaligned() });
    Ok(())
}
