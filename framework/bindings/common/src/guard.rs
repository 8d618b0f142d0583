//! The way into every call: it takes the lock, stops panics and raises errors.
//!
//! Invariants:
//! G1. The [`Process`] is reached only through this module.
//! G2. In the phases `Fresh` and `Ended`, a call holds the `early` lock; in `Shared`, the runtime's lock.
//!     In `Alone` it holds nothing: the program has promised to call from one thread at a time.
//! G3. The phase changes only at the end of a call that holds the lock of the phase that it leaves.
//!     So whoever has taken a lock looks at the phase again.
//! G4. The standard lets any thread make some calls at any time, so in `Alone` they are the exception to G2.
//!     They have [`Subject::ANY_THREAD`], and use only those parts of the process that lock themselves.
//! G5. `MPI_Abort` must work whoever holds the lock, so its body uses only [`if_unlocked_soon`].

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mortise_runtime::activity::{self, Function};
use mortise_runtime::{LockGuard, RuntimeLock};

use crate::constants::MPI_SUCCESS;
use crate::instance::require_no_failed_start;
use crate::raise::{Subject, raise};
use crate::{Abi, Class, Error, Process, Result};

/// The facts of one entry point.
pub struct Site {
    pub function: Function,
    pub abi: &'static Abi,
    /// Whether it may be called while MPI is not running.
    pub anytime: bool,
}

/// One call, as far as reporting its error needs.
#[derive(Clone, Copy)]
pub struct Call {
    pub site: &'static Site,
    pub subject: Subject,
}

/// Its numbers are those that [`phase`] decodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// MPI runs, and calls take no lock.
    Alone = 0,
    /// MPI runs, and every call takes the way through the lock.
    Shared = 1,
    /// MPI has not started yet.
    Fresh = 2,
    /// The world and all sessions have ended. Another may start.
    Ended = 3,
}

/// A bit beside the phase, which sends every call through [`cold`].
const DIVERTED: u8 = 0x80;

struct Gate {
    phase: AtomicU8,
    early: RuntimeLock,
    lock: OnceLock<Arc<RuntimeLock>>,
    process: Process,
}

// SAFETY: all but `process` is `Sync`, and one thread at a time reaches that (G1 to G3).
unsafe impl Sync for Gate {}

static GATE: Gate = Gate {
    phase: AtomicU8::new(Phase::Fresh as u8),
    early: RuntimeLock::new(),
    lock: OnceLock::new(),
    process: Process::new(),
};

#[inline(always)]
pub(crate) fn phase() -> Phase {
    match GATE.phase.load(Acquire) & !DIVERTED {
        0 => Phase::Alone,
        1 => Phase::Shared,
        2 => Phase::Fresh,
        _ => Phase::Ended,
    }
}

impl Phase {
    pub(crate) fn is_running(self) -> bool {
        matches!(self, Self::Alone | Self::Shared)
    }

    fn lock(self) -> &'static RuntimeLock {
        GATE.lock.get().filter(|_| self.is_running()).map_or(&GATE.early, |lock| lock)
    }
}

/// Runs `start` under the runtime's lock, and if it succeeds lets other calls in (G3).
pub(crate) fn open(
    threads: bool,
    start: impl FnOnce(Arc<RuntimeLock>) -> Result<()>,
) -> Result<()> {
    let lock = GATE.lock.get_or_init(Arc::default);
    if threads {
        lock.share();
    }
    // It stays shared if it was so in an earlier session.
    let threads = lock.is_shared();
    let _inside = lock.enter();
    start(lock.clone())?;
    // Only the cold path times calls. Its lock costs nothing without threads.
    GATE.phase.store(
        if threads || activity::is_timed() { Phase::Shared } else { Phase::Alone } as u8,
        Release,
    );
    Ok(())
}

/// Whether several threads may call at once.
pub(crate) fn takes_threads() -> bool {
    GATE.lock.get().is_some_and(|lock| lock.is_shared())
}

/// The last act of the last call that ends the world or a session (G3).
pub(crate) fn close() {
    GATE.phase.store(Phase::Ended as u8, Release);
}

/// Hot calls deliver no events, so there must be none while a tool listens.
pub(crate) fn divert_hot_calls(diverted: bool) {
    match diverted {
        true => GATE.phase.fetch_or(DIVERTED, Release),
        false => GATE.phase.fetch_and(!DIVERTED, Release),
    };
}

/// The right to use the process.
struct Entered {
    _lock: LockGuard<'static>,
}

#[inline(never)]
fn enter() -> Entered {
    GATE.early.share();
    loop {
        let before = phase();
        let lock = before.lock().enter();
        if phase() == before {
            if before == Phase::Fresh {
                GATE.process.prepare();
            }
            return Entered { _lock: lock };
        }
    }
}

/// Calls the program's code from a body. It may call MPI again.
pub(crate) fn unlocked<R>(callback: impl FnOnce() -> R) -> R {
    phase().lock().unlocked(callback)
}

/// Uses the process from a callback that the runtime has called outside its lock.
pub(crate) fn locked<R>(work: impl FnOnce(&Process) -> R) -> R {
    let _entered = enter();
    work(&GATE.process)
}

/// Uses the process unless its lock stays taken: by a thread that is stuck, or by the call that a
/// signal handler has interrupted.
pub(crate) fn if_unlocked_soon(work: impl FnOnce(&Process)) {
    GATE.early.share();
    let before = phase();
    if let Some(_lock) = before.lock().try_enter_for(Duration::from_millis(200))
        && phase() == before
    {
        work(&GATE.process);
    }
}

/// Runs a body that takes the lock itself, if it uses the process (G5).
pub fn lockless(call: Call, body: &dyn Fn(&Process) -> Result<()>) -> i32 {
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&GATE.process)));
    match outcome.unwrap_or_else(|panic| Err(panicked(panic))) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => locked(|mpi| raise(mpi, call.site, call.subject, error)),
    }
}

/// Runs a body that is worth a copy of the guard. Without threads that is one test of the phase;
/// with them, `otherwise` makes the same call through [`cold`].
#[inline(always)]
pub fn hot(
    call: Call,
    otherwise: impl FnOnce() -> i32,
    body: impl FnOnce(&Process) -> Result<()>,
) -> i32 {
    if GATE.phase.load(Acquire) != Phase::Alone as u8 {
        return otherwise();
    }
    let _inside = activity::enter_untimed(&call.site.function);
    run(call, body)
}

/// Runs any other body.
#[inline(never)]
pub fn cold(call: Call, body: &dyn Fn(&Process) -> Result<()>) -> i32 {
    match (phase() != Phase::Alone).then(|| admit(call.site, call.subject)) {
        Some(Err(code)) => code,
        // The thread that makes the program's other calls may be inside one (G4).
        None if call.subject == Subject::ANY_THREAD => run(call, body),
        _entered => {
            let inside = activity::enter(&call.site.function);
            let code = run(call, body);
            drop(inside);
            GATE.process.tools.listeners.deliver(&GATE.process);
            code
        }
    }
}

/// The caller holds what the phase requires (G2).
#[inline(always)]
fn run(call: Call, body: impl FnOnce(&Process) -> Result<()>) -> i32 {
    let error = match catch_unwind(AssertUnwindSafe(
        #[inline(always)]
        || body(&GATE.process),
    )) {
        Ok(Ok(())) => return MPI_SUCCESS,
        Ok(Err(error)) => error,
        Err(panic) => panicked(panic),
    };
    raise(&GATE.process, call.site, call.subject, error)
}

/// Stands for a body that has not been written.
#[inline(never)]
pub fn unsupported(call: Call) -> i32 {
    let (what, help) = match call.site.function.name.starts_with("MPIX_") {
        true => ("Mortise lacks this extension of MPICH", "turn off the feature that calls it"),
        false => (
            "this version of Mortise lacks the function",
            "`mortise info --unsupported` lists all that it lacks",
        ),
    };
    let error = Class::UNSUPPORTED_OPERATION.error(what).help(help);
    locked(|mpi| raise(mpi, call.site, call.subject, error))
}

#[inline(never)]
fn admit(site: &Site, subject: Subject) -> Result<Entered, i32> {
    let entered = enter();
    GATE.process.abi.get_or_init(|| site.abi);
    let error = match phase() {
        Phase::Fresh if !site.anytime => {
            require_no_failed_start(&GATE.process).err().unwrap_or_else(|| {
                Error::other("MPI has not been initialised")
                    .help("call MPI_Init or MPI_Session_init first")
            })
        }
        Phase::Ended if !site.anytime => Error::other("MPI has been finalised"),
        _ => return Ok(entered),
    };
    Err(raise(&GATE.process, site, subject, error))
}

#[cold]
#[inline(never)]
fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    Class::INTERN.error("Mortise met a fault of its own").because(cause)
}
