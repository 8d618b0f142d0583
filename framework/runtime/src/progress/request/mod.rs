//! Requests: one record for each operation that is under way, which the pml works on in place.
//!
//! A record never moves, and lives as long as the table. What it holds is dropped only once it has
//! been taken out, since that may be the last handle to a communicator or a task.

mod table;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use mortise_abi::coll::Operation;
use mortise_abi::pml::{self, Receipt};
use mortise_abi::{Class, Context, LayoutRef, Peer, RequestId};
use mortise_plugin::{Error, Result};

pub(crate) use self::table::Requests;
use super::layout::datatype_of;
use super::section::StagedSection;
use super::task::Task;
use crate::{ANY_SOURCE, ANY_TAG, PROC_NULL, Status};

const INDEX_BITS: u32 = 24;
const GENERATION: u32 = 1 << INDEX_BITS;

/// An operation that has been started. Its bits are a number between 2^24 and 2^31, and a stale
/// or made-up one is refused rather than followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub u32);

impl Request {
    /// A request that had ended before it was given out.
    pub const DONE: Self = Self(GENERATION);

    /// Stands for every receive from `PROC_NULL`.
    pub(crate) const NULL_RECEIVE: Self = Self(GENERATION + 1);

    /// The status of a null or inactive request.
    pub const EMPTY_STATUS: Status = Receipt { source: ANY_SOURCE, tag: ANY_TAG, ..Receipt::SENT };

    pub(crate) const NULL_STATUS: Status = Receipt { source: PROC_NULL, ..Self::EMPTY_STATUS };
}

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is persistent, and has not been started.
    Inactive,
    Active,
    /// It has ended, and finishing it will not wait.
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

/// An error, and the object whose handler is to hear of it.
pub struct Failure {
    pub error: Error,
    pub(crate) owner: Option<Owner>,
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

/// The communicator of one of the program's requests, which lives as long as they do.
pub(crate) type Owner = Rc<dyn Any>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Receive,
    Send {
        to: Peer,
        dest: i32,
        synchronous: bool,
    },
    Collective {
        operation: Operation,
        call: CallId,
    },
    /// Other work of the runtime's own.
    Local,
}

/// A collective call of the program's, as all its ranks name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallId {
    /// The context of its team, or of its persistent request.
    pub series: Context,
    pub number: u64,
}

/// What a persistent request does at each start, unless it only goes to the pml.
pub(crate) trait Restart: Any {
    fn start(&self, record: &Record) -> Result<()>;
}

/// The bits of [`Record::flags`].
const PERSISTENT: u8 = 1;
const INACTIVE: u8 = 2;
/// It has [`Extras`] beside a restart, or is the runtime's own work: finishing it takes more than its receipt.
const SPECIAL: u8 = 4;

/// [`Record::place`] while no wait on an array has an eye on it.
const NOWHERE: u32 = u32::MAX;

#[repr(C)]
pub(crate) struct Record {
    shared: pml::Record,
    /// Zero while the record is free, and once nobody will ask how it ended.
    handle: Cell<u32>,
    /// The handle that it has next.
    next_handle: Cell<u32>,
    flags: Cell<u8>,
    /// Its index in the array in which it was last seen active.
    place: Cell<u32>,
    pub kind: Cell<Kind>,
    owner: Cell<Option<Owner>>,
    /// The task that it is a step of, until it ends.
    parent: Cell<Option<Task>>,
    /// The task that will end it.
    task: Cell<Option<Task>>,
    extras: RefCell<Option<Box<Extras>>>,
}

/// What most requests lack.
#[derive(Default)]
pub(crate) struct Extras {
    error: Option<Error>,
    /// Its error if it turns out to be cancelled.
    pub if_cancelled: Option<Error>,
    restart: Option<Rc<dyn Restart>>,
    /// That of a buffer with gaps.
    pub layout: Option<LayoutRef>,
    /// Anything else that must live as long as the operation.
    pub keep: Option<Box<dyn Any>>,
    /// The copies that are its buffers: loaded at each start, and stored when it is seen to have ended.
    pub sections: Vec<Rc<StagedSection>>,
}

impl Deref for Record {
    type Target = pml::Record;

    #[inline(always)]
    fn deref(&self) -> &pml::Record {
        &self.shared
    }
}

fn peek<T: Clone>(cell: &Cell<Option<T>>) -> Option<T> {
    let value = cell.take();
    cell.set(value.clone());
    value
}

impl Record {
    fn new(index: u32) -> Self {
        let shared = pml::Record::new(RequestId(index));
        shared.receipt.set(Request::EMPTY_STATUS);
        let (handle, flags, owner, parent, task, extras) = Default::default();
        let (next_handle, place, kind) =
            ((GENERATION + index).into(), NOWHERE.into(), Kind::Local.into());
        Self { shared, handle, next_handle, flags, place, kind, owner, parent, task, extras }
    }

    #[inline(always)]
    pub fn handle(&self) -> Request {
        Request(self.handle.get())
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        match self.is_active.get() {
            true => State::Active,
            false if self.flags.get() & INACTIVE != 0 => State::Inactive,
            false => State::Done,
        }
    }

    pub fn is_persistent(&self) -> bool {
        self.flags.get() & PERSISTENT != 0
    }

    /// Bytes of its buffer.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.buffer.get().len()
    }

    pub fn owner(&self) -> Option<Owner> {
        peek(&self.owner)
    }

    #[inline(always)]
    pub fn set_owner(&self, owner: Owner) {
        // A new record has none, so there is nothing to drop.
        std::mem::forget(self.owner.replace(Some(owner)));
    }

    /// Whether it is under way, and nobody will ask how it ended.
    pub fn is_freed(&self) -> bool {
        self.is_active.get() && self.handle.get() == 0
    }

    pub fn parent(&self) -> Option<Task> {
        peek(&self.parent)
    }

    /// Has its end wake `task`.
    #[inline]
    pub fn set_parent(&self, task: Task) {
        self.parent.set(Some(task));
        self.notifies.set(true);
    }

    pub fn task(&self) -> Option<Task> {
        peek(&self.task)
    }

    #[inline]
    pub fn set_task(&self, task: Option<Task>) {
        self.task.set(task);
    }

    pub fn with_extras<R>(&self, change: impl FnOnce(&mut Extras) -> R) -> R {
        self.flags.update(|flags| flags | SPECIAL);
        change(self.extras.borrow_mut().get_or_insert_default())
    }

    /// Unlike the other extras, this leaves a request that has ended well as quick to finish as any.
    pub fn set_restart(&self, restart: impl Restart) {
        self.extras.borrow_mut().get_or_insert_default().restart = Some(Rc::new(restart));
    }

    #[inline]
    pub fn restart(&self) -> Option<Rc<dyn Restart>> {
        self.extras.borrow().as_ref()?.restart.clone()
    }

    #[inline]
    pub fn for_each_section(&self, visit: impl Fn(&StagedSection)) {
        if self.flags.get() & SPECIAL != 0 {
            let extras = self.extras.borrow();
            extras.iter().flat_map(|extras| &extras.sections).for_each(|section| visit(section));
        }
    }

    /// Makes a new request persistent, and inactive.
    pub fn make_persistent(&self) -> Request {
        self.flags.update(|flags| flags | PERSISTENT);
        self.deactivate();
        self.handle()
    }

    #[inline]
    pub fn activate(&self) -> Result<()> {
        if self.flags.get() & INACTIVE == 0 {
            return Err(cannot_start(self.is_persistent()));
        }
        self.flags.update(|flags| flags & !INACTIVE);
        self.is_active.set(true);
        self.for_each_section(StagedSection::load);
        Ok(())
    }

    #[inline]
    pub fn deactivate(&self) {
        self.flags.update(|flags| flags | INACTIVE);
        self.is_active.set(false);
        self.receipt.set(Request::EMPTY_STATUS);
    }

    /// Whether its receipt is all that there is to say of its end.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.flags.get() & SPECIAL == 0 && self.receipt.get().len <= self.capacity()
    }

    #[inline(always)]
    fn status(&self) -> Status {
        // SAFETY: nothing writes it meanwhile.
        unsafe { &*self.receipt.as_ptr() }.copied()
    }

    #[inline(never)]
    pub fn outcome(&self) -> Finished {
        if self.state() == State::Done {
            self.for_each_section(StagedSection::store);
        }
        let (mut status, extras) = (self.status(), self.extras.borrow());
        let mut error = extras.as_ref().and_then(|extras| {
            let cancelled = || extras.if_cancelled.clone().filter(|_| status.cancelled);
            extras.error.clone().or_else(cancelled)
        });
        if self.kind.get() == Kind::Receive {
            let layout = extras.as_ref().and_then(|extras| extras.layout.as_ref());
            error = error.or_else(|| self.misfit(&status, layout));
            status.len = status.len.min(self.capacity());
        }
        let failure = error.map(|error| Box::new(Failure { error, owner: self.owner() }));
        Finished { status, persistent: self.is_persistent(), failure }
    }

    /// The error of a receive whose message cannot have had its buffer's signature.
    fn misfit(&self, status: &Status, layout: Option<&LayoutRef>) -> Option<Error> {
        let (Status { source, tag, len, .. }, capacity) = (*status, self.capacity());
        if len > capacity {
            let tag = self.owner().map(|_| format!(" with tag {tag}")).unwrap_or_default();
            return Some(Class::TRUNCATE.error(format!(
                "the message from rank {source}{tag} has {len} bytes, but the receive buffer \
                 (count and datatype) holds {capacity}"
            )));
        }
        // SAFETY: the runtime made the layout.
        let datatype = unsafe { datatype_of(layout.filter(|_| 0 < len && len < capacity)?) };
        datatype.elements_in(len).is_none().then(|| {
            Class::TYPE.error(format!(
                "the message from rank {source} has {len} bytes, which end inside an element of \
                 the receive's datatype"
            ))
        })
    }
}

#[cold]
fn cannot_start(is_persistent: bool) -> Error {
    let state = if is_persistent { "is already active" } else { "is not persistent" };
    Class::REQUEST.error(format!("the request {state}"))
}
