//! Counters that tools can read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use abi_stable::StableAbi;

/// A running total. It has one writer, so adding is a plain load and store.
#[derive(Clone, Copy, Debug, StableAbi)]
#[repr(transparent)]
pub struct Counter(&'static AtomicU64);

crate::plain!(Counter);

impl Counter {
    /// A counter at zero, which is never freed. Components get theirs from the host.
    pub fn leaked() -> Self {
        Self(Box::leak(Box::default()))
    }

    /// Adds `amount`.
    #[inline]
    pub fn add(self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    /// The total so far.
    #[inline]
    pub fn get(self) -> u64 {
        self.0.load(Relaxed)
    }
}
