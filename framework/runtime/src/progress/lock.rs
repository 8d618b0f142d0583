//! The one lock, and waking the threads that sleep behind it.
//!
//! Invariant: only a thread that is under the lock unlocks it: through its guard, or for the length
//! of a call to [`RuntimeLock::unlocked`].

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam::queue::SegQueue;
use crossbeam::sync::{Parker, Unparker};
use crossbeam::utils::CachePadded;
use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair, RawMutexTimed};
use rustix::event::{EventfdFlags, eventfd};

/// The lock around a runtime and all its objects. It does nothing until it is shared.
///
/// Of the threads that have waited long, one sleeps on the transports and the others are parked.
/// Whoever may have changed anything wakes them all.
pub struct RuntimeLock {
    shared: AtomicBool,
    mutex: CachePadded<RawMutex>,
    parked: SegQueue<Unparker>,
    /// Written only under the lock.
    poller_sleeps: AtomicBool,
    alarm: OnceLock<Option<OwnedFd>>,
}

/// Holds the [`RuntimeLock`] until it is dropped.
#[must_use]
pub struct LockGuard<'a>(Option<&'a RuntimeLock>);

impl Default for RuntimeLock {
    fn default() -> Self {
        Self::new()
    }
}

impl RuntimeLock {
    /// A lock for one thread at a time, which costs nothing to enter.
    pub const fn new() -> Self {
        Self {
            shared: AtomicBool::new(false),
            mutex: CachePadded::new(RawMutex::INIT),
            parked: SegQueue::new(),
            poller_sleeps: AtomicBool::new(false),
            alarm: OnceLock::new(),
        }
    }

    /// Turns locking on for good. No thread may be inside; enter after this.
    pub fn share(&self) {
        self.shared.store(true, Relaxed);
    }

    /// Whether locking is on.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    /// Takes the lock. It is not reentrant: call users' functions through [`RuntimeLock::unlocked`].
    #[inline]
    pub fn enter(&self) -> LockGuard<'_> {
        if !self.is_shared() {
            return LockGuard(None);
        }
        self.lock();
        LockGuard(Some(self))
    }

    /// Like [`RuntimeLock::enter`], but gives up after `patience`.
    pub fn try_enter_for(&self, patience: Duration) -> Option<LockGuard<'_>> {
        if !self.is_shared() {
            return Some(LockGuard(None));
        }
        self.mutex.try_lock_for(patience).then(|| LockGuard(Some(self)))
    }

    /// From under the lock, runs `work` outside it. `work` must not touch what the lock guards.
    #[inline]
    pub fn unlocked<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.is_shared() {
            self.wake_sleepers();
        }
        self.aside(work)
    }

    /// Like `unlocked`, for a thread that has changed nothing.
    #[inline]
    pub(crate) fn aside<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Relock<'a>(&'a RuntimeLock);
        impl Drop for Relock<'_> {
            fn drop(&mut self) {
                self.0.lock();
            }
        }
        let _resume = crate::process::activity::Resume::later();
        let _relock = self.is_shared().then(|| {
            // SAFETY: the caller is under the lock. A fair unlock lets a waiting thread in.
            unsafe { self.mutex.unlock_fair() };
            Relock(self)
        });
        work()
    }

    /// Waits outside the lock until another thread has been through it.
    pub(crate) fn park(&self) {
        let parker = Parker::new();
        self.parked.push(parker.unparker().clone());
        self.aside(|| parker.park());
    }

    /// Runs `sleep` outside the lock. It must end when [`RuntimeLock::alarm`] turns readable.
    pub(crate) fn sleep(&self, sleep: impl FnOnce()) {
        self.poller_sleeps.store(true, Relaxed);
        self.aside(sleep);
        self.poller_sleeps.store(false, Relaxed);
        if let Some(Some(alarm)) = self.alarm.get() {
            let _not_rung = rustix::io::read(alarm, &mut [0; 8]);
        }
    }

    /// The descriptor by which other threads wake the sleeping one.
    pub(crate) fn alarm(&self) -> Option<&OwnedFd> {
        let make = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).ok();
        self.alarm.get_or_init(make).as_ref()
    }

    pub(crate) fn wake_sleepers(&self) {
        while let Some(thread) = self.parked.pop() {
            thread.unpark();
        }
        if self.poller_sleeps.load(Relaxed) {
            self.poller_sleeps.store(false, Relaxed);
            if let Some(alarm) = self.alarm() {
                let _already_rung = rustix::io::write(alarm, &1u64.to_ne_bytes());
            }
        }
    }

    #[inline(never)]
    fn lock(&self) {
        self.mutex.lock();
    }

    #[inline(never)]
    fn leave(&self) {
        self.wake_sleepers();
        // SAFETY: only the guard that took the lock calls this.
        unsafe { self.mutex.unlock() };
    }
}

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(lock) = self.0 {
            lock.leave();
        }
    }
}
