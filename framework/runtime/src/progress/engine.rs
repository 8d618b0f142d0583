//! The state that all of a rank's objects share, and one round of progress.
//!
//! Components never call `progress`, so nothing that it calls is already running.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use mortise_abi::btl::{BtlRef, Client, Event};
use mortise_abi::pml::{PmlRef, Receipt};
use mortise_abi::{Class, RequestId};
use mortise_mca::Record;
use mortise_plugin::{Error, Result};

use crate::lifecycle::boot::Opened;
use crate::lifecycle::dynamic::Dynamic;
use crate::operations::p2p::SendBuffer;
use crate::process::Process;
use crate::progress::addons::Addons;
use crate::progress::append_only::AppendOnly;
use crate::progress::lock::RuntimeLock;
use crate::progress::mismatch::Mismatches;
use crate::progress::request::Requests;
use crate::progress::selection::tally::UsageTable;
use crate::progress::slow_waits::Waits;
use crate::progress::task::Tasks;
use crate::progress::transports::Transports;
use crate::progress::wait::Sleep;
use crate::progress::windows::Windows;

/// Events taken from one btl in a round, so that a flood starves no other.
const BATCH: usize = 64;

/// Work that calls a user's function. It runs outside the lock, so it changes no reference count.
pub(crate) type Callback = Box<dyn FnOnce() -> Result<()>>;

pub(crate) struct Engine {
    pub requests: Requests,
    pub tasks: Tasks,
    pub windows: Windows,
    /// Users' functions, waiting to run outside the lock.
    pub callbacks: RefCell<VecDeque<(RequestId, Callback)>>,
    pub send_buffer: SendBuffer,
    /// How the components of each framework were chosen.
    pub records: RefCell<Vec<Record>>,
    pub tally: UsageTable,
    pub mismatches: Mismatches,
    pub addons: Addons,
    pub sleep: Sleep,
    pub waits: Waits,
    pub lock: Arc<RuntimeLock>,
    pub process: Rc<Process>,
    /// Something has happened in this round.
    pub moved: Cell<bool>,
    /// A witness or a tool wants to hear of the requests that end.
    pub observed: Cell<bool>,
    /// A transport or the pml has failed, and nothing more can be done.
    broken: OnceCell<Error>,
    /// Ports, names, children and the communicators that reach other jobs.
    pub dynamic: Dynamic,
    pub opened: OnceCell<Opened>,
    transports: AppendOnly<Transports>,
}

impl Engine {
    pub fn new(process: Process, lock: Arc<RuntimeLock>) -> Rc<Self> {
        Rc::new(Self {
            requests: Requests::new(),
            tasks: Tasks::default(),
            windows: Windows::default(),
            callbacks: RefCell::default(),
            send_buffer: SendBuffer::default(),
            records: RefCell::default(),
            tally: UsageTable::default(),
            mismatches: Mismatches::default(),
            addons: Addons::default(),
            sleep: Sleep::default(),
            waits: Waits::default(),
            lock,
            observed: Cell::new(process.witness.is_some()),
            process: Rc::new(process),
            moved: Cell::new(false),
            broken: OnceCell::new(),
            dynamic: Dynamic::default(),
            opened: OnceCell::new(),
            transports: AppendOnly::new(Transports::default()),
        })
    }

    /// Keeps the record of a selection, unless an equal one is kept already.
    pub fn note_selection(&self, record: Record) {
        let mut records = self.records.borrow_mut();
        if !records.contains(&record) {
            records.push(record);
        }
    }

    /// Puts the btls that have been opened to use.
    pub fn use_transports(&self, node_shares_memory: bool) -> Result<()> {
        let opener = self.opened().opener.borrow();
        let (before, now) =
            (self.transports(), opener.transports(self.transports(), node_shares_memory)?);
        let mut records = self.records.borrow_mut();
        records.retain(|record| Some(record) != before.record.as_ref());
        records.extend(now.record.clone());
        self.transports.set(now);
        self.watch_sources();
        Ok(())
    }

    #[inline]
    pub fn opened(&self) -> &Opened {
        self.opened.get().expect("no communicator exists before the components are open")
    }

    #[inline]
    pub fn pml(&self) -> &PmlRef {
        &self.opened().pml
    }

    #[inline]
    pub fn transports(&self) -> &Transports {
        self.transports.get()
    }

    /// Polls everything once, the costly btls only if `thorough`, and returns early once
    /// `enough` holds. Returns whether anything happened.
    #[inline]
    pub fn progress(&self, thorough: bool, mut enough: impl FnMut() -> bool) -> bool {
        let (pml, transports) = (self.pml(), self.transports());
        self.moved.set(false);
        let costly = if thorough { &transports.costly[..] } else { &[] };
        for btl in transports.cheap_in_use().iter().chain(costly) {
            for _ in 0..BATCH {
                if !self.take_event(btl, pml) {
                    break;
                }
                if enough() {
                    return true;
                }
            }
        }
        if self.or_abort(pml.progress()) {
            self.moved.set(true);
        }
        self.windows.run_ready(self);
        self.tasks.run_ready(self);
        let moved = self.moved.get();
        self.run_next_callback() || moved
    }

    #[inline]
    fn run_next_callback(&self) -> bool {
        let next = self.callbacks.borrow_mut().pop_front();
        next.map(|(request, callback)| self.run_callback(request, callback)).is_some()
    }

    #[inline(never)]
    fn run_callback(&self, request: RequestId, callback: Callback) {
        self.complete(request, &Receipt::SENT, self.lock.unlocked(callback).err());
    }

    /// The value of a call whose failure leaves messages lost or peers waiting.
    #[inline]
    pub fn or_abort<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.fail(error);
            T::default()
        })
    }

    /// Ends the job. A rank that shares its process only notes the error, for its driver.
    #[cold]
    pub fn fail(&self, error: Error) {
        if !self.process.is_in_local_job() {
            self.process.abort(1, &error.to_string());
        }
        self.broken.get_or_init(|| error);
    }

    pub fn failure(&self) -> Option<&Error> {
        self.broken.get()
    }

    /// Whether `btl` had one.
    #[inline]
    pub fn take_event(&self, btl: &BtlRef, pml: &PmlRef) -> bool {
        let mut event = Event::BLANK;
        if !self.or_abort(btl.poll(&mut event)) {
            return false;
        }
        // SAFETY: the btl has just made the event.
        unsafe { self.deliver(&event, pml) };
        true
    }

    /// Hands an event to its client.
    ///
    /// # Safety
    /// Its btl has not been polled since.
    #[inline(always)]
    pub unsafe fn deliver(&self, event: &Event, pml: &PmlRef) {
        self.moved.set(true);
        self.or_abort(match event.client() {
            // SAFETY: the same contract.
            Client::PML => unsafe { pml.deliver(event) },
            // SAFETY: the same contract.
            Client::OSC => unsafe { self.deliver_to_window(event) },
            Client(other) => Err(unknown_client(other)),
        });
    }

    /// # Safety
    /// As for `deliver`.
    #[inline(never)]
    unsafe fn deliver_to_window(&self, event: &Event) -> Result<()> {
        // SAFETY: the same contract.
        let module = self.windows.addressee(unsafe { event.news() }).ok_or_else(|| {
            Class::WIN.error(format!("{} used a window that no longer exists here", event.peer()))
        })?;
        // SAFETY: the same contract.
        unsafe { module.deliver(event) }
    }
}

#[cold]
fn unknown_client(number: u8) -> Error {
    Class::INTERN.error(format!("a frame arrived for client {number}, which does not exist"))
}
