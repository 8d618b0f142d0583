//! A size for rules to see in calls whose size no rank knows whole.
//!
//! Now and then a call starts by finding the most bytes that any rank has had in a call since the
//! last time. That call, and those that follow it, are selected by the result. The ranks count
//! calls alike, so they agree on which result is in force, however late it comes to each.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use mortise_abi::Class;
use mortise_abi::coll::Form;
use mortise_plugin::Result;

use super::Task;
use super::collective::{add_step, run};
use crate::progress::engine::Engine;
use crate::progress::request::Record;
use crate::progress::selection::SelectionKey;
use crate::progress::team::Team;

/// The ranks agree at calls 0, 1, 2, 4, … and then once in so many.
const PERIOD: u64 = 256;

/// For the calls of one operation on one communicator, or for one persistent call.
#[derive(Default)]
pub(crate) struct AgreedSize {
    calls: Cell<u64>,
    /// This rank's most bytes since the last agreement.
    largest: Cell<usize>,
    latest: RefCell<Rc<Agreement>>,
}

#[derive(Default)]
struct Agreement {
    bytes: Cell<Option<usize>>,
    waiting: RefCell<Vec<Task>>,
}

impl AgreedSize {
    /// As [`run`], with the agreed size in `key`.
    #[inline(never)]
    pub fn run<'a>(
        &self,
        task: Task,
        engine: &'a Engine,
        mut key: SelectionKey,
        request: impl FnOnce(&Team) -> Result<&'a Record>,
    ) -> Result<Option<&'a Record>> {
        // A later call may overtake one that waits for its size.
        key.shape.ordered &= key.shape.form == Form::Blocking;
        let own =
            self.count(task.call().send.bytes().max(task.call().receive.bytes()), key.shape.form);
        let agreement = self.latest.borrow().clone();
        if let Some(bytes) = agreement.bytes.get() {
            key.shape.bytes = bytes;
            return run(task, engine, key, "", request);
        }
        // The call keeps its own task and context, since it may start at once on other ranks.
        let outer = Task::begin(task.team(), task.context.get().derive(0));
        let this = outer.clone();
        let unstarted = Unstarted(Some(task));
        let future = async move {
            if let Some(own) = own {
                agreement.reach(&this, own).await;
            }
            key.shape.bytes = agreement.bytes(&this).await;
            let team = this.team();
            let started = run(unstarted.take(), &team.engine, key, "", |_| add_step(team));
            this.ended(this.adopt_collective(started)?).await
        };
        // SAFETY: the future borrows nothing, and the task drops it before it ends.
        let first_poll = unsafe { outer.slot.run::<Self, _>(outer.handle(), future) };
        outer.launched(engine, first_poll, request)
    }

    /// Notes a call. If it is to start an agreement, gives this rank's part in that.
    fn count(&self, bytes: usize, form: Form) -> Option<usize> {
        let number = self.calls.replace(self.calls.get() + 1);
        self.largest.update(|largest| largest.max(bytes));
        let is_due = number.is_multiple_of(PERIOD) || number.is_power_of_two();
        // A persistent call never changes its size.
        if !is_due || (form == Form::Persistent && number > 0) {
            return None;
        }
        self.latest.take();
        Some(self.largest.take())
    }
}

/// A task that waits for its size. If that wait is stopped, the task must still be retired.
struct Unstarted(Option<Task>);

impl Unstarted {
    fn take(mut self) -> Task {
        self.0.take().expect("only this and `drop` take it")
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            let engine = task.team().engine.clone();
            task.retire(&engine);
        }
    }
}

impl Agreement {
    async fn reach(&self, task: &Task, own: usize) {
        let engine = &task.team().engine;
        let largest = match task.largest(own as u64).await {
            // The call itself then fails for the same reason.
            Err(error) if Class::of(&error) == Class::REVOKED => 0,
            // Peers could only hang if this rank chose without them.
            outcome => engine.or_abort(outcome),
        };
        self.bytes.set(Some(largest as usize));
        self.waiting.take().iter().for_each(|waiting| waiting.wake(engine, true));
    }

    async fn bytes(&self, task: &Task) -> usize {
        if self.bytes.get().is_none() {
            self.waiting.borrow_mut().push(task.clone());
        }
        poll_fn(|_| self.bytes.get().map_or(Poll::Pending, Poll::Ready)).await
    }
}
