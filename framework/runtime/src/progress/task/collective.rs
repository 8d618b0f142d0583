//! Gives a described call to the algorithm that was chosen for it.

use mortise_abi::coll::Call;
use mortise_abi::{Context, RequestId};
use mortise_plugin::Result;

use super::Task;
use crate::progress::selection::SelectionKey;
use crate::progress::team::Team;

/// A fresh task for a call that something else keeps alive.
pub(crate) fn task_for(team: &Team, context: Context, call: &Call) -> Task {
    let task = Task::begin(team, context);
    // SAFETY: the task has no routine yet.
    unsafe { *task.call_mut() = call.clone() };
    task
}

/// Chooses the algorithm, and [launches](Task::launch) the task with it.
#[inline(always)]
pub(crate) fn run(
    task: Task,
    team: &Team,
    key: SelectionKey,
    via: &str,
    linger: u32,
    request: impl FnOnce() -> Result<RequestId>,
) -> Result<RequestId> {
    let routine = team.decide(key, via).and_then(
        #[inline(always)]
        |decision| {
            let module = team.module(decision.component)?;
            // SAFETY: the task has no routine yet.
            let call = unsafe { task.call_mut() };
            (call.rank, call.size, call.remote_size) =
                (team.rank, team.shape.size, team.shape.remote_size);
            call.tuning = decision.tuning;
            let algorithm = decision.algorithm;
            task.running.set(Some(decision));
            // SAFETY: the algorithm is for this operation, and the task keeps all the rest (T2).
            unsafe { module.start(algorithm, task.call(), task.handle()) }
        },
    );
    task.launch(&team.engine, routine, linger, request)
}
