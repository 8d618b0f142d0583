//! Performance variables. Each handle counts on its own, from zero, while it is started.

use std::cell::Cell;
use std::rc::Rc;

use mortise_plugin::Counter;

use super::{Table, find, nth, refusal, registry};
use crate::constants::*;
use crate::kind::SizedText;
use crate::{Process, Result, Value};

pub(super) type Session = Table<Rc<Meter>>;

pub(super) struct Meter {
    counter: Counter,
    /// What it had counted when it was last started, stopped or written.
    banked: Cell<u64>,
    /// While it is started: the counter's total at that moment.
    since: Cell<Option<u64>>,
}

impl Meter {
    pub fn value(&self) -> u64 {
        let more = self.since.get().map_or(0, |since| self.counter.get().wrapping_sub(since));
        self.banked.get().wrapping_add(more)
    }

    fn set(&self, value: u64, started: bool) {
        self.banked.set(value);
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

pub(super) fn meter(mpi: &Process, id: Value, handle: Value) -> Result<Rc<Meter>> {
    find(&*session(mpi, id)?, handle, MPI_T_ERR_INVALID_HANDLE)
}

/// Changes the meter of `handle`, or all those of the session.
fn change(mpi: &Process, id: Value, handle: Value, change: fn(&Meter)) -> Result<()> {
    let session = session(mpi, id)?;
    match handle.is(MPI_T_PVAR_ALL_HANDLES) {
        true => session.borrow().values().for_each(|meter| change(meter)),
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
        .ok_or_else(|| refusal(MPI_T_ERR_INVALID_NAME))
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
    let meter = Meter { counter, banked: Cell::new(0), since: Cell::new(None) };
    Ok((mpi.tools.add(&session, Rc::new(meter)), 1))
}

pub fn handle_free(mpi: &Process, id: Value, handle: Value) -> Result<i32> {
    let freed = session(mpi, id)?.borrow_mut().remove(&handle.number);
    freed.map(|_| MPI_T_PVAR_HANDLE_NULL).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn start(mpi: &Process, id: Value, handle: Value) -> Result<()> {
    change(mpi, id, handle, |meter| meter.set(meter.value(), true))
}

pub fn stop(mpi: &Process, id: Value, handle: Value) -> Result<()> {
    change(mpi, id, handle, |meter| meter.set(meter.value(), false))
}

pub fn reset(mpi: &Process, id: Value, handle: Value) -> Result<()> {
    change(mpi, id, handle, |meter| meter.write(0))
}
