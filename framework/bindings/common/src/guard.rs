//! The way into every call: it takes the lock, paces progress, stops panics and raises errors.
//!
//! G1. The [`Process`] is reached only through this module, under the lock.
//! G2. The lock favours a thread only while MPI runs. So a thread that enters by its bias need not
//!     look at the phase.
//! G3. The standard lets any thread make some calls at any time, while a single-threaded program may
//!     hold the lock through a long wait. Those calls have [`Subject::ANY_THREAD`], take no lock in
//!     such a program, and use only the parts of the process that lock themselves.
//! G4. `MPI_Abort` must work whoever holds the lock, so its body uses only `if_unlocked_soon`.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam::atomic::AtomicCell;
use mortise_runtime::activity::{Activity, Function};
use mortise_runtime::{Linkage, LockGuard, RuntimeLock, WatchedCall};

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
    /// Whether it takes its turn at making progress. The other calls are allowed in a user's
    /// reduction function, which progress might enter again.
    pub communicates: bool,
}

/// One call, as far as reporting its error needs.
#[derive(Clone, Copy)]
pub struct Call {
    pub site: &'static Site,
    pub subject: Subject,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// MPI has not started yet.
    Fresh,
    /// One call is starting it, and the others stay out even while that one sleeps.
    Starting,
    Running,
    /// The world and all sessions have ended. Another may start.
    Ended,
}

struct Gate {
    phase: AtomicCell<Phase>,
    lock: OnceLock<Arc<RuntimeLock>>,
    /// The same lock while MPI runs and nothing profiles the calls or listens to events; else null.
    unwatched: AtomicPtr<RuntimeLock>,
    has_listeners: AtomicBool,
    process: Process,
}

// SAFETY: all but `process` is `Sync`, and one thread at a time reaches that (G1, G3).
unsafe impl Sync for Gate {}

static GATE: Gate = Gate {
    phase: AtomicCell::new(Phase::Fresh),
    lock: OnceLock::new(),
    unwatched: AtomicPtr::new(ptr::null_mut()),
    has_listeners: AtomicBool::new(false),
    process: Process::new(),
};

pub(crate) static ACTIVITY: Activity = Activity::new();

#[inline(always)]
pub(crate) fn phase() -> Phase {
    GATE.phase.load()
}

impl Phase {
    pub(crate) fn is_running(self) -> bool {
        self == Self::Running
    }
}

#[inline(always)]
fn lock() -> &'static Arc<RuntimeLock> {
    GATE.lock.get_or_init(Arc::default)
}

fn set_phase(phase: Phase) {
    GATE.phase.store(phase);
    let is_watched = GATE.has_listeners.load(Relaxed) || ACTIVITY.is_watched();
    let lock = lock();
    lock.allow_bias(phase.is_running());
    let unwatched = if phase.is_running() && !is_watched { Arc::as_ptr(lock) } else { ptr::null() };
    GATE.unwatched.store(unwatched.cast_mut(), Release);
}

/// Runs `start`, and if it succeeds lets other calls in.
pub(crate) fn open(
    threads: bool,
    start: impl FnOnce(Arc<RuntimeLock>) -> Result<()>,
) -> Result<()> {
    // It stays shared if it was so in an earlier session.
    if threads {
        lock().share();
    }
    let before = GATE.phase.swap(Phase::Starting);
    let outcome = caught(|| start(lock().clone()));
    set_phase(if outcome.is_ok() { Phase::Running } else { before });
    outcome
}

/// Whether several threads may call at once.
pub(crate) fn takes_threads() -> bool {
    lock().is_shared()
}

/// The last act of the last call that ends the world or a session.
pub(crate) fn close() {
    set_phase(Phase::Ended);
}

/// Whether a tool listens to events, which are then delivered after every call.
pub(crate) fn set_has_listeners(has_listeners: bool) {
    GATE.has_listeners.store(has_listeners, Relaxed);
    set_phase(phase());
}

#[inline(always)]
fn enter() -> LockGuard<'static> {
    lock().enter_favoured().unwrap_or_else(enter_unfavoured)
}

#[inline(never)]
fn enter_unfavoured() -> LockGuard<'static> {
    let inside = lock().enter();
    while phase() == Phase::Starting {
        lock().unlocked(|| std::thread::sleep(Duration::from_millis(1)));
    }
    if phase() == Phase::Fresh {
        GATE.process.prepare();
    }
    inside
}

/// Calls the program's code from a body. It may call MPI again.
pub(crate) fn unlocked<R>(callback: impl FnOnce() -> R) -> R {
    lock().unlocked(callback)
}

/// Uses the process from a callback that the runtime has called outside its lock.
pub(crate) fn locked<R>(work: impl FnOnce(&Process) -> R) -> R {
    let _inside = enter();
    work(&GATE.process)
}

/// Uses the process unless its lock stays taken: by a thread that is stuck, or by the call that a
/// signal handler has interrupted.
pub(crate) fn if_unlocked_soon(work: impl FnOnce(&Process)) {
    if let Some(_inside) = lock().try_enter_for(Duration::from_millis(200))
        && phase() != Phase::Starting
    {
        work(&GATE.process);
    }
}

/// Runs a body that takes the lock itself, if it needs it (G3, G4).
pub fn lockless(call: Call, body: &dyn Fn(&Process) -> Result<()>) -> i32 {
    match caught(|| body(&GATE.process)) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => locked(|mpi| raise(mpi, call.site, call.subject, error)),
    }
}

/// Runs a body that is worth inlining. Its subject is not [`Subject::ANY_THREAD`].
#[inline(always)]
pub fn hot(call: Call, body: impl FnOnce(&Process) -> Result<()>) -> i32 {
    let mut watch = None;
    let _inside = match enter_unwatched().or_else(
        #[inline(always)]
        || {
            std::hint::cold_path();
            enter_repeated(call.site, &mut watch)
        },
    ) {
        Some(inside) => inside,
        None => match enter_watched(call, &mut watch) {
            Ok(inside) => inside,
            Err(code) => return code,
        },
    };
    let code = run(call, body);
    if watch.is_some() {
        std::hint::cold_path();
        end_watch(&mut watch);
    }
    // It holds nothing now, and its destructor would only look again.
    std::mem::forget(watch);
    code
}

#[inline(always)]
fn enter_unwatched() -> Option<LockGuard<'static>> {
    // SAFETY: the gate keeps the lock for ever.
    unsafe { GATE.unwatched.load(Acquire).as_ref() }.and_then(RuntimeLock::enter_favoured)
}

/// Runs any other body.
#[inline(never)]
pub fn cold(call: Call, body: &dyn Fn(&Process) -> Result<()>) -> i32 {
    if call.subject == Subject::ANY_THREAD && phase().is_running() && !takes_threads() {
        return lockless(call, body);
    }
    hot(call, body)
}

enum Watch {
    /// A call that tools may hear of.
    Heard {
        _call: Option<WatchedCall<'static>>,
    },
    Repeated(RepeatedCall),
}

/// One that a profiler only counts.
struct RepeatedCall;

impl Drop for RepeatedCall {
    #[inline(always)]
    fn drop(&mut self) {
        if !ACTIVITY.repeats.leave() {
            GATE.process.runtime().end_repeated_call();
        }
    }
}

#[inline(never)]
fn enter_repeated(site: &Site, watch: &mut Option<Watch>) -> Option<LockGuard<'static>> {
    let inside = GATE.lock.get()?.enter_favoured()?;
    // SAFETY: `watch` is the local that `enter_watched` names too.
    unsafe { ACTIVITY.repeats.enter(&site.function, ptr::from_mut(watch).addr()) }.then_some(())?;
    std::mem::forget(watch.replace(Watch::Repeated(RepeatedCall)));
    Some(inside)
}

/// The way in for a call that tools may hear of, and for a thread that the lock does not favour. The error is the call's code.
#[cold]
#[inline(never)]
fn enter_watched(call: Call, watch: &mut Option<Watch>) -> Result<LockGuard<'static>, i32> {
    if lock().is_held_here() || phase() == Phase::Fresh && !call.site.anytime {
        refuse_a_component(call.site);
    }
    let (inside, mpi) = (enter(), &GATE.process);
    if !phase().is_running()
        && let Err(error) = admit(call.site)
    {
        return Err(raise(mpi, call.site, call.subject, error));
    }
    // Listeners are served after every call.
    let entry =
        (!GATE.has_listeners.load(Relaxed)).then(|| ptr::from_mut(watch).expose_provenance());
    let watched = (ACTIVITY.is_watched() && phase().is_running()).then(
        #[inline(always)]
        // SAFETY: `watch` is a local of `hot`, which is part of the entry point or called by it.
        || unsafe { mpi.runtime().watch_call(&call.site.function, Linkage::Shared, entry) },
    );
    watch.get_or_insert(Watch::Heard { _call: watched });
    Ok(inside)
}

#[inline(never)]
fn end_watch(watch: &mut Option<Watch>) {
    match watch.take_if(|watch| matches!(watch, Watch::Repeated(_))) {
        Some(Watch::Repeated(call)) => drop(call),
        other => {
            std::mem::forget(other);
            end_heard(watch);
        }
    }
}

#[cold]
#[inline(never)]
fn end_heard(watch: &mut Option<Watch>) {
    *watch = None;
    GATE.process.tools.listeners.deliver(&GATE.process);
}

/// The caller holds the lock.
#[inline(always)]
fn run(call: Call, body: impl FnOnce(&Process) -> Result<()>) -> i32 {
    ACTIVITY.begin(&call.site.function);
    let outcome = caught(
        #[inline(always)]
        || {
            let outcome = body(&GATE.process);
            // Last, so that no argument has to be kept across it.
            if call.site.communicates && ACTIVITY.is_due() {
                GATE.process.runtime().pace();
            }
            outcome
        },
    );
    let code = outcome.map_or_else(
        |error| raise(&GATE.process, call.site, call.subject, error),
        |()| MPI_SUCCESS,
    );
    ACTIVITY.end(&call.site.function);
    code
}

#[inline(always)]
fn caught(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panicked(panic)))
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

/// Ends the job if a component makes this call. No error handler can run in the middle of another call.
#[cold]
fn refuse_a_component(site: &Site) {
    let Some(plugin) = mortise_runtime::calling_plugin() else { return };
    let error = Error::other(format!("{} was called from inside a component", site.function.name))
        .because(format!("{} calls it, but a component runs inside an MPI call", plugin.display()))
        .help("a component cannot call MPI: ask its host, or run a nested collective");
    mortise_runtime::abort_with(1, &error);
}

/// Checks a call that is made while MPI is not running.
#[cold]
fn admit(site: &Site) -> Result<()> {
    GATE.process.abi.get_or_init(|| site.abi);
    match phase() {
        _ if site.anytime => Ok(()),
        Phase::Ended => Err(Error::other("MPI has been finalised")),
        _ => {
            require_no_failed_start(&GATE.process)?;
            Err(Error::other("MPI has not been initialised")
                .help("call MPI_Init or MPI_Session_init first"))
        }
    }
}

#[cold]
#[inline(never)]
fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    Class::INTERN.error("Mortise met a fault of its own").because(cause)
}
