//! What a component's future can ask of its task.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use mortise_abi::coll::{Call, CallShape, Choice, TeamRef};
use mortise_abi::pml::Envelope;
use mortise_abi::task::Task;
use mortise_abi::{Buffer, Class, Context, Peer, Reduction, RequestId};
use mortise_plugin::{Error, Result};

use super::{TaskState, collective};
use crate::Status;
use crate::progress::reduction::UserReduction;
use crate::progress::request::{Kind, Record};
use crate::progress::selection::Decision;
use crate::progress::selection::choosing::Pin;
use crate::progress::team::Team;

impl TaskState {
    #[inline]
    fn envelope(&self, source: u32, tag: u32) -> Envelope {
        Envelope {
            context: self.context.get(),
            source: source as i32,
            tag: (tag & i32::MAX as u32) as i32,
        }
    }

    #[inline]
    fn target(&self, rank: u32) -> Result<Peer> {
        self.team().targets().get(rank).ok_or_else(|| no_such_rank(rank))
    }

    /// Has the end of an active request wake this task, which does not end before it.
    #[inline]
    fn await_end(&self, record: &Record) {
        record.set_parent(self.task());
        self.open_steps.update(|steps| steps + 1);
    }

    /// Makes a started request a step of this task, unless it has already ended.
    #[inline]
    fn adopt(&self, record: &Record) -> Result<RequestId> {
        if !record.is_active.get() {
            return self.reap(record).map(|()| RequestId::DONE);
        }
        self.await_end(record);
        Ok(record.id)
    }

    #[inline]
    fn reap(&self, record: &Record) -> Result<()> {
        self.tolerate(self.team().engine.requests.finish(record).result().map(drop))
    }

    /// Waits for a request that was started elsewhere, and finishes it.
    pub async fn finish(&self, request: RequestId) -> Result<Status> {
        let requests = &self.team().engine.requests;
        let record = requests.get(request);
        if record.is_active.get() {
            self.await_end(record);
        }
        poll_fn(|_| if record.is_active.get() { Poll::Pending } else { Poll::Ready(()) }).await;
        requests.finish(record).result()
    }

    /// A truncation fails the task but not the step, so that the algorithm goes on.
    #[inline]
    fn tolerate<T: Default>(&self, result: Result<T>) -> Result<T> {
        match result {
            Err(error) if Class::of(&error) == Class::TRUNCATE => {
                self.note_failure(&self.team().engine, error);
                Ok(T::default())
            }
            result => result,
        }
    }

    #[inline(always)]
    pub(super) fn adopt_collective(&self, started: Result<Option<&Record>>) -> Result<RequestId> {
        self.tolerate(started)?.map_or(Ok(RequestId::DONE), |record| self.adopt(record))
    }

    /// A step that runs `callback` from the top of the progress loop, outside the lock.
    pub fn call_outside(
        &self,
        callback: impl FnOnce() -> Result<()> + 'static,
    ) -> Result<RequestId> {
        let engine = &self.team().engine;
        let record = engine.requests.add(Kind::Local)?;
        engine.defer_callback(record.id, Box::new(callback));
        self.adopt(record)
    }

    /// A step that is a task of its own, whose scratch memory is given back as soon as it ends.
    ///
    /// # Safety
    /// What the future borrows lives until the step has ended.
    pub unsafe fn subtask<F: Future<Output = Result<()>>>(
        &self,
        future: impl FnOnce(super::Task) -> F,
    ) -> Result<RequestId> {
        let team = self.team();
        let task = crate::progress::task::Task::begin(team, self.nested_context(team));
        let future = future(task.clone());
        // SAFETY: by the contract above; the task drops the future before it ends.
        let first_poll = unsafe { task.slot.run::<Self, _>(task.handle(), future) };
        let request = |_: &_| team.engine.requests.add(Kind::Local);
        self.adopt_collective(task.launched(&team.engine, first_poll, request))
    }

    /// Waits for a step.
    pub async fn ended(&self, step: RequestId) -> Result<()> {
        poll_fn(|_| if Task::has_ended(self, step)? { Poll::Ready(Ok(())) } else { Poll::Pending })
            .await
    }

    /// What chose the algorithm that it runs.
    #[inline(always)]
    fn decision(&self) -> Result<Rc<Decision>> {
        let running = self.running.take();
        self.running.set(running.clone());
        running.ok_or_else(|| Class::INTERN.error("this task does not run a collective"))
    }

    /// The context of this task's next collective on `team`.
    #[inline(always)]
    fn nested_context(&self, team: &Team) -> Context {
        let number = match team.context == self.team().context {
            true => self.nested_here.replace(self.nested_here.get() + 1) + 1,
            false => self.count_nested(team),
        };
        self.context.get().derive(team.context.0).derive(number)
    }

    fn count_nested(&self, team: &Team) -> u64 {
        self.keeps.set(true);
        let mut nested = self.nested.borrow_mut();
        let known = nested.iter().position(|(context, _)| *context == team.context);
        let index = known.unwrap_or_else(|| {
            nested.push((team.context, 0));
            nested.len() - 1
        });
        nested[index].1 += 1;
        nested[index].1
    }
}

impl Task for TaskState {
    fn team(&self) -> TeamRef {
        self.team().handle().clone()
    }

    #[inline]
    fn scratch(&self, len: usize) -> Result<*mut u8> {
        self.arena.take(len)
    }

    unsafe fn send(&self, to: u32, tag: u32, data: &Buffer) -> Result<RequestId> {
        let (team, peer) = (self.team(), self.target(to)?);
        let (engine, envelope) = (&team.engine, self.envelope(team.rank, tag));
        if let Some(witness) = &engine.process.witness {
            witness.sent(engine.process.me(), peer, &envelope, data.len());
        }
        // SAFETY: the caller keeps `data` alive as long as the task, which outlives its steps.
        unsafe {
            if engine.or_abort(engine.pml().send_now(peer, &envelope, data)) {
                return Ok(RequestId::DONE);
            }
            let kind = Kind::Send { to: peer, dest: to as i32, synchronous: false };
            let record = engine.requests.add_transfer(kind, envelope, *data)?;
            engine.post(record);
            self.adopt(record)
        }
    }

    unsafe fn receive(&self, from: u32, tag: u32, into: &Buffer) -> Result<RequestId> {
        self.target(from)?;
        let (engine, pattern) = (&self.team().engine, self.envelope(from, tag));
        let record = engine.requests.add_transfer(Kind::Receive, pattern, *into)?;
        // SAFETY: the caller keeps `into` alive as long as the task, which outlives its steps.
        unsafe { engine.post(record) };
        self.adopt(record)
    }

    unsafe fn reduce(
        &self,
        op: &Reduction,
        left: &Buffer,
        right: &Buffer,
        out: &Buffer,
    ) -> Result<RequestId> {
        let (operands, witness) = ([*left, *right, *out], &self.team().engine.process.witness);
        if witness.as_ref().is_some_and(|witness| witness.takes_reduction(out.len())) {
            return Ok(RequestId::DONE);
        }
        // SAFETY: the same contract.
        if out.is_empty() || unsafe { op.apply(&operands) } {
            return Ok(RequestId::DONE);
        }
        if op.user().is_null() {
            return Err(Class::INTERN.error("an algorithm reduced in a call that has no operation"));
        }
        let user = op.user().cast::<UserReduction>();
        // SAFETY: the task keeps the function and the operands alive until this step has ended.
        self.call_outside(move || unsafe { (*user)(&operands) })
    }

    unsafe fn collective(&self, team: &TeamRef, call: &Call, via: &str) -> Result<RequestId> {
        let team = self.team().sibling(team)?;
        let running = self.running.take();
        let started = collective::start_nested(
            &team,
            self.nested_context(&team),
            call,
            via,
            running.as_deref(),
            team.context == self.team().context,
        );
        self.running.set(running);
        self.adopt_collective(started)
    }

    fn pass_down(&self) -> Result<RequestId> {
        let (running, context) = (self.decision()?, self.nested_context(self.team()));
        self.adopt_collective(collective::pass_down(self.team(), context, self.call(), &running))
    }

    #[inline]
    fn has_ended(&self, step: RequestId) -> Result<bool> {
        let record = self.team().engine.requests.get(step);
        if record.is_active.get() { Ok(false) } else { self.reap(record).map(|()| true) }
    }

    fn detach(&self, step: RequestId) {
        let engine = &self.team().engine;
        if let Some(error) = engine.requests.release(engine.requests.get(step)) {
            self.note_failure(engine, error);
        }
    }

    #[inline]
    fn poll_again(&self, moved: bool) {
        self.wake(&self.team().engine, moved);
    }

    fn shape(&self) -> Result<CallShape> {
        Ok(self.decision()?.shape())
    }

    fn offer(&self, via: &str) -> Result<Option<String>> {
        match self.select(self.team().handle(), via) {
            Err(why) if why.is_declined() => Ok(None),
            selected => Ok(Some(selected?.name.to_string())),
        }
    }

    fn is_named(&self) -> bool {
        self.decision().is_ok_and(|decision| decision.reason.is_the_users())
    }

    fn spin_on(&self, step: RequestId, spins: u32) {
        let (team, engine) = (self.team(), &self.team().engine);
        let record = engine.requests.get(step);
        if team.shape.shares_memory
            && matches!(record.kind.get(), Kind::Receive | Kind::Send { .. })
        {
            engine.spin_until(spins, || !record.is_active.get());
        }
    }

    fn select(&self, team: &TeamRef, via: &str) -> Result<Choice> {
        let team = self.team().sibling(team)?;
        collective::search(&team, self.call(), via, &*self.decision()?).select(via)
    }

    fn candidates(&self) -> Result<Vec<Choice>> {
        collective::search(self.team(), self.call(), "", &*self.decision()?).candidates()
    }

    fn ruled(&self, rules: &str, source: &str) -> Result<Option<Choice>> {
        collective::search(self.team(), self.call(), "", &*self.decision()?).ruled(rules, source)
    }

    fn hand_over(&self, via: &str) -> Result<RequestId> {
        let (team, running) = (self.team(), self.decision()?);
        let is_first_step = self.nested_here.get() == 0 && self.nested.borrow().is_empty();
        let mut context = self.nested_context(team);
        if is_first_step {
            // The algorithm gets the call's own context, as it does where it is pinned.
            context = self.context.replace(self.context.get().derive(u64::MAX));
        }
        self.adopt_collective(collective::hand_over(team, context, self.call(), &running, via))
    }

    fn pin(&self, least: usize, most: usize, via: &str, label: u64) -> Result<()> {
        let (team, running) = (self.team(), self.decision()?);
        let (chooser, CallShape { operation, form, .. }) = (running.component, running.shape());
        if !team.selector.choosers().contains(&chooser) {
            return Err(Class::INTERN.error("only an add-on's chooser can pin an algorithm"));
        }
        let (bytes, via) = (least..=most, via.to_owned());
        team.stack.pin(Pin { chooser, operation, form, bytes, via, label });
        Ok(())
    }
}

#[cold]
fn no_such_rank(rank: u32) -> Error {
    Class::INTERN.error(format!("an algorithm named rank {rank}, which its team does not have"))
}
