//! `osc`: accesses under every kind of epoch in a real job, against a model of the windows.
//!
//! Invariants:
//! W1. The window has `model.words()` words, and is closed before its memory is dropped.
//! W2. Each method ends the epochs that it opens, so no access outlasts the call that issued it.
//!
//! An error may break either, but it ends the process with no more progress.

mod model;

use std::cell::Cell;

use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_runtime::coll::Collective;
use mortise_runtime::window::{self, Assertions, Extent, Lock, Target, Window};
use mortise_runtime::{Info, Op, Runtime};
use mortise_simulator::ELEMENT;
use mortise_simulator::memory::{Memory, Shape};

use self::model::{Access, Model};
use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| {
        Contract::list(
            "put get accumulate get_accumulate fetch_and_op compare_and_swap exclusive_lock",
        )
    },
    dials,
    draws: 4,
    launch: Launch::job,
    run,
};

fn dials(contract: &str) -> Vec<Dial> {
    let moves = ["put", "get", "accumulate", "get_accumulate"].contains(&contract);
    let dials = [
        (true, Dial("window", "allocated created dynamic shared")),
        (moves, Dial("epoch", "fence post_start lock lock_all flush_local request")),
        // Each datatype fits a multiple of six.
        (moves, Dial("count", "6 0 60 1200 18000")),
        // Many accesses in one epoch meet back-pressure.
        (moves, Dial("accesses", "1 3 400")),
        (moves, Dial("target_type", Shape::NAMES)),
        (moves && contract != "get", Dial("origin_type", Shape::NAMES)),
        (contract.starts_with("get"), Dial("result_type", Shape::NAMES)),
        (contract.ends_with("accumulate"), Dial("op", "sum replace xor")),
    ];
    Launch::DIALS.into_iter().chain(Dial::applying(dials)).collect()
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let (runtime, shapes) = (harness.runtime()?, Shape::all(Predefined::Uint32)?);
    let model = Model::new(case, runtime.world().size() as usize, &shapes);
    with_window(harness, model, |trial| match case.word("epoch") {
        "" => contend(trial),
        epoch => move_data(trial, epoch),
    })
}

/// Every rank accesses every window, its own among them.
fn move_data(trial: &Trial<'_>, epoch: &str) -> Result<()> {
    let (model, me) = (&trial.model, trial.me);
    let mut expected = model.before(me);
    trial.with_local_memory(|words| words.copy_from_slice(&expected))?;
    let accesses: Vec<_> = (0..model.ranks).flat_map(|target| model.prepare(me, target)).collect();
    trial.run_epoch(epoch, &accesses)?;
    accesses.iter().for_each(|access| model.check(me, access));
    for origin in 0..model.ranks {
        (0..model.accesses).for_each(|number| drop(model.apply(&mut expected, origin, me, number)));
    }
    trial.with_local_memory(|words| {
        for (at, (found, expected)) in words.iter().zip(&expected).enumerate() {
            assert!(
                found == expected,
                "word {at} of rank {me}'s window is {found:#x}, not {expected:#x}"
            );
        }
    })
}

/// All ranks draw tickets from one counter at once, and no two may get the same.
fn contend(trial: &Trial<'_>) -> Result<()> {
    const TICKETS: usize = 30;
    trial.with_local_memory(|words| words.fill(0))?;
    let mut drawn = [0; TICKETS];
    for ticket in &mut drawn {
        *ticket = trial.draw_ticket()?.into();
    }
    let mut all: Vec<u64> = trial.runtime.world().allgather_words(drawn)?.concat();
    all.sort_unstable();
    for (expected, found) in (0..).zip(all) {
        assert!(found == expected, "a counter gave out {found} in place of {expected}");
    }
    trial.with_local_memory(|_| ())
}

const PLAIN: Assertions = Assertions { no_check: false, no_succeed: false };

/// Lets `body` use a window of the case's kind, unless another component serves it.
fn with_window(
    harness: &Harness<'_>,
    model: Model<'_>,
    body: impl FnOnce(&Trial<'_>) -> Result<()>,
) -> Result<Verdict> {
    let (runtime, case) = (harness.runtime()?, model.case);
    let own = vec![Cell::new(0u32); model.words()];
    let (address, len) = (own.as_ptr().cast_mut().cast::<u8>(), size_of_val(&own[..]));
    let extent = Extent { size: len, unit: 1 };
    let memory = match case.word("window") {
        "created" => window::Memory::Created(address, extent),
        "dynamic" => window::Memory::Dynamic,
        // MPI has no such window across nodes.
        "shared" if case.number("nodes") == 1 => window::Memory::Shared(extent),
        _ => window::Memory::Allocated(extent),
    };
    // SAFETY: `own` is made of cells, and outlives the window (W1).
    let window = unsafe { Window::new(runtime.world(), memory, &Info::default()) }?;
    if !harness.is_served_by(window.component()) {
        return window.close().map(|()| harness.not_selected(runtime));
    }
    let is_dynamic = matches!(memory, window::Memory::Dynamic);
    if is_dynamic {
        // SAFETY: as above.
        unsafe { window.attach(address, len) }?;
    }
    let start = if is_dynamic { address.addr() as u64 } else { 0 };
    let trial = Trial {
        starts: runtime.world().allgather_words([start])?.concat(),
        base: if is_dynamic { address } else { window.own().0 }.cast(),
        me: runtime.me().index(),
        runtime,
        window: &window,
        model,
    };
    body(&trial)?;
    if is_dynamic {
        window.detach(address)?;
    }
    window.close().map(|()| Verdict::Passed)
}

/// One rank's part in a case.
struct Trial<'a> {
    runtime: &'a Runtime,
    window: &'a Window,
    model: Model<'a>,
    me: usize,
    base: *mut u32,
    /// The displacement of each rank's first byte.
    starts: Vec<u64>,
}

impl<'a> Trial<'a> {
    /// Lets `visit` load and store this rank's window, while no rank accesses any.
    fn with_local_memory(&self, visit: impl FnOnce(&mut [u32])) -> Result<()> {
        self.runtime.world().collective(&Collective::barrier())?;
        self.window.lock(Lock::Exclusive, self.me as i32, PLAIN)?;
        // SAFETY: the window is that long, and no access is under way (W2).
        visit(unsafe { std::slice::from_raw_parts_mut(self.base, self.model.words()) });
        self.window.unlock(self.me as i32)?;
        self.runtime.world().collective(&Collective::barrier())
    }

    fn target(&self, rank: usize, word: usize, count: usize) -> Target<'a> {
        let displacement = (self.starts[rank] as usize + word * ELEMENT) as isize;
        Target { rank: rank as i32, displacement, count, ty: &self.model.shape("target_type").ty }
    }

    fn run_epoch(&self, epoch: &str, accesses: &[Access<'a>]) -> Result<()> {
        let (window, issue) = (self.window, |access| self.issue(access));
        match epoch {
            "fence" => {
                window.fence(PLAIN)?;
                accesses.iter().try_for_each(issue)?;
                window.fence(Assertions { no_succeed: true, ..PLAIN })
            }
            "post_start" => {
                window.post(window.group(), PLAIN)?;
                window.start(window.group(), PLAIN)?;
                accesses.iter().try_for_each(issue)?;
                window.complete()?;
                window.end_exposure(true).map(drop)
            }
            "lock" => accesses.chunks(self.model.accesses).try_for_each(|accesses| {
                window.lock(Lock::Exclusive, accesses[0].target as i32, PLAIN)?;
                accesses.iter().try_for_each(issue)?;
                window.unlock(accesses[0].target as i32)
            }),
            _ => {
                window.lock_all(PLAIN)?;
                for access in accesses {
                    let rank = access.target as i32;
                    match epoch {
                        "flush_local" => {
                            issue(access).and_then(|()| window.flush(Some(rank), true))?
                        }
                        "request" => {
                            self.runtime
                                .wait(window.with_request(rank, || issue(access))?)?
                                .result()?;
                        }
                        _ => {
                            issue(access)?;
                            continue;
                        }
                    }
                    // The result is here, and the origin is free.
                    self.model.check(self.me, access);
                    access.origin.write(0, &vec![0; self.model.count]);
                }
                window.unlock_all()
            }
        }
    }

    fn issue(&self, access: &Access<'a>) -> Result<()> {
        let (model, op) = (&self.model, self.model.op(access.number));
        let target = self.target(access.target, model.place(self.me, access.number), model.items());
        // SAFETY: `run_epoch` borrows the accesses until their epoch ends (W2).
        let (origin, result) = unsafe { (access.origin.whole()?, access.result.whole()?) };
        match &*model.case.contract {
            "put" => self.window.put(origin, target),
            "get" => self.window.get(result, target),
            contract => {
                let result = (contract == "get_accumulate").then_some(result);
                let origin = (op != Builtin::NoOp).then_some(origin);
                self.window.accumulate(origin, result, target, &Op::Builtin(op))
            }
        }
    }

    fn draw_ticket(&self) -> Result<u32> {
        let (window, contract) = (self.window, &*self.model.case.contract);
        let target = self.target(self.model.ranks - 1, 0, 1);
        let [new, guess, old] = [(); 3].map(|()| Memory::one(1, &self.model.shapes[0]));
        // SAFETY: they outlive the epoch (W2).
        let data = unsafe { [new.whole()?, guess.whole()?, old.whole()?] };
        let flushed = || {
            window
                .flush(Some(target.rank), false)
                .map(|()| old.read(0, 1).next().unwrap_or_default())
        };
        let lock = if contract == "exclusive_lock" { Lock::Exclusive } else { Lock::Shared };
        window.lock(lock, target.rank, PLAIN)?;
        let mut ticket = 0;
        match contract {
            "fetch_and_op" => {
                new.write(0, &[1]);
                window.accumulate(
                    Some(data[0]),
                    Some(data[2]),
                    target,
                    &Op::Builtin(Builtin::Sum),
                )?;
                ticket = flushed()?;
            }
            "compare_and_swap" => loop {
                guess.write(0, &[ticket]);
                new.write(0, &[ticket.wrapping_add(1)]);
                window.compare_and_swap(data, target)?;
                let found = flushed()?;
                if found == ticket {
                    break;
                }
                ticket = found;
            },
            _ => {
                window.get(data[2], target)?;
                ticket = flushed()?;
                // So that the ranks overlap even if they share one core.
                std::thread::yield_now();
                new.write(0, &[ticket.wrapping_add(1)]);
                window.put(data[0], target)?;
            }
        }
        window.unlock(target.rank).map(|()| ticket)
    }
}
