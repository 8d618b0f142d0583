//! Accesses to a window that this process can load and store.
//!
//! The buffers are reached only by pointer, since they may overlap, and other ranks may use the
//! window at the same time.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use abi_stable::StableAbi;

use super::{Access, Action};
use crate::Buffer;

/// The widest element that can be compared and swapped.
const WIDEST: usize = 16;

/// Held for the length of one accumulate, which makes its elements atomic. All zeros is unlocked.
///
/// Nobody waits on it. Whoever fails to get it tries again after it has announced its sleep, and
/// whoever releases it then learns that it must ring the doorbells.
#[derive(Default, StableAbi)]
#[repr(C)]
pub struct UpdateLock {
    is_held: AtomicBool,
    is_wanted: AtomicBool,
}

impl UpdateLock {
    /// Takes it, or notes that it is wanted.
    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        let is_taken = !self.is_held.load(Relaxed) && !self.is_held.swap(true, Acquire);
        if !is_taken {
            self.is_wanted.store(true, Relaxed);
        }
        is_taken
    }

    /// Returns whether anyone may be waiting.
    #[inline(always)]
    pub fn unlock(&self) -> bool {
        self.is_held.store(false, Release);
        // A sleeper's barrier stands in for a fence here, as it does for a doorbell.
        compiler_fence(SeqCst);
        self.is_wanted.load(Relaxed) && self.is_wanted.swap(false, Relaxed)
    }
}

/// One rank's window in this process's memory.
#[derive(Clone, Copy, StableAbi)]
#[repr(C)]
pub struct MappedWindow {
    base: *mut u8,
    lock: *const UpdateLock,
}

impl MappedWindow {
    /// Without a `lock`, it serves only puts and gets.
    ///
    /// # Safety
    /// The whole window can be loaded and stored at `base`. That and `lock` stay in place until
    /// the [`Window`](super::Window) is dropped.
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, lock: Option<&UpdateLock>) -> Self {
        Self { base, lock: lock.map_or(std::ptr::null(), std::ptr::from_ref) }
    }

    /// Carries out `access`, unless it needs the lock and cannot have it now. `wake` is called if
    /// another rank has wanted the lock meanwhile.
    ///
    /// # Safety
    /// The window and the access's buffers are alive, and its remote data lies in the window.
    #[inline(always)]
    pub unsafe fn try_access(&self, access: &Access, wake: impl FnOnce()) -> bool {
        // SAFETY: the contracts of this function and of `new`.
        unsafe {
            let target = access.remote.rebased(self.base);
            if matches!(access.action, Action::Put | Action::Get) {
                access.perform(&target);
                return true;
            }
            let Some(lock) = self.lock.as_ref().filter(|lock| lock.try_lock()) else {
                return false;
            };
            access.perform(&target);
            if lock.unlock() {
                wake();
            }
        }
        true
    }
}

impl Access {
    /// Carries it out on `target`, which stands for its remote data. That is not atomic by itself.
    ///
    /// # Safety
    /// All its buffers and `target` are alive, and those that it writes are writable.
    #[inline(always)]
    pub unsafe fn perform(&self, target: &Buffer) {
        // SAFETY: by the contract above; the buffers that an action uses are equally long.
        unsafe {
            match self.action {
                Action::Put => self.origin.copy_to(target),
                Action::Get | Action::Fetch => target.copy_to(&self.result),
                Action::Accumulate => {
                    if !self.result.is_empty() {
                        target.copy_to(&self.result);
                    }
                    self.reduction.apply(&[self.origin, *target, *target]);
                }
                Action::CompareSwap => {
                    let (mut old, mut expected) = ([0; WIDEST], [0; WIDEST]);
                    let len = target.len().min(WIDEST);
                    target.read(0, old.as_mut_ptr(), len);
                    self.compare.read(0, expected.as_mut_ptr(), len);
                    if old == expected {
                        self.origin.copy_to(target);
                    }
                    // Last, since programs pass one variable as both the comparand and the result.
                    self.result.write(0, old.as_ptr(), len);
                }
            }
        }
    }
}
