//! The table that owns all records, and finds one by its handle.

use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::collections::VecDeque;
use std::ptr::{self, NonNull};

use mortise_abi::addon::ObserverRef;
use mortise_abi::pml::Envelope;
use mortise_abi::{Buffer, Class, RequestId};
use mortise_plugin::{Error, Result};

use super::{Finished, GENERATION, Kind, NOWHERE, Record, Request, SPECIAL};
use crate::Status;
use crate::progress::task::Task;

pub(crate) struct Requests {
    /// Only `grow` changes it, and no borrow of it outlasts a method.
    records: UnsafeCell<Vec<NonNull<Record>>>,
    /// The free records, linked by `next`.
    free: Cell<*const Record>,
    /// Something wants to hear of every request that ends.
    observed: Cell<bool>,
    /// The requests that have ended since they were [watched](Self::watch), with their places.
    ended: RefCell<VecDeque<(Request, u32)>>,
    /// How many of those have been taken.
    taken: Cell<u64>,
    /// Those that want to hear when a request's outcome is taken.
    followers: OnceCell<Box<[ObserverRef]>>,
}

impl Drop for Requests {
    fn drop(&mut self) {
        for record in self.records.get_mut().drain(..) {
            // SAFETY: `grow` leaked this box.
            drop(unsafe { Box::from_raw(record.as_ptr()) });
        }
    }
}

impl Requests {
    pub fn new() -> Self {
        let (records, observed, ended, taken, followers) = Default::default();
        let table =
            Self { records, free: Cell::new(ptr::null()), observed, ended, taken, followers };
        // `Request::DONE` and `Request::NULL_RECEIVE`, which are never freed.
        for status in [Request::EMPTY_STATUS, Request::NULL_STATUS] {
            let record = table.add(Kind::Local).expect("the table is empty");
            record.receipt.set(status);
            record.is_active.set(false);
        }
        table
    }

    #[inline(always)]
    fn at(&self, index: u32) -> Option<&Record> {
        // SAFETY: see `records`; a record lives as long as the table.
        unsafe { (&*self.records.get()).get(index as usize).map(|record| record.as_ref()) }
    }

    #[inline(always)]
    pub fn get(&self, id: RequestId) -> &Record {
        self.at(id.0).expect("a component named a request that it was never given")
    }

    #[inline(always)]
    pub fn try_find(&self, request: Request) -> Option<&Record> {
        let record = self.at(request.0 % GENERATION)?;
        (record.handle() == request).then_some(record)
    }

    #[inline(always)]
    pub fn find(&self, request: Request) -> Result<&Record> {
        self.try_find(request).ok_or_else(|| stale(request))
    }

    /// Those that are active, or that have not been finished.
    pub fn in_use(&self) -> impl Iterator<Item = &Record> {
        let all = (0..).map_while(|index| self.at(index));
        all.filter(|record| record.is_active.get() || record.handle.get() != 0)
    }

    /// The requests on communicators that have been neither finished nor freed.
    pub fn of_the_program(&self) -> impl Iterator<Item = &Record> {
        self.in_use().filter(|record| record.handle.get() != 0 && record.owner().is_some())
    }

    /// A new active request.
    #[inline(always)]
    pub fn add(&self, kind: Kind) -> Result<&Record> {
        // SAFETY: it is null, or a record of this table.
        let record = match unsafe { self.free.get().as_ref() } {
            Some(record) => record,
            None => self.grow()?,
        };
        self.free.set(record.next.get().cast());
        record.handle.set(record.next_handle.get());
        record.is_active.set(true);
        record.notifies.set(self.observed.get());
        record.flags.set(if matches!(kind, Kind::Local) { SPECIAL } else { 0 });
        record.kind.set(kind);
        Ok(record)
    }

    /// A new send or receive, which the caller lends to the pml.
    #[inline(always)]
    pub fn add_transfer(&self, kind: Kind, envelope: Envelope, buffer: Buffer) -> Result<&Record> {
        let record = self.add(kind)?;
        record.envelope.set(envelope);
        record.buffer.set(buffer);
        Ok(record)
    }

    #[cold]
    fn grow(&self) -> Result<&Record> {
        // SAFETY: see `records`.
        let records = unsafe { &mut *self.records.get() };
        if records.len() == GENERATION as usize {
            let error = Class::NO_MEM.error(format!("{GENERATION} requests exist already"));
            return Err(error.help("wait for requests, or free them"));
        }
        let record = &*Box::leak(Box::new(Record::new(records.len() as u32)));
        records.push(record.into());
        Ok(record)
    }

    pub fn is_observed(&self) -> bool {
        self.observed.get()
    }

    pub fn set_observed(&self, observed: bool) {
        self.observed.set(observed);
        self.in_use().filter(|_| observed).for_each(|record| record.notifies.set(true));
    }

    /// It is called once, and only takes effect on requests that are [observed](Self::set_observed).
    pub fn tell_of_finishing(&self, followers: &[ObserverRef]) {
        if !followers.is_empty() {
            self.followers.get_or_init(|| followers.into());
        }
    }

    /// Keeps a request that has ended off the quick way of finishing, which tells nobody.
    pub fn follow(&self, record: &Record) {
        if self.followers.get().is_some() {
            record.flags.update(|flags| flags | SPECIAL);
        }
    }

    /// Has the end of an active request noted for [`Self::next_ended`]. Says whether that is new.
    #[inline]
    pub fn watch(&self, record: &Record, place: u32) -> bool {
        record.notifies.set(true);
        record.place.replace(place) != place
    }

    /// A watched request that has ended, and its place. It may have been finished since.
    #[inline]
    pub fn next_ended(&self) -> Option<(Request, u32)> {
        self.ended.borrow_mut().pop_front().inspect(|_| self.taken.update(|taken| taken + 1))
    }

    /// How often [`Self::next_ended`] has given one.
    pub fn ended_taken(&self) -> u64 {
        self.taken.get()
    }

    pub fn has_ended_unread(&self) -> bool {
        !self.ended.borrow().is_empty()
    }

    /// Does what is due once a request has ended. Returns the task to wake, with the error of a
    /// step that it will not ask about.
    #[inline]
    pub fn after_end(
        &self,
        record: &Record,
        error: Option<Error>,
    ) -> Option<(Task, Option<Error>)> {
        if let Some(error) = error {
            record.with_extras(|extras| extras.error = Some(error));
        }
        record.notifies.set(self.observed.get());
        let (parent, place) = (record.parent.take(), record.place.replace(NOWHERE));
        if record.handle.get() == 0 {
            let failure = self.discard(record);
            return parent.map(|task| (task, failure));
        }
        if place != NOWHERE {
            self.ended.borrow_mut().push_back((record.handle(), place));
        }
        parent.map(|task| (task, None))
    }

    /// The status of a send, a receive or a collective that has ended well. It is then finished.
    #[inline(always)]
    pub fn finish_plain(&self, record: &Record) -> Option<(Status, bool)> {
        if record.is_active.get() || !record.is_plain() {
            return None;
        }
        let (status, persistent) = (record.status(), record.flags.get() != 0);
        if persistent {
            record.deactivate()
        } else {
            self.vacate(record)
        }
        Some((status, persistent))
    }

    /// Takes the outcome of a request that is not active. Unless it is persistent, it is gone.
    #[inline(always)]
    pub fn finish(&self, record: &Record) -> Finished {
        match self.finish_plain(record) {
            Some((status, persistent)) => Finished { status, persistent, failure: None },
            None => self.finish_special(record),
        }
    }

    /// Shows the program the outcome of a request that is not active, which stays as it is.
    pub fn peek(&self, record: &Record) -> Finished {
        let outcome = record.outcome();
        for follower in self.followers.get().into_iter().flatten() {
            match record.kind.get() {
                Kind::Send { .. } | Kind::Receive => follower.finished(record.id),
                Kind::Collective { call, .. } => {
                    follower.collective_finished(call.series.derive(call.number));
                }
                _ => {}
            }
        }
        outcome
    }

    #[inline(never)]
    fn finish_special(&self, record: &Record) -> Finished {
        let outcome = self.peek(record);
        if outcome.persistent {
            record.deactivate();
            record.with_extras(|extras| extras.error = None);
        } else {
            self.free(record);
        }
        outcome
    }

    /// Frees the request now, or when it ends. Returns the error of one that has ended.
    #[inline]
    pub fn release(&self, record: &Record) -> Option<Error> {
        if record.id == RequestId::DONE {
            return None;
        } else if !record.is_active.get() {
            return self.discard(record);
        }
        record.handle.set(0);
        record.notifies.set(true);
        None
    }

    /// Frees a request that is not active, and returns its error.
    fn discard(&self, record: &Record) -> Option<Error> {
        if record.is_plain() && record.flags.get() == 0 {
            self.vacate(record);
            return None;
        }
        let outcome = record.outcome();
        self.free(record);
        outcome.result().err()
    }

    fn free(&self, record: &Record) {
        if record.id.0 > Request::NULL_RECEIVE.0 % GENERATION {
            let _extras = record.extras.take();
            self.vacate(record);
        }
    }

    #[inline(always)]
    fn vacate(&self, record: &Record) {
        record.handle.set(0);
        // Handles stay positive as an `int`, and above the predefined ones.
        let next = record.next_handle.get() + GENERATION;
        record.next_handle.set(if (next as i32) < 0 { GENERATION + record.id.0 } else { next });
        record.next.set(self.free.replace(record).cast());
        record.owner.take();
    }
}

#[cold]
fn stale(request: Request) -> Error {
    Class::REQUEST.error(format!("request is {:#x}, which is freed or never existed", request.0))
}
