//! Those of MPICH's `MPIX_` functions that have an answer here.

use crate::{Process, Result};

/// Buffers must be in the host's memory.
pub fn takes_gpu_memory() -> bool {
    false
}

pub fn gpu_support(_: &Process, _kind: i32) -> Result<bool> {
    Ok(takes_gpu_memory())
}
