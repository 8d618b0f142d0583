//! Registrations for events, and calling them back.
//!
//! Events are delivered at the end of the MPI call during which they happened, outside the lock and
//! by one thread at a time. So a callback needs no safety at all, and may call MPI.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::rc::Rc;

use mortise_runtime::events::{Backlog, Event, EventType};
use mortise_runtime::{Context, Info};

use super::event::event_type;
use super::{Table, find, registry, tool_error};
use crate::constants::*;
use crate::guard::unlocked;
use crate::kind::{OnDropped, OnEvent, OnFree};
use crate::{Abi, Pointer, Process, Result, Value, guard};

struct Registration {
    kind: EventType,
    /// That of the communicator that it is bound to.
    context: Option<Context>,
    /// `MPI_T_CB_REQUIRE_NONE` in the tool's ABI.
    safety: c_int,
    /// With the tool's state, by the safety that each offers.
    callbacks: RefCell<BTreeMap<i32, (OnEvent, usize)>>,
    on_dropped: Cell<Option<OnDropped>>,
}

impl Registration {
    /// The standard asks for the least safe one that will do.
    fn callback(&self) -> Option<(OnEvent, usize)> {
        self.callbacks.borrow().values().next().copied()
    }
}

pub(crate) struct Listeners {
    registrations: Table<Rc<Registration>>,
    /// Callbacks for freed registrations, once none of their callbacks can be running.
    free_callbacks: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    /// A registration exists, or has done since the last delivery.
    active: Cell<bool>,
    delivering: Cell<bool>,
    /// The event that is being delivered, and its handle.
    current: Cell<Option<(i64, Event)>>,
}

impl Listeners {
    pub const fn new() -> Self {
        Self {
            registrations: RefCell::new(BTreeMap::new()),
            free_callbacks: RefCell::new(VecDeque::new()),
            active: Cell::new(false),
            delivering: Cell::new(false),
            current: Cell::new(None),
        }
    }

    pub(super) fn instance(&self, handle: i64) -> Option<Event> {
        self.current.get().filter(|(current, _)| *current == handle).map(|(_, event)| event)
    }

    pub(super) fn clear(&self) {
        self.registrations.take();
    }

    /// What the guard does at the end of a call.
    #[inline]
    pub fn deliver(&self, mpi: &Process) {
        if self.active.get() && !self.delivering.get() {
            self.deliver_backlog(mpi);
        }
    }

    #[cold]
    fn deliver_backlog(&self, mpi: &Process) {
        self.delivering.set(true);
        let runtime = mpi.instance.get().map(|instance| &instance.runtime);
        let Backlog { events, dropped } = runtime.map(|r| r.take_events()).unwrap_or_default();
        for event in events {
            let instance = mpi.tools.next_handle();
            self.current.set(Some((instance, event)));
            self.notify_each(event.kind, |handle, listener, (on_event, state)| {
                if listener.context == event.context {
                    let safety = listener.safety;
                    unlocked(|| on_event.call(instance as isize, handle, safety, state));
                }
            });
        }
        self.current.set(None);
        for (kind, count) in EventType::ALL.into_iter().zip(dropped).filter(|(_, count)| *count > 0)
        {
            self.notify_each(kind, |handle, listener, (_, state)| {
                if let (Some(on_dropped), safety) = (listener.on_dropped.get(), listener.safety) {
                    unlocked(|| on_dropped.call(count as i64, handle, safety, state));
                }
            });
        }
        let next_free_callback = || self.free_callbacks.borrow_mut().pop_front();
        std::iter::from_fn(next_free_callback).for_each(unlocked);

        let all = self.registrations.borrow();
        let is_wanted = |kind| all.values().any(|one| one.kind == kind && one.callback().is_some());
        runtime.inspect(|runtime| runtime.keep_events(is_wanted));
        self.active.set(!all.is_empty());
        guard::set_has_listeners(!all.is_empty());
        self.delivering.set(false);
    }

    /// A callback may make and free registrations meanwhile.
    fn notify_each(
        &self,
        kind: EventType,
        notify: impl Fn(isize, &Registration, (OnEvent, usize)),
    ) {
        let after = |handle: i64| {
            let all = self.registrations.borrow();
            let mut later = all.range(handle + 1..).filter(|(_, listener)| listener.kind == kind);
            later.next().map(|(handle, listener)| (*handle, listener.clone()))
        };
        let mut last = 0;
        while let Some((handle, listener)) = after(last) {
            listener.callback().inspect(|callback| notify(handle as isize, &listener, *callback));
            last = handle;
        }
    }
}

fn registration(mpi: &Process, handle: Value) -> Result<Rc<Registration>> {
    registry(mpi)?;
    find(&mpi.tools.listeners.registrations, handle, MPI_T_ERR_INVALID_HANDLE)
}

fn checked(safety: i32) -> Result<i32> {
    if Set::Safety.contains(safety.into()) {
        Ok(safety)
    } else {
        Err(tool_error(MPI_T_ERR_INVALID))
    }
}

/// `object` reads the handle of the communicator, if the type is bound to one.
fn handle_alloc(
    mpi: &Process,
    index: i32,
    object: impl FnOnce() -> Result<Value>,
    abi: &Abi,
) -> Result<i64> {
    let kind = event_type(mpi, index)?;
    let context = || mpi.comms.get(object()?).map(|comm| comm.context());
    let registration = Registration {
        kind,
        context: kind.describe().has_comm.then(context).transpose()?,
        safety: abi.encode(Set::Safety, MPI_T_CB_REQUIRE_NONE.into()) as c_int,
        callbacks: RefCell::default(),
        on_dropped: Cell::new(None),
    };
    mpi.tools.listeners.active.set(true);
    Ok(mpi.tools.add(&mpi.tools.listeners.registrations, Rc::new(registration)))
}

pub fn handle_free(
    mpi: &Process,
    handle: Value,
    state: usize,
    on_free: Option<OnFree>,
) -> Result<()> {
    let (safety, listeners) = (registration(mpi, handle)?.safety, &mpi.tools.listeners);
    listeners.registrations.borrow_mut().remove(&handle.number);
    if let Some(on_free) = on_free {
        let callback = move || on_free.call(handle.number as isize, safety, state);
        listeners.free_callbacks.borrow_mut().push_back(Box::new(callback));
    }
    Ok(())
}

/// A null function removes the callback.
pub fn register_callback(
    mpi: &Process,
    handle: Value,
    safety: i32,
    _hints: Info,
    state: usize,
    on_event: Option<OnEvent>,
) -> Result<()> {
    let (registration, safety) = (registration(mpi, handle)?, checked(safety)?);
    let mut callbacks = registration.callbacks.borrow_mut();
    match on_event {
        Some(on_event) => callbacks.insert(safety, (on_event, state)),
        None => callbacks.remove(&safety),
    };
    Ok(())
}

pub fn set_dropped_handler(
    mpi: &Process,
    handle: Value,
    on_dropped: Option<OnDropped>,
) -> Result<()> {
    registration(mpi, handle)?.on_dropped.set(on_dropped);
    Ok(())
}

/// No hint is defined for a registration, so none is ever in force.
pub fn handle_get_info(mpi: &Process, handle: Value) -> Result<Info> {
    registration(mpi, handle).map(|_| Info::default())
}

pub fn handle_set_info(mpi: &Process, handle: Value, _hints: Info) -> Result<()> {
    handle_get_info(mpi, handle).map(drop)
}

pub fn callback_get_info(mpi: &Process, handle: Value, safety: i32) -> Result<Info> {
    handle_get_info(mpi, handle).and_then(|info| checked(safety).map(|_| info))
}

pub fn callback_set_info(mpi: &Process, handle: Value, safety: i32, _hints: Info) -> Result<()> {
    callback_get_info(mpi, handle, safety).map(drop)
}

/// # Safety
/// If the type is bound to communicators, `object` is null or the address of a handle.
pub unsafe fn event_handle_alloc(
    mpi: &Process,
    index: i32,
    object: usize,
    _hints: Info,
    abi: &'static Abi,
) -> Result<i64> {
    let comm = || {
        let address = std::ptr::with_exposed_provenance_mut(object);
        let pointer = Pointer::new::<i64>(abi, Set::Comm, address, "obj_handle").required()?;
        // SAFETY: this is asked only for a type that is bound to communicators.
        Ok(unsafe { Pointer { wide: abi.wide_handles, ..pointer }.get(0) })
    };
    handle_alloc(mpi, index, comm, abi)
}
