//! What all of a process's handles share, and the rules that let threads share it.
//!
//! Invariants:
//!
//! L1. The runtime's objects count references without atomics, so they are used, cloned and dropped
//!     only under the lock. Handles keep them in a [`Guarded`].
//! L2. The lock is not reentrant. The program's code runs inside it only if it is `'static`, and so
//!     holds no handle.
//! L3. Every handle borrows the library for a lifetime that ends before finalisation.
//! L4. Only its own `drop` takes the object out of a [`Guarded`].

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use mortise_datatype::Predefined;
use mortise_runtime::activity::{Activity, Function};
use mortise_runtime::coll::Collective;
use mortise_runtime::{self as rt, Info, Runtime, RuntimeLock, State, Type};

use crate::{Datatype, Result};

/// The status of a job that a panic has ended, as of any Rust program.
const PANICKED: i32 = 101;

pub static ACTIVITY: Activity = Activity::new();

pub struct Library {
    lock: Arc<RuntimeLock>,
    runtime: Runtime,
    predefined: &'static [Type],
    derived: RefCell<HashMap<TypeId, &'static Type>>,
    lingering: RefCell<Vec<Lingering>>,
}

/// Something that the program has dropped, and that must live until some requests have ended.
struct Lingering {
    requests: Vec<rt::Request>,
    _kept: Box<dyn Any>,
}

impl Library {
    /// It is never dropped: other ranks may address its memory until the process ends.
    pub fn new(runtime: Runtime, lock: Arc<RuntimeLock>) -> &'static Self {
        let predefined = Vec::leak(Predefined::ALL.map(Type::predefined).into());
        let (derived, lingering) = Default::default();
        Box::leak(Box::new(Self { lock, runtime, predefined, derived, lingering }))
    }

    /// Runs `work` under the lock.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&Runtime) -> R) -> R {
        let _inside = self.lock.enter();
        work(&self.runtime)
    }

    /// Likewise, as the call that `mortise status`, reports of stuck jobs and profiles will name.
    #[inline(always)]
    pub fn call<R>(&self, function: &'static Function, work: impl FnOnce(&Runtime) -> R) -> R {
        self.with(|runtime| {
            let watched = match ACTIVITY.is_watched() {
                // SAFETY: it names no entry point.
                true => Some(unsafe { runtime.watch_call(function, rt::Linkage::Static, None) }),
                false => None,
            };
            ACTIVITY.begin(function);
            if ACTIVITY.is_due() {
                runtime.pace();
            }
            let outcome = work(runtime);
            ACTIVITY.end(function);
            drop(watched);
            outcome
        })
    }

    pub fn is_shared(&self) -> bool {
        self.lock.is_shared()
    }

    /// The committed type of `T`. Call it under the lock.
    #[inline(always)]
    pub fn type_of<T: Datatype>(&self) -> &'static Type {
        match T::PREDEFINED {
            Some(element) => &self.predefined[element as usize],
            None => self
                .derived
                .borrow_mut()
                .entry(TypeId::of::<T>())
                .or_insert_with(|| Box::leak(Box::new(Type::new(T::layout().0).committed()))),
        }
    }

    /// Keeps `kept` until `requests` have ended, and lets go of what has waited long enough. Call
    /// it under the lock.
    pub fn linger(&self, requests: Vec<rt::Request>, kept: Box<dyn Any>) {
        let goes_on = |request: &rt::Request| {
            let is_active = matches!(self.runtime.state(*request), Ok(State::Active));
            if !is_active {
                let _nobody_asks = self.runtime.finish(*request);
            }
            is_active
        };
        let mut lingering = self.lingering.borrow_mut();
        lingering.push(Lingering { requests, _kept: kept });
        lingering.retain_mut(|each| {
            each.requests.retain(goes_on);
            !each.requests.is_empty()
        });
    }

    /// Keeps `kept` until every rank of `comm` has come as far, without waiting for that.
    pub fn linger_for_all(&self, comm: &rt::Comm, kept: Box<dyn Any>) {
        match comm.icollective(&Collective::barrier()) {
            Ok(barrier) => self.linger(vec![barrier], kept),
            Err(_) => std::mem::forget(kept),
        }
    }

    pub fn finalize(&self) -> Result<()> {
        self.call(function!(Finalize), |runtime| {
            let lingering = self.lingering.take();
            for request in lingering.iter().flat_map(|each| &each.requests) {
                let _nobody_asks = runtime.wait(*request);
            }
            drop(lingering);
            runtime.finalize()
        })
    }

    /// Runs the program's `work`. If that panics while `memory_is_lent`, it ends the job: unwinding
    /// would free memory that is in use, and waiting for the other ranks might never end.
    #[inline]
    pub fn shielded<R>(&self, memory_is_lent: impl Fn() -> bool, work: impl FnOnce() -> R) -> R {
        struct Shield<'a, F: Fn() -> bool>(&'a Library, F);
        impl<F: Fn() -> bool> Drop for Shield<'_, F> {
            fn drop(&mut self) {
                if self.1() {
                    let text = "a panic came while MPI was using the program's memory";
                    self.0.with(|runtime| runtime.abort(PANICKED, text))
                }
            }
        }
        let shield = Shield(self, memory_is_lent);
        let outcome = work();
        std::mem::forget(shield);
        outcome
    }

    /// For a call whose failure would leave borrowed memory in use. Call it under the lock.
    #[inline]
    pub fn or_abort(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.runtime.abort(1, &error.context("cannot complete accesses").to_string())
        }
    }
}

/// One of the runtime's objects, which is reached and dropped only under the lock (L1).
pub struct Guarded<'m, T> {
    pub library: &'m Library,
    object: ManuallyDrop<T>,
}

impl<'m, T> Guarded<'m, T> {
    pub fn new(library: &'m Library, object: T) -> Self {
        Self { library, object: ManuallyDrop::new(object) }
    }

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> R {
        self.library.with(|_| work(&self.object))
    }

    /// See [`Library::call`].
    #[inline(always)]
    pub fn call<R>(&self, function: &'static Function, work: impl FnOnce(&T) -> R) -> R {
        self.library.call(function, |_| work(&self.object))
    }

    /// The object, for a caller that is under the lock already.
    pub fn inside(&self) -> &T {
        &self.object
    }
}

impl<T> Drop for Guarded<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this is its last use (L4).
        self.library.with(|_| unsafe { ManuallyDrop::drop(&mut self.object) });
    }
}

pub fn info_of(pairs: &[(&str, &str)]) -> Info {
    let mut info = Info::default();
    pairs.iter().for_each(|(key, value)| info.set(key, value));
    info
}

/// A rank as the runtime takes it. One that is too large must not turn into a wildcard.
#[inline(always)]
pub fn rank_number(rank: usize) -> i32 {
    i32::try_from(rank).unwrap_or(i32::MAX)
}
