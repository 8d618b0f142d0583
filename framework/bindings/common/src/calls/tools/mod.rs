//! The tool interface, `MPI_T`: parameters are its control variables, and counters its performance
//! variables. Both lists only grow, so an index keeps its meaning.

pub mod category;
pub mod control;
pub mod event;
pub mod listener;
pub mod performance;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_mca::Mca;
use mortise_runtime::conventions;

use crate::constants::*;
use crate::guard;
use crate::{Error, Process, Result, Value};

/// What a process's `MPI_T` calls share.
pub(crate) struct Tools {
    users: Cell<usize>,
    /// A tool was promised `MPI_THREAD_MULTIPLE`, so the runtime must lock.
    pub threads: Cell<bool>,
    categories: RefCell<Vec<category::Category>>,
    controls: Table<control::Handle>,
    sessions: Table<Rc<performance::Session>>,
    pub listeners: listener::Listeners,
    /// Numbers are never used again, so a stale handle finds nothing.
    last_handle: Cell<i64>,
}

type Table<T> = RefCell<BTreeMap<i64, T>>;

/// Above the null handles and `MPI_T_PVAR_ALL_HANDLES` of every ABI.
const FIRST_HANDLE: i64 = 0x1000;

impl Tools {
    pub const fn new() -> Self {
        Self {
            users: Cell::new(0),
            threads: Cell::new(false),
            categories: RefCell::new(Vec::new()),
            controls: RefCell::new(BTreeMap::new()),
            sessions: RefCell::new(BTreeMap::new()),
            listeners: listener::Listeners::new(),
            last_handle: Cell::new(FIRST_HANDLE),
        }
    }

    fn next_handle(&self) -> i64 {
        self.last_handle.update(|last| last + 1);
        self.last_handle.get()
    }

    fn add<T>(&self, table: &Table<T>, object: T) -> i64 {
        let handle = self.next_handle();
        table.borrow_mut().insert(handle, object);
        handle
    }
}

/// These calls return a code and raise no handler, so no text is ever shown.
fn tool_error(code: i32) -> Error {
    Error::new(code, "an MPI_T call failed")
}

/// The registry, while the interface is initialised.
fn registry(mpi: &Process) -> Result<Rc<Mca>> {
    if mpi.tools.users.get() == 0 { Err(tool_error(MPI_T_ERR_NOT_INITIALIZED)) } else { mpi.mca() }
}

fn nth<T: Clone>(items: &[T], index: i32) -> Result<T> {
    let item = usize::try_from(index).ok().and_then(|index| items.get(index));
    item.cloned().ok_or_else(|| tool_error(MPI_T_ERR_INVALID_INDEX))
}

fn find<T: Clone>(table: &Table<T>, handle: Value, missing: i32) -> Result<T> {
    table.borrow().get(&handle.number).cloned().ok_or_else(|| tool_error(missing))
}

pub fn init_thread(mpi: &Process, required: i32) -> Result<i32> {
    if !Set::Thread.contains(required.into()) {
        return Err(tool_error(MPI_T_ERR_INVALID));
    }
    let load = || {
        let mca = mpi.mca()?;
        conventions::declare_all(&mca);
        Ok::<_, Error>(category::all(&mca, &mca.load_all()?))
    };
    let tools = &mpi.tools;
    if tools.categories.borrow().is_empty() {
        tools.categories.replace(load().map_err(|_| tool_error(MPI_T_ERR_CANNOT_INIT))?);
    }
    tools.users.update(|users| users + 1);
    if required == MPI_THREAD_MULTIPLE && guard::phase().is_running() && !guard::takes_threads() {
        return Ok(MPI_THREAD_SERIALIZED);
    }
    tools.threads.update(|threads| threads || required == MPI_THREAD_MULTIPLE);
    Ok(required)
}

pub fn finalize(mpi: &Process) -> Result<()> {
    registry(mpi)?;
    mpi.tools.users.update(|users| users - 1);
    if mpi.tools.users.get() == 0 {
        mpi.tools.controls.take();
        mpi.tools.sessions.take();
        mpi.tools.listeners.clear();
    }
    Ok(())
}

fn non_null(buffer: *mut u8) -> Result<*mut u8> {
    if buffer.is_null() { Err(tool_error(MPI_T_ERR_INVALID)) } else { Ok(buffer) }
}

/// # Safety
/// `buffer` is null, or has space for `elements`.
unsafe fn put<T: Copy>(elements: &[T], buffer: *mut u8) -> Result<()> {
    let buffer = non_null(buffer)?;
    // SAFETY: the caller's promise.
    unsafe { buffer.copy_from_nonoverlapping(elements.as_ptr().cast(), size_of_val(elements)) };
    Ok(())
}
