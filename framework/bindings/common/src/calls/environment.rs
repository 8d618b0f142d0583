//! Versions, the machine's name, clocks and memory.

use mortise_runtime::{Info, Resource, Runtime};
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::constants::{MPI_SUBVERSION, MPI_VERSION};
use crate::value::bad;
use crate::{Class, Process, Result};

/// Memory starts on a cache line, unless the program asks for more.
const ALIGNMENT: usize = 64;

pub fn get_version(mpi: &Process) -> Result<(i32, i32)> {
    Ok(mpi.dialect().version)
}

pub fn library_version(_: &Process) -> Result<String> {
    Ok(format!("Mortise {}, MPI {MPI_VERSION}.{MPI_SUBVERSION}", env!("CARGO_PKG_VERSION")))
}

pub fn processor_name(_: &Process) -> Result<String> {
    Ok(Runtime::processor_name())
}

pub fn hardware(_: &Process) -> Result<Info> {
    Ok(Resource::survey())
}

pub fn alloc_mem(mpi: &Process, size: usize, info: Info) -> Result<usize> {
    let alignment = info.minimum_alignment()?.max(ALIGNMENT);
    let exhausted = || Class::no_memory(format!("size is {size}, but that much is not available"));
    let block = mpi.allocations.allocate(mpi.runtime(), size, alignment);
    Ok(block.ok_or_else(exhausted)?.expose_provenance())
}

pub fn free_mem(mpi: &Process, base: *mut u8) -> Result<()> {
    if base.is_null() || mpi.allocations.free(mpi.runtime(), base) {
        return Ok(());
    }
    let reason = "MPI_Alloc_mem did not return that, or it has been freed";
    Err(bad(Class::BASE, "base", format_args!("{base:p}"), reason))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Seconds since the machine started, so the ranks of one machine agree.
#[inline]
pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic)).max(wtime() * f64::EPSILON)
}

/// Level 0 stops `mortise profile`, and 1 resumes it. Level 2 asks for a flush, which it never needs.
pub fn pcontrol(mpi: &Process, level: i32) -> Result<()> {
    if let 0 | 1 = level {
        crate::guard::ACTIVITY.pause_profile(level == 0);
        if crate::guard::phase().is_running() {
            mpi.runtime().update_profile();
        }
    }
    Ok(())
}

/// For the `MPIX_` queries. Buffers must be in the host's memory.
pub fn takes_gpu_memory() -> bool {
    false
}

pub fn gpu_support(_: &Process, _kind: i32) -> Result<bool> {
    Ok(takes_gpu_memory())
}
