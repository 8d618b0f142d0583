//! The one lock around a runtime, and waking the threads that sleep behind it.
//!
//! It is [biased](super::bias) to a thread that keeps calling.
//!
//! K3. No thread is favoured while another sleeps, so leaving by a store need wake nobody.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{sleep, yield_now};
use std::time::{Duration, Instant};

use crossbeam::queue::SegQueue;
use crossbeam::sync::{Parker, Unparker};
use crossbeam::utils::CachePadded;
use mortise_link::page::Page;
use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair, RawMutexTimed};
use rustix::event::{EventfdFlags, eventfd};
use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

use super::bias::{Bias, Slot};
use crate::process::sys::thread_id;

/// How long a thread that keeps calling may keep the lock from one that wants it.
const TURN: Duration = Duration::from_micros(50);

/// A favoured thread that is outside at this many looks in a row has stopped calling.
const LOOKS: u32 = 8;

/// Entries in a row that earn a thread the bias: at first, and at most. The number doubles whenever
/// a bias is taken from a thread that no longer used it, since that interrupts every thread. It
/// halves whenever threads collide.
const STREAK: (u32, u32) = (16, 8192);

/// What a thread adds to `waiting` once it has waited a whole [`TURN`].
const URGENT: u32 = 1 << 16;

/// What the mutex guards beside the runtime.
struct History {
    last_thread: usize,
    streak: u32,
    needed_streak: u32,
    slots: BTreeMap<usize, Box<Slot>>,
}

/// The lock around a runtime and all its objects.
///
/// Of the threads that have waited long, one sleeps on the transports and the others are parked.
/// Whoever may have changed anything wakes them all.
pub struct RuntimeLock {
    bias: Bias,
    waiting: AtomicU32,
    /// How often a thread has been given the bias.
    grants: AtomicU32,
    has_sleepers: AtomicBool,
    shared: AtomicBool,
    allows_bias: AtomicBool,
    /// Threads may overlap, and the kernel lacks the barrier of K1.
    lacks_barrier: AtomicBool,
    mutex: CachePadded<RawMutex>,
    /// The thread that holds the lock by the mutex, or zero.
    owner: AtomicUsize,
    history: UnsafeCell<History>,
    parked: SegQueue<Unparker>,
    poller_sleeps: AtomicBool,
    alarm: OnceLock<Option<OwnedFd>>,
    /// Where the call of the thread that holds the lock is noted.
    pub(crate) page: OnceLock<&'static Page>,
}

// SAFETY: only the holder of the mutex reaches `history`.
unsafe impl Sync for RuntimeLock {}

/// Holds the [`RuntimeLock`] until it is dropped.
#[must_use]
pub struct LockGuard<'a>(&'a RuntimeLock);

impl Default for RuntimeLock {
    fn default() -> Self {
        Self::new()
    }
}

impl RuntimeLock {
    /// A lock that favours no thread until [`RuntimeLock::allow_bias`].
    pub fn new() -> Self {
        let history =
            History { last_thread: 0, streak: 0, needed_streak: STREAK.0, slots: BTreeMap::new() };
        Self {
            bias: Bias::default(),
            waiting: AtomicU32::new(0),
            grants: AtomicU32::new(0),
            has_sleepers: AtomicBool::new(false),
            shared: AtomicBool::new(false),
            allows_bias: AtomicBool::new(false),
            lacks_barrier: AtomicBool::new(false),
            mutex: CachePadded::new(RawMutex::INIT),
            owner: AtomicUsize::new(0),
            history: UnsafeCell::new(history),
            parked: SegQueue::new(),
            poller_sleeps: AtomicBool::new(false),
            alarm: OnceLock::new(),
            page: OnceLock::new(),
        }
    }

    /// A lock that the calling thread holds for good, for a runtime that only this thread uses.
    pub fn held() -> Arc<Self> {
        let lock = Arc::new(Self::new());
        lock.allow_bias(true);
        std::mem::forget(lock.enter());
        lock
    }

    /// From now on, several threads may call at once. It comes before any bias is allowed.
    pub fn share(&self) {
        let has_barrier = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        self.lacks_barrier.store(!has_barrier, Relaxed);
        self.shared.store(true, Relaxed);
    }

    /// Whether several threads may call at once.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    /// Whether [`RuntimeLock::enter_favoured`] may succeed. Call it under the lock.
    pub fn allow_bias(&self, allowed: bool) {
        self.allows_bias.store(allowed && !self.lacks_barrier.load(Relaxed), Relaxed);
        if !allowed {
            self.bias.give_up();
        }
    }

    /// Takes the lock. It is not reentrant: call users' functions through [`RuntimeLock::unlocked`].
    #[inline(always)]
    pub fn enter(&self) -> LockGuard<'_> {
        self.enter_favoured().unwrap_or_else(|| {
            self.acquire();
            LockGuard(self)
        })
    }

    /// Like [`RuntimeLock::enter`], but gives up after `patience`. The caller may be a signal handler
    /// that has interrupted the holder.
    pub fn try_enter_for(&self, patience: Duration) -> Option<LockGuard<'_>> {
        if !self.is_shared() && (self.bias.enter(thread_id()) || self.bias.reenter(thread_id())) {
            return Some(LockGuard(self));
        }
        let deadline = Instant::now() + patience;
        if !self.mutex.try_lock_until(deadline) {
            return None;
        }
        if self.withdraw_bias(Some(deadline)).is_none() {
            // SAFETY: this thread holds the mutex, but not yet the lock.
            unsafe { self.mutex.unlock() };
            return None;
        }
        Some(LockGuard(self))
    }

    /// Takes the lock if it favours this thread.
    #[inline(always)]
    pub fn enter_favoured(&self) -> Option<LockGuard<'_>> {
        self.bias.enter(thread_id()).then(|| LockGuard(self))
    }

    /// Whether the calling thread holds it.
    pub fn is_held_here(&self) -> bool {
        self.owner.load(Relaxed) == thread_id() || self.bias.is_held_by(thread_id())
    }

    #[inline(never)]
    fn acquire(&self) {
        if self.bias.reenter(thread_id()) {
            return;
        }
        let is_free = self.bias.is_inside().is_none() && !self.is_wanted();
        let is_contended = !(is_free && self.mutex.try_lock());
        let was_in_use = is_contended && self.await_turn();
        // SAFETY: this thread holds the mutex.
        let history = unsafe { &mut *self.history.get() };
        if self.withdraw_bias(None) == Some(true) {
            let doubled = (2 * history.needed_streak).min(STREAK.1);
            (history.needed_streak, history.streak) =
                if was_in_use { (STREAK.0, STREAK.0) } else { (doubled, 0) };
        }
        if is_contended {
            self.waiting.fetch_sub(1 + URGENT, Relaxed);
        }
        if was_in_use {
            history.needed_streak = (history.needed_streak / 2).max(STREAK.0);
        }
        let thread = thread_id();
        // Threads that keep colliding earn the bias too, and then take turns in batches.
        let goes_on = std::mem::replace(&mut history.last_thread, thread) == thread || is_contended;
        history.streak = if goes_on { history.streak.saturating_add(1) } else { 0 };
        let is_only_caller =
            !self.is_shared() && history.slots.keys().all(|known| *known == thread);
        let has_earned = history.streak >= history.needed_streak || is_only_caller;
        if has_earned && self.allows_bias.load(Relaxed) && !self.has_sleepers() {
            self.grants.fetch_add(1, Relaxed);
            let slot = history.slots.entry(thread).or_insert_with(|| Box::new(Slot::new(thread)));
            // SAFETY: slots live as long as the lock, and this thread holds the mutex.
            unsafe {
                self.bias.grant(slot);
                self.mutex.unlock();
            }
        } else {
            self.owner.store(thread, Relaxed);
        }
    }

    /// Takes the mutex as an urgent waiter. Says `false` if a favoured thread had stopped calling.
    fn await_turn(&self) -> bool {
        self.waiting.fetch_add(1, Relaxed);
        let mut may_defer = true;
        loop {
            let grants = self.grants.load(Relaxed);
            let was_in_use = self.let_holder_finish();
            self.waiting.fetch_add(URGENT, Relaxed);
            self.mutex.lock();
            let has_just_begun =
                self.grants.load(Relaxed) != grants && self.bias.is_inside().is_some();
            if !(has_just_begun && std::mem::take(&mut may_defer)) {
                return was_in_use;
            }
            self.waiting.fetch_sub(URGENT, Relaxed);
            // SAFETY: this thread holds the mutex, but not yet the lock.
            unsafe { self.mutex.unlock() };
        }
    }

    /// Waits while the holder keeps calling, for a [`TURN`] at most, so that the lock changes hands
    /// between batches of calls. Says `false` if a favoured thread had stopped calling.
    fn let_holder_finish(&self) -> bool {
        let (start, mut outside) = (Instant::now(), 0);
        while outside < LOOKS && start.elapsed() < TURN {
            yield_now();
            match self.bias.is_inside() {
                Some(true) => outside = 0,
                Some(false) => outside += 1,
                None if self.mutex.is_locked() => {}
                None => break,
            }
        }
        outside < LOOKS
    }

    /// [`Bias::withdraw`], until the deadline.
    fn withdraw_bias(&self, deadline: Option<Instant>) -> Option<bool> {
        // The first one fails until the process has registered. Without `share` it may be missing,
        // but then the program keeps its threads apart.
        let barrier = || {
            if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
                let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
                let _ = membarrier(MembarrierCommand::PrivateExpedited);
            }
        };
        let mut looks = 0..64 * LOOKS;
        self.bias.withdraw(barrier, || {
            if looks.next().is_some() {
                yield_now()
            } else {
                sleep(TURN)
            }
            deadline.is_none_or(|deadline| Instant::now() <= deadline)
        })
    }

    /// Whether another thread waits for the lock.
    #[inline(always)]
    pub(crate) fn is_wanted(&self) -> bool {
        self.waiting.load(Relaxed) != 0
    }

    /// Whether another thread has waited long for it.
    #[inline(always)]
    pub(crate) fn is_demanded(&self) -> bool {
        self.waiting.load(Relaxed) >= URGENT
    }

    #[inline(always)]
    pub(crate) fn has_sleepers(&self) -> bool {
        self.has_sleepers.load(Relaxed)
    }

    /// Under the lock, runs `work` outside it. `work` must not touch what the lock guards.
    #[inline]
    pub fn unlocked<R>(&self, work: impl FnOnce() -> R) -> R {
        self.wake_sleepers();
        self.aside(work)
    }

    /// Like `unlocked`, for a thread that has changed nothing.
    pub(crate) fn aside<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Relock<F: FnMut()>(F);
        impl<F: FnMut()> Drop for Relock<F> {
            fn drop(&mut self) {
                self.0();
            }
        }
        // Other threads and users' callbacks note calls of their own meanwhile.
        let call = self.page.get().map(|page| (*page, page.call()));
        if self.is_wanted() {
            self.bias.give_up();
        }
        if !self.bias.leave() {
            self.owner.store(0, Relaxed);
            // SAFETY: the caller holds the lock, and so the mutex (K2).
            unsafe { self.mutex.unlock_fair() };
        }
        let _relock = Relock(|| {
            std::mem::forget(self.enter());
            call.inspect(|(page, call)| page.set_call(*call));
        });
        work()
    }

    /// Waits outside the lock until another thread has been through it.
    pub(crate) fn park(&self) {
        let parker = Parker::new();
        self.parked.push(parker.unparker().clone());
        self.has_sleepers.store(true, Relaxed);
        self.bias.give_up();
        self.aside(|| parker.park());
    }

    /// Runs `sleep` outside the lock. It must end when [`RuntimeLock::alarm`] turns readable.
    pub(crate) fn sleep(&self, sleep: impl FnOnce()) {
        self.poller_sleeps.store(true, Relaxed);
        self.has_sleepers.store(true, Relaxed);
        self.bias.give_up();
        self.aside(sleep);
        self.poller_sleeps.store(false, Relaxed);
        self.has_sleepers.store(!self.parked.is_empty(), Relaxed);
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
        if !self.has_sleepers() {
            return;
        }
        self.has_sleepers.store(false, Relaxed);
        while let Some(thread) = self.parked.pop() {
            thread.unpark();
        }
        if self.poller_sleeps.swap(false, Relaxed)
            && let Some(Some(alarm)) = self.alarm.get()
        {
            let _already_rung = rustix::io::write(alarm, &1u64.to_ne_bytes());
        }
    }

    #[inline(never)]
    fn release(&self) {
        self.wake_sleepers();
        self.owner.store(0, Relaxed);
        // SAFETY: the guard holds the lock, and so the mutex (K2).
        unsafe { self.mutex.unlock() };
    }
}

impl Drop for LockGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.0.bias.leave() {
            self.0.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_exclude_each_other_while_the_bias_moves() {
        struct Count(UnsafeCell<u64>);
        // SAFETY: the test reaches it only under the lock.
        unsafe impl Sync for Count {}
        let (lock, count) = (&RuntimeLock::new(), &Count(UnsafeCell::new(0)));
        lock.share();
        lock.allow_bias(true);
        let add = move || {
            // SAFETY: the caller holds the lock.
            unsafe { count.0.get().write_volatile(count.0.get().read_volatile() + 1) }
        };
        std::thread::scope(|scope| {
            for pause_after in [50, 3000, u32::MAX] {
                scope.spawn(move || {
                    for call in 1..=100_000 {
                        let inside = lock.enter();
                        add();
                        if call % pause_after == 0 {
                            lock.unlocked(yield_now);
                        }
                        add();
                        drop(inside);
                    }
                });
            }
        });
        let _inside = lock.enter();
        // SAFETY: this thread holds the lock.
        assert_eq!(unsafe { *count.0.get() }, 600_000);
    }
}
