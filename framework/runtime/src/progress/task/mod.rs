//! Runs futures: components' algorithms, and the runtime's own slow work.
//!
//! Invariants:
//! T1. A task ends only when its future has ended and so have all the steps that it started.
//! T2. Until then its team, its arena and what it keeps stay alive, and its call does not move.
//! T3. Tasks are pooled. A stale entry in the ready queue only causes a needless poll.

pub(crate) mod agreed_size;
mod arena;
pub(crate) mod collective;
mod exchange;
mod steps;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;

use mortise_abi::coll::{Call, CallShape, Operation, Side};
use mortise_abi::task::{Routine, Slot, TaskRef};
use mortise_abi::{Context, LayoutRef, RequestId};
use mortise_plugin::{Error, Interface, Result};

use self::arena::Arena;
use crate::Status;
use crate::progress::engine::Engine;
use crate::progress::request::{Record, Request};
use crate::progress::selection::Decision;
use crate::progress::team::Team;

#[derive(Clone)]
pub(crate) struct Task(TaskRef);

pub(crate) struct TaskState {
    /// An uncounted handle to the object that holds this state, for its future to borrow.
    this: OnceCell<ManuallyDrop<Task>>,
    /// Written only while the task is idle.
    team: UnsafeCell<Option<Team>>,
    /// Written only before the routine is made.
    call: UnsafeCell<Call<'static>>,
    context: Cell<Context>,
    slot: Slot,
    open_steps: Cell<u32>,
    queued: Cell<bool>,
    /// The request that it ends, once it has outlived its first poll.
    request: Cell<RequestId>,
    status: Cell<Status>,
    error: Cell<Option<Error>>,
    arena: Arena,
    /// `kept` or `nested` may hold something, or a profiler is to hear of its end.
    keeps: Cell<bool>,
    kept: Kept,
    /// How many collectives it has started on its own team, and on each other one.
    nested_here: Cell<u64>,
    nested: RefCell<Vec<(Context, u64)>>,
    /// The algorithm that it runs.
    pub running: Cell<Option<Rc<Decision>>>,
}

impl Deref for Task {
    type Target = TaskState;

    #[inline]
    fn deref(&self) -> &TaskState {
        // SAFETY: `Task::new` made the object, and its interface takes `&self`.
        unsafe { self.0.object().value() }
    }
}

impl Task {
    #[cold]
    fn new(engine: &Engine) -> Self {
        let task = Self(TaskRef::new(TaskState {
            this: OnceCell::new(),
            team: UnsafeCell::new(None),
            call: UnsafeCell::new(Call::new(Operation::BARRIER, Side::ABSENT, Side::ABSENT)),
            context: Cell::default(),
            slot: Slot::default(),
            open_steps: Cell::new(0),
            queued: Cell::new(false),
            request: Cell::new(RequestId::DONE),
            status: Cell::new(Request::EMPTY_STATUS),
            error: Cell::new(None),
            arena: Arena::default(),
            keeps: Cell::new(engine.profiler.get().is_some()),
            kept: Kept::default(),
            nested_here: Cell::new(0),
            nested: RefCell::default(),
            running: Cell::new(None),
        }));
        // SAFETY: the copy is never dropped, and is reached only through a counted handle.
        task.this.get_or_init(|| ManuallyDrop::new(unsafe { std::ptr::read(&task) }));
        task
    }

    /// A task whose messages travel among `team` in `context`. It must be launched or retired.
    #[inline(always)]
    pub fn begin(team: &Team, context: Context) -> Self {
        let task = team.engine.tasks.take_idle().unwrap_or_else(|| Self::new(&team.engine));
        // SAFETY: the task is idle.
        unsafe { *task.team.get() = Some(team.clone()) };
        task.context.set(context);
        task.nested_here.set(0);
        task
    }

    /// Follows the first poll of its future. If that was not the end, the task goes on under the
    /// request that `request` gives.
    #[inline(always)]
    pub fn launched<'a>(
        self,
        engine: &'a Engine,
        first_poll: Result<bool>,
        request: impl FnOnce(&Team) -> Result<&'a Record>,
    ) -> Result<Option<&'a Record>> {
        if let Err(error) = first_poll {
            self.note_failure(engine, error);
        }
        if self.has_ended() {
            return self.retire(engine).map_or(Ok(None), Err);
        }
        // Peers are already waiting for it, so there is no way back.
        let record = request(self.team()).inspect_err(|error| engine.fail(error.clone()))?;
        self.request.set(record.id);
        record.set_task(Some(self));
        Ok(Some(record))
    }

    /// Runs a future of the runtime's own, which ends the active request `record`.
    pub fn spawn<F: Future<Output = Result<Status>> + 'static>(
        self,
        engine: &Engine,
        record: &Record,
        future: impl FnOnce(Self) -> F,
    ) {
        let (this, future) = (self.clone(), future(self.clone()));
        let future = async move { future.await.map(|status| this.status.set(status)) };
        // SAFETY: the future borrows nothing, and the task drops it before it ends.
        match unsafe { Routine::new::<Self, _>(self.handle(), future) } {
            Ok(routine) => self.slot.put(routine),
            Err(error) => self.note_failure(engine, error),
        }
        self.request.set(record.id);
        self.resume(engine);
    }

    #[inline]
    fn resume(self, engine: &Engine) {
        if let Some(mut routine) = self.slot.take() {
            match routine.poll() {
                Ok(false) => self.slot.put(routine),
                Ok(true) => {}
                Err(error) => self.note_failure(engine, error),
            }
        }
        let id = self.request.get();
        if id != RequestId::DONE && self.has_ended() {
            let (record, status) =
                (engine.requests.get(id), self.status.replace(Request::EMPTY_STATUS));
            record.set_task(None);
            let error = self.retire(engine);
            engine.complete(record, &status, error);
        }
    }

    /// Returns an ended task to the pool, and gives its error.
    #[inline(always)]
    pub fn retire(self, engine: &Engine) -> Option<Error> {
        if self.keeps.get() {
            self.let_go(engine);
        }
        if let Some(running) = self.running.take() {
            running.count();
        }
        self.request.set(RequestId::DONE);
        self.arena.reset();
        // SAFETY: the task has ended, so nothing borrows its team.
        let _team = unsafe { (*self.team.get()).take() };
        let error = self.error.take();
        engine.tasks.keep_idle(self);
        error
    }
}

impl TaskState {
    #[inline]
    fn this(&self) -> &Task {
        self.this.get().expect("`Task::new` sets it")
    }

    #[inline]
    fn task(&self) -> Task {
        self.this().clone()
    }

    /// A handle that stays where it is as long as the task.
    #[inline]
    pub fn handle(&self) -> &TaskRef {
        &self.this().0
    }

    #[inline]
    pub fn team(&self) -> &Team {
        // SAFETY: it is written only while the task is idle.
        unsafe { &*self.team.get() }.as_ref().expect("a component kept a task that has ended")
    }

    #[inline]
    pub fn call(&self) -> &Call<'_> {
        // SAFETY: it is written only before anything borrows it.
        unsafe { &*self.call.get() }
    }

    /// # Safety
    /// Nothing borrows the call: the routine has not been made yet. Its lists live until the task ends.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn call_mut(&self) -> &mut Call<'_> {
        // SAFETY: by the contract above.
        unsafe { &mut *self.call.get().cast() }
    }

    /// The request that it will end.
    pub fn request(&self) -> RequestId {
        self.request.get()
    }

    /// What selection knew of its call, if it runs a collective.
    pub fn selected_shape(&self) -> Option<CallShape> {
        mortise_abi::task::Task::shape(self).ok()
    }

    /// Keeps `value` until the task ends.
    pub fn keep(&self, value: Box<dyn Any>) {
        self.keeps.set(true);
        self.kept.push(value);
    }

    /// Keeps `layout` until the task ends.
    pub fn keep_layout(&self, layout: &LayoutRef) {
        self.keeps.set(true);
        self.kept.push_layout(layout);
    }

    #[inline(never)]
    fn let_go(&self, engine: &Engine) {
        self.keeps.set(engine.profiler.get().is_some());
        if let Some(profiler) = engine.profiler.get() {
            let running = self.running.take();
            running.iter().for_each(|decision| profiler.note_collective(self, decision));
            self.running.set(running);
        }
        self.nested.borrow_mut().clear();
        self.kept.clear();
    }

    /// Has its messages travel in `context` from now on.
    pub fn set_context(&self, context: Context) {
        self.context.set(context);
    }

    /// A copy of `items` that lives until the task ends.
    pub fn keep_list<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> Result<&[T]> {
        self.arena.keep(items)
    }

    #[inline(always)]
    pub fn keep_one<T: Copy>(&self, item: T) -> Result<&T> {
        let place = self.arena.take(size_of::<T>())?.cast::<T>();
        // SAFETY: the memory is fresh and aligned, and stays until the task ends.
        unsafe {
            place.write(item);
            Ok(&*place)
        }
    }

    #[inline(always)]
    fn has_ended(&self) -> bool {
        !self.slot.is_filled() && self.open_steps.get() == 0
    }

    /// Drops its future where that waits. The task then ends with `error`, once its steps have.
    #[cold]
    pub fn stop(&self, engine: &Engine, error: Error) {
        self.note_failure(engine, error);
        if self.slot.take().is_some() {
            self.wake(engine, true);
        }
    }

    /// Keeps the first error. After a panic the other ranks could only hang, so that ends the job.
    #[cold]
    pub fn note_failure(&self, engine: &Engine, error: Error) {
        if error.code() == Error::PANIC {
            engine.fail(error.clone());
        }
        self.error.set(self.error.take().or(Some(error)));
    }

    #[inline]
    fn wake(&self, engine: &Engine, moved: bool) {
        engine.defer(moved);
        if !self.queued.replace(true) {
            engine.tasks.push_ready(self.task());
        }
    }

    #[inline]
    pub fn step_ended(&self, engine: &Engine, failure: Option<Error>) {
        if let Some(error) = failure {
            self.note_failure(engine, error);
        }
        self.open_steps.update(|steps| steps - 1);
        self.wake(engine, true);
    }
}

#[derive(Default)]
pub(crate) struct Kept(RefCell<Vec<Box<dyn Any>>>);

impl Kept {
    pub fn push(&self, value: Box<dyn Any>) {
        self.0.borrow_mut().push(value);
    }

    /// The blocks of a call mostly have one type, which is then kept only once.
    pub fn push_layout(&self, layout: &LayoutRef) {
        let mut all = self.0.borrow_mut();
        let last = all.last().and_then(|last| last.downcast_ref::<LayoutRef>());
        if last.is_none_or(|last| last.object().head() != layout.object().head()) {
            all.push(Box::new(layout.clone()));
        }
    }

    #[inline(always)]
    pub fn clear(&self) {
        // A destructor may come back here, so none runs during the borrow.
        while let Some(_value) = { self.0.borrow_mut().pop() } {}
    }
}

/// Idle tasks that are kept, with their scratch memory.
const POOLED: usize = 16;

#[derive(Default)]
pub(crate) struct Tasks {
    ready: RefCell<VecDeque<Task>>,
    /// The two idle tasks that ended last, which is enough for a call under an add-on; and the others.
    latest: [Cell<Option<Task>>; 2],
    idle: RefCell<Vec<Task>>,
}

impl Tasks {
    #[inline(always)]
    pub(crate) fn take_idle(&self) -> Option<Task> {
        self.latest[0]
            .take()
            .or_else(|| self.latest[1].take())
            .or_else(|| self.idle.borrow_mut().pop())
    }

    #[inline(always)]
    pub(crate) fn keep_idle(&self, task: Task) {
        if let Some(earlier) = self.latest[0].replace(Some(task))
            && let Some(earlier) = self.latest[1].replace(Some(earlier))
        {
            self.pool(earlier);
        }
    }

    #[inline(never)]
    fn pool(&self, task: Task) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < POOLED {
            idle.push(task);
        }
    }

    #[inline(always)]
    pub(crate) fn push_ready(&self, task: Task) {
        self.ready.borrow_mut().push_back(task);
    }

    /// Polls those that are ready now. Any that this wakes wait for the next round.
    #[inline]
    pub fn run_ready(&self, engine: &Engine) {
        let count = self.ready.borrow().len();
        if count > 0 {
            self.run(engine, count);
        }
    }

    fn run(&self, engine: &Engine, count: usize) {
        for _ in 0..count {
            let Some(task) = self.ready.borrow_mut().pop_front() else { break };
            task.queued.set(false);
            task.resume(engine);
        }
    }
}
