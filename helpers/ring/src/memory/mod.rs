//! Shared memory, real or as loom models it.

#[cfg(loom)]
mod model;
#[cfg(not(loom))]
mod real;

#[cfg(loom)]
pub(crate) use loom::sync::atomic::{AtomicU64, fence};
#[cfg(loom)]
pub use model::{Memory, Region};
#[cfg(not(loom))]
pub use real::{Memory, Region};
#[cfg(not(loom))]
pub(crate) use std::sync::atomic::{AtomicU64, fence};

/// Bytes in a cache line.
pub const LINE: usize = 64;

/// Keeps words that different processes write apart: processors fetch lines in pairs.
pub(crate) const LINE_PAIR: usize = 2 * LINE;
