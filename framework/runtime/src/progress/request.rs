//! Requests, as a program uses them.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use mortise_abi::pml::{Envelope, Receipt};
use mortise_abi::{Class, RequestId};
use mortise_plugin::{Error, Result};

use crate::lifecycle::runtime::Runtime;
use crate::objects::{Comm, StagedSection, Type};
use crate::progress::slow_waits::Awaited;
use crate::progress::task::Task;
use crate::{ANY_SOURCE, ANY_TAG, PROC_NULL, Status};

/// An operation that has been started. Its bits are a number between 2^24 and 2^31, and a stale
/// or made-up one is refused rather than followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub u32);

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is persistent, and has not been started.
    Inactive,
    Active,
    /// It has ended, and [`Runtime::finish`] will not wait.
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

/// An error, and the communicator whose handler is to hear of it.
pub struct Failure {
    pub error: Error,
    pub comm: Option<Comm>,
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

impl Request {
    /// A request that had ended before it was given out.
    pub const DONE: Self = Requests::DONE;

    /// The status of a null or inactive request.
    pub const EMPTY_STATUS: Status = Receipt { source: ANY_SOURCE, tag: ANY_TAG, ..Receipt::SENT };
}

impl Runtime {
    /// Where `request` stands, without making progress.
    #[inline]
    pub fn state(&self, request: Request) -> Result<State> {
        self.engine.requests.state(request)
    }

    /// Takes the outcome of a request that is not active. Unless it is persistent, it is gone.
    #[inline]
    pub fn finish(&self, request: Request) -> Result<Finished> {
        Ok(self.engine.requests.finish(self.engine.requests.id(request)?))
    }

    /// [`Runtime::finish`] for a send or a receive that has ended with no more than a status. For
    /// any other request it does nothing.
    #[inline(always)]
    pub fn finish_plain(&self, request: Request) -> Option<Status> {
        self.engine.requests.finish_plain(request)
    }

    /// The outcome of a request that is not active, which stays as it is.
    pub fn peek(&self, request: Request) -> Result<Finished> {
        let requests = &self.engine.requests;
        Ok(requests.with(requests.id(request)?, |record| record.outcome()))
    }

    /// Waits for `request`, and finishes it. The error is that of a bad handle.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Result<Finished> {
        if request == Request::DONE {
            return Ok(Finished::plain(Request::EMPTY_STATUS));
        }
        Ok(self.engine.wait(self.engine.requests.id(request)?))
    }

    /// Makes progress once, and finishes `request` if it has ended.
    pub fn test(&self, request: Request) -> Result<Option<Finished>> {
        if self.state(request)? == State::Active {
            self.poll();
        }
        (self.state(request)? != State::Active).then(|| self.finish(request)).transpose()
    }

    /// Starts a persistent request.
    pub fn start_request(&self, request: Request) -> Result<()> {
        let requests = &self.engine.requests;
        let id = requests.id(request)?;
        let restart: Rc<dyn Restart> = requests.with(id, |record| record.activate())?;
        restart.start(id).inspect_err(|_| requests.with(id, Record::deactivate))
    }

    /// Has a new request keep the copy that is one of its buffers, and store it when it has ended.
    pub fn keep_section(&self, request: Request, section: Rc<StagedSection>) -> Result<()> {
        let requests = &self.engine.requests;
        requests.with(requests.id(request)?, |record| match record.is_done() {
            true => section.store(),
            false => record.extras().sections.push(section),
        });
        Ok(())
    }

    /// Tries to withdraw a send or a receive. It must still be waited for.
    pub fn cancel(&self, request: Request) -> Result<()> {
        let id = self.engine.requests.id(request)?;
        match (self.engine.requests.with(id, |record| record.kind), self.state(request)?) {
            (Kind::Send | Kind::Receive, State::Active) => self.engine.pml().cancel(id),
            (Kind::Collective, _) => Err(Class::REQUEST.error("a collective cannot be cancelled")),
            _ => Ok(()),
        }
    }

    /// Gives up `request`. An operation that is under way still runs to its end.
    pub fn free_request(&self, request: Request) -> Result<()> {
        self.engine.requests.release(self.engine.requests.id(request)?);
        Ok(())
    }

    /// A request that stays active until [`Runtime::close_request`].
    pub fn open_request(&self) -> Result<Request> {
        let requests = &self.engine.requests;
        Ok(requests.handle(requests.add(Kind::Local, |_| {})?))
    }

    /// Ends an active request that came from [`Runtime::open_request`].
    pub fn close_request(&self, request: Request) -> Result<()> {
        self.engine.complete(self.engine.requests.id(request)?, &Request::EMPTY_STATUS, None);
        Ok(())
    }

    /// The communicator that `request` runs on, if it has one.
    pub fn comm_of(&self, request: Request) -> Option<Comm> {
        let requests = &self.engine.requests;
        requests.with(requests.id(request).ok()?, |record| record.comm.clone())
    }
}

impl crate::progress::engine::Engine {
    #[inline(always)]
    pub fn wait(&self, id: RequestId) -> Finished {
        if self.requests.is_active(id) {
            self.wait_while_active(id);
        }
        self.requests.finish(id)
    }

    #[inline(never)]
    fn wait_while_active(&self, id: RequestId) {
        let awaited = move || Awaited::All(vec![self.requests.handle(id)]);
        self.wait_on(awaited, || !self.requests.is_active(id));
    }

    /// Ends a request, and wakes the task that it is a step of.
    #[inline(always)]
    pub fn complete(&self, id: RequestId, receipt: &Receipt, error: Option<Error>) {
        self.moved.set(true);
        if self.observed.get() {
            self.observe(id, receipt);
        }
        if let Some((task, failure)) = self.requests.complete(id, receipt, error) {
            task.step_ended(self, failure);
        }
    }
}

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
    pub capacity: usize,
    receipt: Receipt,
    pub comm: Option<Comm>,
    /// The task that it is a step of, until it ends.
    pub parent: Option<Task>,
    /// The task that will end it.
    pub task: Option<Task>,
    /// The type of a buffer that has gaps.
    pub ty: Option<Type>,
    extras: Option<Box<Extras>>,
}

/// What most requests lack.
#[derive(Default)]
pub(crate) struct Extras {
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
        capacity: 0,
        receipt: Request::EMPTY_STATUS,
        comm: None,
        parent: None,
        task: None,
        ty: None,
        extras: None,
    };

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn sections(&self) -> &[Rc<StagedSection>] {
        self.extras.as_ref().map_or(&[], |extras| &extras.sections)
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.state == Some(State::Done)
    }

    /// What a persistent request does at each start, if that is a `T`.
    pub fn plan<T: Any>(&self) -> Option<&T> {
        (&**self.extras.as_ref()?.restart.as_ref()? as &dyn Any).downcast_ref()
    }

    pub fn activate(&mut self) -> Result<Rc<dyn Restart>> {
        let restart = self.extras.as_ref().and_then(|extras| extras.restart.clone());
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
        self.extras().error = None;
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.extras.is_none() && self.ty.is_none() && self.receipt.len <= self.capacity
    }

    #[inline(always)]
    pub fn outcome(&self) -> Finished {
        if self.is_plain() { Finished::plain(self.receipt) } else { self.unusual_outcome() }
    }

    /// A message that ends inside an element of a type with gaps cannot have had its signature.
    fn torn_element(&self) -> Option<Error> {
        let Receipt { source, len, .. } = self.receipt;
        let ty =
            self.ty.as_ref().filter(|ty| 0 < len && len < self.capacity && !ty.is_contiguous())?;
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
        let truncated = (len > self.capacity).then(|| {
            let tag = if self.comm.is_some() { format!(" with tag {tag}") } else { String::new() };
            Class::TRUNCATE.error(format!(
                "the message from rank {source}{tag} has {len} bytes, but the receive buffer \
                 (count and datatype) holds {}",
                self.capacity
            ))
        });
        let error = self.extras.as_ref().and_then(|extras| {
            extras
                .error
                .clone()
                .or_else(|| extras.if_cancelled.clone().filter(|_| self.receipt.cancelled))
        });
        let error = error.or(truncated).or_else(|| self.torn_element());
        Finished {
            status: Receipt { len: len.min(self.capacity), ..self.receipt },
            persistent: self.extras.as_ref().is_some_and(|extras| extras.restart.is_some()),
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
type Held = (Option<Comm>, Option<Type>, Option<Box<Extras>>);

impl Table {
    #[inline(always)]
    fn free(&mut self, id: RequestId) -> Held {
        if id.0 <= Requests::NULL_RECEIVE.0 {
            return Held::default();
        }
        let record = self.vacate(id);
        (record.comm.take(), record.ty.take(), record.extras.take())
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
            record.extras().restart = Some(Rc::new(restart));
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
                record.extras().error = error;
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
            let _held = table.free(id);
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
        let _held = self.0.borrow_mut().free(id);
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
