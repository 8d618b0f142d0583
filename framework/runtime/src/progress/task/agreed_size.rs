//! A size for rules to see in calls whose size no rank knows whole.
//!
//! Now and then a call starts by finding the most bytes that any rank has had in a call since the
//! last time. That call, and those that follow it, are selected by the result. The ranks count
//! calls alike, so they agree on which result is in force, however late it comes to each.
//! Calls that wait for it take turns, so they reach selection in the order in which they were made.

use std::cell::Cell;
use std::rc::Rc;

use mortise_abi::Class;
use mortise_abi::coll::Form;
use mortise_abi::task::Turns;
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
    agreement: Rc<Agreement>,
}

#[derive(Default)]
struct Agreement {
    bytes: Cell<usize>,
    turns: Turns,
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
        // A later call of another operation may overtake one that waits for its size.
        key.shape.ordered &= key.shape.form == Form::Blocking;
        let own =
            self.count(task.call().send.bytes().max(task.call().receive.bytes()), key.shape.form);
        if own.is_none() && self.agreement.turns.is_idle() {
            key.shape.bytes = self.agreement.bytes.get();
            return run(task, engine, key, "", request);
        }
        // The call keeps its own task and context, since it may start at once on other ranks.
        let outer = Task::begin(task.team(), task.context.get().derive(0));
        let (this, agreement) = (outer.clone(), self.agreement.clone());
        let unstarted = Unstarted(Some(task));
        let future = async move {
            let (turn, team) = (agreement.turns.take(this.handle()).await, this.team());
            if let Some(own) = own {
                let largest = match this.largest(own as u64).await {
                    // The call itself then fails for the same reason.
                    Err(error) if Class::of(&error) == Class::REVOKED => 0,
                    // Peers could only hang if this rank chose without them.
                    outcome => team.engine.or_abort(outcome),
                };
                agreement.bytes.set(largest as usize);
            }
            key.shape.bytes = agreement.bytes.get();
            let started = run(unstarted.take(), &team.engine, key, "", |_| add_step(team));
            drop(turn);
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
