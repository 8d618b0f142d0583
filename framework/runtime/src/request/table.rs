//! The records behind requests.
//!
//! A record is never dropped while the table is borrowed: it may hold the last handle to a
//! communicator or a task.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use mortise_abi::pml::{Envelope, Receipt};
use mortise_abi::{Class, RequestId};
use mortise_plugin::{Error, Result};

use super::{Failure, Finished, Request, State};
use crate::task::Task;
use crate::{ANY_TAG, Comm, PROC_NULL, StagedSection, Type};

const INDEX_BITS: u32 = 24;
const FIRST_GENERATION: u8 = 1;
const GENERATIONS: u8 = 127;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Send,
    Receive,
    Collective,
    /// Other work of the runtime's own.
    Local,
}

/// What a persistent request does at each start.
pub(crate) trait Restart: Any {
    fn start(&self, id: RequestId) -> Result<()>;
}

pub(crate) struct Record {
    /// `None` while the slot is free.
    state: Option<State>,
    generation: u8,
    /// Nobody will ask how it ended.
    released: bool,
    pub kind: Kind,
    /// For a send, `source` is the destination. For a collective, `tag` is its operation.
    pub envelope: Envelope,
    /// Bytes of its buffer. For a collective, its number in that context; 0 if it is persistent.
    pub room: usize,
    receipt: Receipt,
    pub comm: Option<Comm>,
    /// The task that it is a step of, until it ends.
    pub parent: Option<Task>,
    /// The task that will end it.
    pub task: Option<Task>,
    /// The type of a buffer that has gaps.
    pub ty: Option<Type>,
    rare: Option<Box<Rare>>,
}

/// What most requests lack.
#[derive(Default)]
pub(crate) struct Rare {
    error: Option<Error>,
    /// Its error if it turns out to be cancelled.
    pub if_cancelled: Option<Error>,
    pub restart: Option<Rc<dyn Restart>>,
    /// Anything that must live as long as the operation.
    pub keep: Option<Box<dyn Any>>,
    /// The copies that are its buffers: loaded at each start, and stored when it is seen to have ended.
    pub sections: Vec<Rc<StagedSection>>,
}

impl Record {
    const FREE: Self = Self {
        state: None,
        generation: FIRST_GENERATION,
        released: false,
        kind: Kind::Local,
        envelope: Envelope { context: mortise_abi::Context(0), source: 0, tag: 0 },
        room: 0,
        receipt: Request::EMPTY_STATUS,
        comm: None,
        parent: None,
        task: None,
        ty: None,
        rare: None,
    };

    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn sections(&self) -> &[Rc<StagedSection>] {
        self.rare.as_ref().map_or(&[], |rare| &rare.sections)
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.state == Some(State::Done)
    }

    /// What a persistent request does at each start, if that is a `T`.
    pub fn plan<T: Any>(&self) -> Option<&T> {
        (&**self.rare.as_ref()?.restart.as_ref()? as &dyn Any).downcast_ref()
    }

    pub fn activate(&mut self) -> Result<Rc<dyn Restart>> {
        let restart = self.rare.as_ref().and_then(|rare| rare.restart.clone());
        let restart =
            restart.ok_or_else(|| Class::REQUEST.error("the request is not persistent"))?;
        if self.state != Some(State::Inactive) {
            return Err(Class::REQUEST.error("the request is already active"));
        }
        self.state = Some(State::Active);
        self.sections().iter().for_each(|section| section.load());
        Ok(restart)
    }

    pub fn deactivate(&mut self) {
        (self.state, self.receipt) = (Some(State::Inactive), Request::EMPTY_STATUS);
        self.rare().error = None;
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.rare.is_none() && self.ty.is_none() && self.receipt.len <= self.room
    }

    #[inline(always)]
    pub fn outcome(&self) -> Finished {
        if self.is_plain() { Finished::plain(self.receipt) } else { self.unusual_outcome() }
    }

    /// A message that ends inside an element of a type with gaps cannot have had its signature.
    fn torn_element(&self) -> Option<Error> {
        let Receipt { source, len, .. } = self.receipt;
        let ty = self.ty.as_ref().filter(|ty| 0 < len && len < self.room && !ty.is_solid())?;
        ty.elements_in(len).is_none().then(|| {
            Class::TYPE.error(format!(
                "the message from rank {source} has {len} bytes, which end inside an element of \
                 the receive's datatype"
            ))
        })
    }

    #[cold]
    fn unusual_outcome(&self) -> Finished {
        if self.is_done() {
            self.sections().iter().for_each(|section| section.store());
        }
        let Receipt { source, tag, len, .. } = self.receipt;
        let truncated = (len > self.room).then(|| {
            let tag = if self.comm.is_some() { format!(" with tag {tag}") } else { String::new() };
            Class::TRUNCATE.error(format!(
                "the message from rank {source}{tag} has {len} bytes, but the receive buffer \
                 (count and datatype) holds {}",
                self.room
            ))
        });
        let error = self.rare.as_ref().and_then(|rare| {
            rare.error
                .clone()
                .or_else(|| rare.if_cancelled.clone().filter(|_| self.receipt.cancelled))
        });
        let error = error.or(truncated).or_else(|| self.torn_element());
        Finished {
            status: Receipt { len: len.min(self.room), ..self.receipt },
            persistent: self.rare.as_ref().is_some_and(|rare| rare.restart.is_some()),
            failure: error.map(|error| Box::new(Failure { error, comm: self.comm.clone() })),
        }
    }
}

pub(crate) struct Requests(RefCell<Table>);

struct Table {
    records: Vec<Record>,
    free: Vec<u32>,
}

/// What a freed record held.
type Leftovers = (Option<Comm>, Option<Type>, Option<Box<Rare>>);

impl Table {
    #[inline(always)]
    fn free(&mut self, id: RequestId) -> Leftovers {
        if id.0 <= Requests::NULL_RECEIVE.0 {
            return Leftovers::default();
        }
        let record = self.vacate(id);
        (record.comm.take(), record.ty.take(), record.rare.take())
    }

    /// Makes the slot free. The caller takes out what its record holds.
    #[inline(always)]
    fn vacate(&mut self, id: RequestId) -> &mut Record {
        self.free.push(id.0);
        let record = &mut self.records[id.0 as usize];
        record.state = None;
        record.generation =
            if record.generation == GENERATIONS { 1 } else { record.generation + 1 };
        record
    }
}

impl Requests {
    pub const DONE: Request = Request(RequestId::DONE.0 | (FIRST_GENERATION as u32) << INDEX_BITS);
    /// Stands for every receive from `PROC_NULL`, as [`RequestId::DONE`] does for all other work
    /// that needed no record.
    pub const NULL_RECEIVE: RequestId = RequestId(1);
    pub const NULL_STATUS: Receipt = Receipt { source: PROC_NULL, tag: ANY_TAG, ..Receipt::SENT };

    pub fn new() -> Self {
        let done = |receipt| Record { state: Some(State::Done), receipt, ..Record::FREE };
        let records = vec![done(Request::EMPTY_STATUS), done(Self::NULL_STATUS)];
        Self(RefCell::new(Table { records, free: Vec::new() }))
    }

    /// A new active request, which `fill` describes.
    #[inline(always)]
    pub fn add(&self, kind: Kind, fill: impl FnOnce(&mut Record)) -> Result<RequestId> {
        let mut table = self.0.borrow_mut();
        let index = match table.free.pop() {
            Some(index) => index,
            None => grow(&mut table.records)?,
        };
        let record = &mut table.records[index as usize];
        (record.state, record.released, record.kind) = (Some(State::Active), false, kind);
        fill(record);
        Ok(RequestId(index))
    }

    /// A new persistent request, which is inactive.
    pub fn add_persistent(
        &self,
        kind: Kind,
        restart: impl Restart,
        fill: impl FnOnce(&mut Record),
    ) -> Result<Request> {
        let id = self.add(kind, |record| {
            fill(record);
            record.deactivate();
            record.rare().restart = Some(Rc::new(restart));
        })?;
        Ok(self.handle(id))
    }

    pub fn is_any_active_on(&self, comm: &Comm) -> bool {
        let is_on_it = |record: &Record| record.comm.as_ref().is_some_and(|own| own.is(comm));
        self.0.borrow().records.iter().any(|it| it.state == Some(State::Active) && is_on_it(it))
    }

    /// `visit` must not reach the table, nor drop anything that the record holds.
    #[inline(always)]
    pub fn with<R>(&self, id: RequestId, visit: impl FnOnce(&mut Record) -> R) -> R {
        visit(&mut self.0.borrow_mut().records[id.0 as usize])
    }

    #[inline(always)]
    pub fn handle(&self, id: RequestId) -> Request {
        if id == RequestId::DONE {
            return Request::DONE;
        }
        Request(id.0 | (u32::from(self.with(id, |record| record.generation)) << INDEX_BITS))
    }

    #[inline(always)]
    pub fn state(&self, request: Request) -> Result<State> {
        let table = self.0.borrow();
        let record = table.records.get((request.0 % (1 << INDEX_BITS)) as usize);
        let record = record.filter(|r| u32::from(r.generation) == request.0 >> INDEX_BITS);
        record.filter(|r| !r.released).and_then(|r| r.state).ok_or_else(|| stale(request))
    }

    #[inline(always)]
    pub fn id(&self, request: Request) -> Result<RequestId> {
        self.state(request).map(|_| RequestId(request.0 % (1 << INDEX_BITS)))
    }

    #[inline(always)]
    pub fn is_active(&self, id: RequestId) -> bool {
        self.0.borrow().records[id.0 as usize].state == Some(State::Active)
    }

    /// What `pick` makes of each request. It must not reach the table.
    pub fn collect<T>(&self, mut pick: impl FnMut(RequestId, &Record) -> Option<T>) -> Vec<T> {
        let table = self.0.borrow();
        let used = (0..).zip(&table.records).filter(|(_, record)| record.state.is_some());
        used.filter_map(|(index, record)| pick(RequestId(index), record)).collect()
    }

    /// The requests on communicators that have been neither finished nor freed.
    pub fn of_the_program(&self) -> Vec<Request> {
        let table = self.0.borrow();
        let held = (0..).zip(&table.records).filter(|(_, r)| r.comm.is_some() && !r.released);
        held.map(|(index, r)| Request(index | u32::from(r.generation) << INDEX_BITS)).collect()
    }

    /// Returns the task to wake, with the error of a step that it will not ask about.
    #[inline(always)]
    pub fn complete(
        &self,
        id: RequestId,
        receipt: &Receipt,
        error: Option<Error>,
    ) -> Option<(Task, Option<Error>)> {
        let (parent, released) = self.with(id, |record| {
            (record.state, record.receipt) = (Some(State::Done), receipt.copied());
            if error.is_some() {
                record.rare().error = error;
            }
            (record.parent.take(), record.released)
        });
        let failure = if released { self.discard(id) } else { None };
        parent.map(|task| (task, failure))
    }

    #[inline(always)]
    pub fn finish(&self, id: RequestId) -> Finished {
        let mut table = self.0.borrow_mut();
        let outcome = table.records[id.0 as usize].outcome();
        if outcome.persistent {
            table.records[id.0 as usize].deactivate();
        } else {
            let _leftovers = table.free(id);
            drop(table);
        }
        outcome
    }

    #[inline(always)]
    pub fn finish_plain(&self, request: Request) -> Option<Receipt> {
        if request == Self::DONE {
            return Some(Request::EMPTY_STATUS);
        }
        let (mut table, id) = (self.0.borrow_mut(), RequestId(request.0 % (1 << INDEX_BITS)));
        let record = table.records.get(id.0 as usize)?;
        let is_current = u32::from(record.generation) == request.0 >> INDEX_BITS;
        if !(is_current && record.is_done() && record.kind != Kind::Local && record.is_plain()) {
            return None;
        }
        let receipt = record.receipt;
        let _comm = table.vacate(id).comm.take();
        drop(table);
        Some(receipt)
    }

    /// Frees the request now, or when it ends. Returns the error of one that has ended.
    pub fn release(&self, id: RequestId) -> Option<Error> {
        if !self.is_active(id) {
            return self.discard(id);
        }
        self.with(id, |record| record.released = true);
        None
    }

    /// Frees the request whatever its state, and returns its error.
    #[inline(never)]
    pub fn discard(&self, id: RequestId) -> Option<Error> {
        let outcome = self.with(id, |record| record.outcome());
        let _leftovers = self.0.borrow_mut().free(id);
        outcome.result().err()
    }
}

#[cold]
fn grow(records: &mut Vec<Record>) -> Result<u32> {
    if records.len() == 1 << INDEX_BITS {
        let error = Class::NO_MEM.error(format!("{} requests exist already", records.len()));
        return Err(error.help("wait for requests, or free them"));
    }
    records.push(Record::FREE);
    Ok(records.len() as u32 - 1)
}

#[cold]
fn stale(request: Request) -> Error {
    Class::REQUEST.error(format!("request is {:#x}, which is freed or never existed", request.0))
}
