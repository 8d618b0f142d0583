//! Lets one thread enter and leave a lock by plain stores to its own [`Slot`]. Any other takes the
//! lock's mutex, withdraws the bias, and waits for that thread to be outside.
//!
//! K1. The favoured thread stores `state`, and then reads `favoured` again. Whoever withdraws the
//!     bias clears `favoured`, has every thread execute a barrier, and then reads `state`. So at
//!     least one of the two sees the other.
//! K2. `biased_to` changes only under the mutex, while its thread is outside. So the holder of the
//!     lock can tell from it in which way it holds the lock.

use std::ptr;

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicPtr, AtomicUsize, compiler_fence};

/// A thread that has had the bias. Another thread never writes here.
#[repr(align(128))]
pub struct Slot {
    thread: usize,
    /// `thread`, plus how deep it is inside. So one comparison finds both that the caller is that
    /// thread and that it is outside. The numbers of threads lie far apart.
    state: AtomicUsize,
}

impl Slot {
    pub fn new(thread: usize) -> Self {
        Self { thread, state: AtomicUsize::new(thread) }
    }

    #[inline(always)]
    fn go_in(&self) {
        self.state.store(self.state.load(Relaxed).wrapping_add(1), Relaxed);
    }

    #[inline(always)]
    fn go_out(&self) {
        self.state.store(self.state.load(Relaxed).wrapping_sub(1), Release);
    }

    fn is_inside(&self) -> bool {
        self.state.load(Acquire) != self.thread
    }
}

#[derive(Default)]
pub struct Bias {
    favoured: AtomicPtr<Slot>,
    biased_to: AtomicPtr<Slot>,
}

impl Bias {
    /// Takes the lock if it favours `thread`, which is the calling one, and that is outside.
    #[inline(always)]
    pub fn enter(&self, thread: usize) -> bool {
        let favoured = self.favoured.load(Acquire);
        // SAFETY: the contract of `grant`.
        let Some(slot) =
            unsafe { favoured.as_ref() }.filter(|slot| slot.state.load(Relaxed) == thread)
        else {
            return false;
        };
        slot.go_in();
        compiler_fence(SeqCst);
        if self.favoured.load(Acquire) == favoured {
            return true;
        }
        slot.go_out();
        false
    }

    /// Whether `thread`, which is the calling one, holds the lock by the bias.
    pub fn is_held_by(&self, thread: usize) -> bool {
        self.holder().is_some_and(|slot| slot.thread == thread && slot.is_inside())
    }

    /// Enters once more if [`Bias::is_held_by`] says so, as the call of a signal handler does.
    pub fn reenter(&self, thread: usize) -> bool {
        self.holder().filter(|_| self.is_held_by(thread)).inspect(|slot| slot.go_in()).is_some()
    }

    /// For the holder of the lock: leaves it, or says `false` if it holds the mutex instead (K2).
    #[inline(always)]
    pub fn leave(&self) -> bool {
        self.holder().inspect(|slot| slot.go_out()).is_some()
    }

    #[inline(always)]
    fn holder(&self) -> Option<&Slot> {
        // SAFETY: the contract of `grant`.
        unsafe { self.biased_to.load(Acquire).as_ref() }
    }

    /// Has the thread that holds the lock by the mutex hold it by the bias. It then unlocks the mutex.
    ///
    /// # Safety
    /// `slot` is the calling thread's, and lives as long as this does.
    pub unsafe fn grant(&self, slot: &Slot) {
        slot.go_in();
        self.biased_to.store(ptr::from_ref(slot).cast_mut(), Release);
        self.favoured.store(ptr::from_ref(slot).cast_mut(), Release);
    }

    /// Call it with the mutex. Says whether the bias had to be taken by force, unless `pause` gives up
    /// while its thread is still inside.
    pub fn withdraw(
        &self,
        barrier: impl FnOnce(),
        mut pause: impl FnMut() -> bool,
    ) -> Option<bool> {
        let Some(slot) = self.holder() else { return Some(false) };
        let by_force = !self.favoured.swap(ptr::null_mut(), SeqCst).is_null();
        if by_force {
            barrier();
        }
        while slot.is_inside() {
            pause().then_some(())?;
        }
        self.biased_to.store(ptr::null_mut(), Relaxed);
        Some(by_force)
    }

    /// Call it under the lock. The next thread to enter then needs no barrier.
    pub fn give_up(&self) {
        self.favoured.store(ptr::null_mut(), Release);
    }

    /// Whether the favoured thread, if there is one, is inside. It is only a hint.
    pub fn is_inside(&self) -> Option<bool> {
        // SAFETY: the contract of `grant`.
        unsafe { self.favoured.load(Acquire).as_ref() }.map(Slot::is_inside)
    }
}
