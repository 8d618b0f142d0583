//! Collective calls: from a program's arguments to a running algorithm.

pub(crate) mod arguments;
mod attempt;
mod describe;

use std::cell::Cell;

use mortise_abi::coll::Call;
pub use mortise_abi::coll::{CallShape, Form, Level, Neighbor, Operation, Root, TeamShape, Tuning};
use mortise_abi::{Context, RequestId};
use mortise_plugin::{Error, Result};

pub use self::arguments::{Arg, Collective, Role};
use crate::objects::Comm;
use crate::progress::request::{Kind, Request, Restart};
use crate::progress::selection::SelectionKey;
use crate::progress::selection::search::Search;
pub use crate::progress::selection::tally::Usage;
pub use crate::progress::selection::{Decision, Reason};
use crate::progress::task::Task;
use crate::progress::task::collective::{run, task_for};
use crate::progress::team::Team;
pub use crate::reports::preview::Preview;

/// Polls that a blocking call gets before it becomes a request and joins the progress loop. They
/// last as long as a few cache lines take between cores.
const LINGER: u32 = 64;

impl Comm {
    /// Runs a collective to its end.
    #[inline(always)]
    pub fn collective(&self, collective: &Collective<'_>) -> Result<()> {
        if !self.attempt_collective(collective) {
            let id = self.begin_collective(collective, Form::Blocking)?;
            if id != RequestId::DONE {
                return self.wait_for(id).result().map(drop);
            }
        }
        self.engine().note_quick_call();
        Ok(())
    }

    /// Starts a collective.
    #[inline(always)]
    pub fn icollective(&self, collective: &Collective<'_>) -> Result<Request> {
        Ok(self.engine().requests.handle(self.begin_collective(collective, Form::Nonblocking)?))
    }

    /// Starts the blocking form, for a [`local`](crate::local) job, whose ranks must not wait. The
    /// rank makes no other call until the request has ended.
    pub fn begin_as_blocking(&self, collective: &Collective<'_>) -> Result<Request> {
        Ok(self.engine().requests.handle(self.begin_collective(collective, Form::Blocking)?))
    }

    /// Inlined, so that the arguments go straight into the descriptor.
    #[inline(always)]
    fn begin_collective(&self, collective: &Collective<'_>, form: Form) -> Result<RequestId> {
        let task = self.next_task(form);
        match collective.describe(&task, form) {
            Ok(()) => self.launch_collective(task, form),
            Err(error) => Err(self.give_up(task, error)),
        }
    }

    #[inline(never)]
    fn next_task(&self, form: Form) -> Task {
        let team = self.team_for(form);
        Task::begin(&team, team.next_call())
    }

    #[cold]
    fn give_up(&self, task: Task, error: Error) -> Error {
        task.retire(self.engine()).unwrap_or(error)
    }

    #[inline(never)]
    fn launch_collective(&self, task: Task, form: Form) -> Result<RequestId> {
        let (engine, team) = (self.engine(), self.team_for(form));
        let key = SelectionKey::new(shape_of(&team, task.call(), form, true));
        let linger = if form == Form::Blocking && !engine.yields_at_once() { LINGER } else { 0 };
        let operation = task.call().operation;
        run(task, &team, key, "", linger, || {
            engine.requests.add(Kind::Collective, |record| {
                (record.comm, record.capacity) = (Some(self.clone()), team.calls() as usize);
                (record.envelope.context, record.envelope.tag) =
                    (team.context, operation.index() as i32);
            })
        })
    }

    /// A persistent collective.
    pub fn collective_init(&self, collective: &Collective<'_>) -> Result<Request> {
        let team = self.team().clone();
        let context = team.next_call();
        let plan =
            Plan { holder: Some(Task::begin(&team, context)), team, context, starts: 0.into() };
        collective.describe(plan.holder(), Form::Persistent)?;
        let requests = &self.engine().requests;
        requests.add_persistent(Kind::Collective, plan, |record| {
            (record.comm, record.capacity) = (Some(self.clone()), 0);
        })
    }
}

/// A persistent collective between its starts.
pub(crate) struct Plan {
    /// A task that never runs, and only holds the call and what that points to.
    holder: Option<Task>,
    team: Team,
    pub context: Context,
    pub starts: Cell<u64>,
}

impl Plan {
    fn holder(&self) -> &Task {
        self.holder.as_ref().expect("it is taken only by `drop`")
    }
}

impl Restart for Plan {
    fn start(&self, id: RequestId) -> Result<()> {
        self.starts.update(|starts| starts + 1);
        let (team, call) = (&self.team, self.holder().call());
        let task = task_for(team, self.context.derive(self.starts.get()), call);
        let key = SelectionKey::new(shape_of(team, call, Form::Persistent, false));
        match run(task, team, key, "", 0, || Ok(id)) {
            Ok(running) if running == id => {}
            ended => team.engine.complete(id, &Request::EMPTY_STATUS, ended.err()),
        }
        Ok(())
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        if let Some(holder) = self.holder.take() {
            holder.retire(&self.team.engine);
        }
    }
}

/// Starts a collective that is a step of another task.
pub(crate) fn start_nested(
    team: &Team,
    context: Context,
    call: &Call,
    via: &str,
    parent: Option<&Decision>,
) -> Result<RequestId> {
    let key = nested_key(team, call, via, parent);
    run(task_for(team, context, call), team, key, via, 0, || add_step(team))
}

/// The algorithm that `via` has for `call` as a step of `parent`.
pub(crate) fn offer(
    team: &Team,
    call: &Call,
    via: &str,
    parent: &Decision,
) -> Result<Option<String>> {
    let key = nested_key(team, call, via, Some(parent));
    let (stack, selector, engine) = (&*team.stack, &*team.selector, &*team.engine);
    let offered = Search { stack, selector, engine, key }.offer(via)?;
    Ok(offered.map(|it| format!("{}:{}", it.component_name, it.algorithm_name)))
}

#[inline]
fn nested_key(team: &Team, call: &Call, via: &str, parent: Option<&Decision>) -> SelectionKey {
    // Only one blocking call runs on a communicator at a time, so its steps cannot cross others'.
    let outer = parent.map(|parent| parent.key.shape);
    let form = outer.map_or(Form::Nonblocking, |outer| outer.form);
    let ordered = outer.is_some_and(|outer| outer.ordered && outer.form == Form::Blocking);
    SelectionKey::new(shape_of(team, call, form, ordered)).nested(via)
}

/// Starts the call of `running` again, on the next component down.
pub(crate) fn pass_down(
    team: &Team,
    context: Context,
    call: &Call,
    running: &Decision,
) -> Result<RequestId> {
    let key = running.key.without(running);
    run(task_for(team, context, call), team, key, "", 0, || add_step(team))
}

fn add_step(team: &Team) -> Result<RequestId> {
    team.engine.requests.add(Kind::Collective, |_| {})
}

/// What every rank knows alike of `call`.
#[inline(always)]
fn shape_of(team: &Team, call: &Call, form: Form, ordered: bool) -> CallShape {
    use Operation as O;
    let ranks = team.shape.size as usize;
    let bytes = match call.operation {
        _ if team.shape.remote_size > 0 => 0,
        O::BCAST | O::ALLGATHER | O::ALLGATHERV | O::ALLTOALL => call.receive.bytes(),
        O::ALLREDUCE | O::REDUCE | O::SCAN | O::EXSCAN => call.send.bytes(),
        O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => call.send.bytes(),
        O::GATHER => call.send.bytes().saturating_mul(ranks),
        O::SCATTER => call.receive.bytes().saturating_mul(ranks),
        _ => 0,
    };
    let (item, commutative) = (call.reduction.item(), call.reduction.is_commutative());
    CallShape { bytes, item, operation: call.operation, form, commutative, ordered }
}
