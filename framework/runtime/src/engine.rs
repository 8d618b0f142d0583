//! The state that all of a rank's objects share, and one round of progress.
//!
//! Components never call `progress`, so nothing that it calls is already running.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use mortise_abi::RequestId;
use mortise_abi::pml::{PmlRef, Receipt};
use mortise_mca::Record;
use mortise_plugin::{Error, Result};

use crate::activity::Waits;
use crate::addons::Addons;
use crate::boot::Opened;
use crate::coll::{Mismatches, Tally};
use crate::dynamic::Dynamic;
use crate::lane::Lane;
use crate::latest::Latest;
use crate::p2p::SendBuffer;
use crate::process::Process;
use crate::request::Requests;
use crate::task::Tasks;
use crate::transports::Transports;
use crate::wait::Sleep;
use crate::window::Windows;

/// Events taken from one btl in a round, so that a flood starves no other.
const BATCH: usize = 64;

/// Work that calls a user's function. It runs outside the lane, so it changes no reference count.
pub(crate) type Callback = Box<dyn FnOnce() -> Result<()>>;

pub(crate) struct Engine {
    pub requests: Requests,
    pub tasks: Tasks,
    pub windows: Windows,
    /// Users' functions, waiting to run outside the lane.
    pub callbacks: RefCell<VecDeque<(RequestId, Callback)>>,
    pub send_buffer: SendBuffer,
    /// How the components of each framework were chosen.
    pub records: RefCell<Vec<Record>>,
    pub tally: Tally,
    pub mismatches: Mismatches,
    pub addons: Addons,
    pub sleep: Sleep,
    pub waits: Waits,
    pub lane: Arc<Lane>,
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
    transports: Latest<Transports>,
}

impl Engine {
    pub fn new(process: Process, lane: Arc<Lane>) -> Rc<Self> {
        Rc::new(Self {
            requests: Requests::new(),
            tasks: Tasks::default(),
            windows: Windows::default(),
            callbacks: RefCell::default(),
            send_buffer: SendBuffer::default(),
            records: RefCell::default(),
            tally: Tally::default(),
            mismatches: Mismatches::default(),
            addons: Addons::default(),
            sleep: Sleep::default(),
            waits: Waits::default(),
            lane,
            observed: Cell::new(process.witness.is_some()),
            process: Rc::new(process),
            moved: Cell::new(false),
            broken: OnceCell::new(),
            dynamic: Dynamic::default(),
            opened: OnceCell::new(),
            transports: Latest::new(Transports::default()),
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
        if self.vital(pml.progress()) {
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
        self.complete(request, &Receipt::SENT, self.lane.unlocked(callback).err());
    }

    /// The value of a call whose failure leaves messages lost or peers waiting.
    #[inline]
    pub fn vital<T: Default>(&self, result: Result<T>) -> T {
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
}
