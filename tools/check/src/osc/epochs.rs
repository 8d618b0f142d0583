//! Every rank accesses every window, its own among them, in one kind of epoch.

use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_runtime::Op;
use mortise_runtime::window::{Assertions, Lock};
use mortise_simulator::memory::{self, Memory};

use super::model::Access;
use super::trial::{PLAIN, Trial};

pub(super) fn move_data(trial: &Trial<'_>) -> Result<()> {
    let (model, me) = (trial.model, trial.me);
    trial.with_local_memory(|| trial.store(&model.before(me)))?;
    let accesses: Vec<_> = model.targets().flat_map(|target| model.prepare(me, target)).collect();
    run_epoch(trial, &accesses)?;
    trial.with_local_memory(|| check_window(trial, me, &trial.load()))?;
    let next = model.targets().find(|&rank| rank > me).unwrap_or(model.targets().start);
    if let Some(image) = trial.load_shared(next)?.filter(|_| model.case.word("window") == "shared")
    {
        check_window(trial, next, &image);
    }
    trial.barrier()
}

fn check_window(trial: &Trial<'_>, rank: usize, image: &Memory<'_>) {
    if let Err(fault) = trial.model.check_window(rank, image) {
        panic!("rank {} finds the window of rank {rank} wrong: {fault}", trial.me);
    }
}

fn run_epoch(trial: &Trial<'_>, accesses: &[Access<'_>]) -> Result<()> {
    let (window, epoch) = (trial.window, trial.model.case.word("epoch"));
    let issue_all = |accesses: &[Access<'_>]| accesses.iter().try_for_each(|it| issue(trial, it));
    let retire_all = |accesses: &[Access<'_>]| accesses.iter().for_each(|it| retire(trial, it));
    match epoch {
        "fence" => {
            window.fence(PLAIN)?;
            issue_all(accesses)?;
            window.fence(Assertions { no_succeed: true, ..PLAIN })?;
            retire_all(accesses);
        }
        "post_start" => {
            window.post(window.group(), PLAIN)?;
            window.start(window.group(), PLAIN)?;
            issue_all(accesses)?;
            window.complete()?;
            retire_all(accesses);
            window.end_exposure(true)?;
        }
        "lock" => {
            for accesses in accesses.chunks(trial.model.accesses) {
                let is_contended = trial.model.case.contract == "contended_accumulate";
                let kind = if is_contended { Lock::Shared } else { Lock::Exclusive };
                window.lock(kind, accesses[0].target as i32, PLAIN)?;
                issue_all(accesses)?;
                window.unlock(accesses[0].target as i32)?;
                retire_all(accesses);
            }
        }
        "lock_all" => {
            window.lock_all(PLAIN)?;
            issue_all(accesses)?;
            window.unlock_all()?;
            retire_all(accesses);
        }
        "flush" => {
            window.lock_all(PLAIN)?;
            issue_all(accesses)?;
            match trial.me % 2 {
                0 => {
                    trial.model.targets().try_for_each(|it| window.flush(Some(it as i32), false))?
                }
                _ => window.flush(None, false)?,
            }
            retire_all(accesses);
            // The data is at its targets, though the epoch goes on.
            trial.barrier()?;
            window.sync();
            if trial.has_memory() {
                check_window(trial, trial.me, &trial.load());
            }
            window.unlock_all()?;
        }
        _ => {
            window.lock_all(PLAIN)?;
            for access in accesses {
                let (rank, start) = (access.target as i32, || issue(trial, access));
                match epoch {
                    "flush_local" => start().and_then(|()| window.flush(Some(rank), true))?,
                    _ => drop(trial.runtime.wait(window.with_request(rank, start)?)?.result()?),
                }
                retire(trial, access);
            }
            window.unlock_all()?;
        }
    }
    Ok(())
}

fn issue(trial: &Trial<'_>, access: &Access<'_>) -> Result<()> {
    let (model, op) = (trial.model, trial.model.op(access.number));
    let target = trial.target(access.target, model.block(trial.me, access.number));
    access.origin.protect(memory::Access::ReadOnly);
    // SAFETY: `run_epoch` borrows the accesses until their epoch ends (W2).
    let (origin, result) = unsafe { (access.origin.whole()?, access.result.whole()?) };
    match &*model.case.contract {
        "put" => trial.window.put(origin, target),
        "get" => trial.window.get(result, target),
        contract => {
            let result = (contract == "get_accumulate").then_some(result);
            let origin = (op != Builtin::NoOp).then_some(origin);
            trial.window.accumulate(origin, result, target, &Op::Builtin(op))
        }
    }
}

/// The access is complete here: its result has come, and its buffers are the program's again.
fn retire(trial: &Trial<'_>, Access { target, number, origin, result, expected }: &Access<'_>) {
    let outcome =
        result.compare(0, expected, &trial.model.numbers).and(result.require_blank_gaps());
    if let Err(fault) = outcome {
        panic!("rank {} has a wrong result of access {number} to rank {target}: {fault}", trial.me);
    }
    origin.protect(memory::Access::ReadWrite);
    origin.write(0, &[0xdd; 1024]);
    [origin, result].iter().for_each(|memory| memory.protect(memory::Access::None));
}
