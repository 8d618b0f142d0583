//! Gives a described call to the algorithm that was chosen for it.

use mortise_abi::Context;
use mortise_abi::coll::{Call, CallShape, Form, Operation};
use mortise_plugin::Result;

use super::Task;
use crate::progress::engine::Engine;
use crate::progress::request::{Kind, Record};
use crate::progress::selection::search::Search;
use crate::progress::selection::{Decision, SelectionKey};
use crate::progress::team::Team;

/// A fresh task for a call that something else keeps alive.
#[inline(always)]
pub(crate) fn task_for<'a>(team: &Team, context: Context, call: &Call<'a>) -> Task {
    let task = Task::begin(team, context);
    // SAFETY: the task has no routine yet, and the lists of the call outlive it.
    unsafe { (*std::ptr::from_mut(task.call_mut()).cast::<Call<'a>>()).clone_from(call) };
    task
}

/// Chooses the algorithm, and gives it its first poll. See [`Task::launched`].
#[inline(always)]
pub(crate) fn run<'a>(
    task: Task,
    engine: &'a Engine,
    key: SelectionKey,
    via: &str,
    request: impl FnOnce(&Team) -> Result<&'a Record>,
) -> Result<Option<&'a Record>> {
    let team = task.team();
    let first_poll = team.decide(key, via).and_then(
        #[inline(always)]
        |decision| {
            let module = team.module(decision.component)?;
            // SAFETY: the task has no routine yet.
            let call = unsafe { task.call_mut() };
            (call.rank, call.size, call.remote_size) =
                (team.rank, team.shape.size, team.shape.remote_size);
            (call.tuning, call.context) = (decision.tuning, task.context.get());
            let may_spin = key.shape.form == Form::Blocking && !engine.yields_at_once();
            let spins = if may_spin { engine.pacer.spins() } else { 0 };
            let algorithm = decision.algorithm;
            task.running.set(Some(decision));
            // SAFETY: the algorithm is for this operation, and the task keeps all the rest (T2).
            unsafe { module.run(algorithm, task.call(), task.handle(), &task.slot, spins) }
        },
    );
    task.launched(engine, first_poll, request)
}

/// Starts a collective that is a step of another task.
pub(crate) fn start_nested<'a>(
    team: &'a Team,
    context: Context,
    call: &Call,
    via: &str,
    parent: Option<&Decision>,
    is_parents_team: bool,
) -> Result<Option<&'a Record>> {
    let mut key = nested_key(team, call, via, parent);
    // An algorithm that leaves its reduction to selection must get the same one in all three forms.
    let is_algorithm = parent.is_some_and(|it| it.component >= team.selector.addon_count);
    key.shape.ordered &=
        !(is_algorithm && is_parents_team && via.is_empty() && call.operation.reduces());
    run(task_for(team, context, call), &team.engine, key, via, |_| add_step(team))
}

/// The search that `call` would get on `team`, as a step of `parent`.
pub(crate) fn search<'a>(team: &'a Team, call: &Call, via: &str, parent: &Decision) -> Search<'a> {
    let mut key = nested_key(team, call, via, Some(parent));
    key.shape.bytes = parent.key.shape.bytes;
    Search::new(&team.stack, &team.selector, &team.engine, key)
}

#[inline]
fn nested_key(team: &Team, call: &Call, via: &str, parent: Option<&Decision>) -> SelectionKey {
    // Only one blocking call runs on a communicator at a time, so its steps cannot cross others'.
    let outer = parent.map(|parent| parent.key.shape);
    let form = outer.map_or(Form::Nonblocking, |outer| outer.form);
    let ordered = outer.is_some_and(|outer| outer.ordered && outer.form == Form::Blocking);
    SelectionKey::new(shape_of(team, call, call.operation, form, ordered)).nested(via)
}

/// Starts the call of `running` again, on the next component down.
pub(crate) fn pass_down<'a>(
    team: &'a Team,
    context: Context,
    call: &Call,
    running: &Decision,
) -> Result<Option<&'a Record>> {
    let key = running.effective.without(running);
    run(task_for(team, context, call), &team.engine, key, "", |_| add_step(team))
}

/// Starts the call of `running` again, on what `via` names.
pub(crate) fn hand_over<'a>(
    team: &'a Team,
    context: Context,
    call: &Call,
    running: &Decision,
    via: &str,
) -> Result<Option<&'a Record>> {
    let key = running.effective.handed_over(&team.selector, via);
    run(task_for(team, context, call), &team.engine, key, via, |_| add_step(team))
}

pub(super) fn add_step(team: &Team) -> Result<&Record> {
    team.engine.requests.add(Kind::Local)
}

/// What every rank knows alike of `call`. Its `operation` is given apart, since most callers have a constant.
#[inline(always)]
pub(crate) fn shape_of(
    team: &Team,
    call: &Call,
    operation: Operation,
    form: Form,
    ordered: bool,
) -> CallShape {
    use Operation as O;
    let ranks = team.shape.size as usize;
    let bytes = match operation {
        _ if team.shape.remote_size > 0 => 0,
        O::BCAST | O::ALLGATHER | O::ALLGATHERV | O::ALLTOALL => call.receive.bytes(),
        O::ALLREDUCE | O::REDUCE | O::SCAN | O::EXSCAN => call.send.bytes(),
        O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => call.send.bytes(),
        O::GATHER => call.send.bytes().saturating_mul(ranks),
        O::SCATTER => call.receive.bytes().saturating_mul(ranks),
        _ => 0,
    };
    let (item, commutative) = (call.reduction.item(), call.reduction.is_commutative());
    CallShape { bytes, item, operation, form, commutative, ordered }
}
