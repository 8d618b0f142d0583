//! The two locks of one rank's window. Nobody waits on them: a failed try is repeated later.
//!
//! L1. `update` is held for the length of one accumulate, which makes its elements atomic.
//! L2. `epoch` counts the holders of a shared MPI lock, or is `EXCLUSIVE`.
//! L3. Whoever fails to get a lock sets `wanted` before it may sleep, and tries again after it has
//!     announced its sleep. Whoever releases a lock then finds `wanted`, and rings the doorbells.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

const EXCLUSIVE: u32 = u32::MAX;

/// All zeros is unlocked.
#[repr(C, align(128))]
pub(crate) struct Control {
    update: AtomicBool,
    wanted: AtomicBool,
    epoch: AtomicU32,
}

impl Control {
    #[inline]
    pub fn try_update(&self) -> bool {
        self.note(!self.update.load(Relaxed) && !self.update.swap(true, Acquire))
    }

    /// Returns whether anyone may be waiting.
    #[inline]
    pub fn end_update(&self) -> bool {
        self.update.store(false, Release);
        self.take_wanted()
    }

    pub fn try_lock(&self, exclusive: bool) -> bool {
        let next = |holders| match exclusive {
            true => (holders == 0).then_some(EXCLUSIVE),
            false => (holders != EXCLUSIVE).then(|| holders + 1),
        };
        self.note(self.epoch.fetch_update(Acquire, Relaxed, next).is_ok())
    }

    /// Returns whether anyone may be waiting.
    pub fn unlock(&self, exclusive: bool) -> bool {
        self.epoch.fetch_sub(if exclusive { EXCLUSIVE } else { 1 }, SeqCst);
        self.take_wanted()
    }

    #[inline]
    fn note(&self, got: bool) -> bool {
        if !got {
            self.wanted.store(true, Relaxed);
        }
        got
    }

    #[inline]
    fn take_wanted(&self) -> bool {
        // A sleeper's barrier stands in for a fence here, as it does for a doorbell.
        compiler_fence(SeqCst);
        self.wanted.load(Relaxed) && self.wanted.swap(false, Relaxed)
    }
}
