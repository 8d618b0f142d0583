//! What only Fortran calls.

use std::cell::Cell;

use crate::guard::phase;
use crate::{Process, Result, Value};

/// The low bits, whose differences are right for the members of one object.
pub fn short_address(_: &Process, location: *mut u8) -> Result<i32> {
    Ok(location.expose_provenance() as i32)
}

pub fn is_root(mpi: &Process, root: i32, comm: Value) -> Result<bool> {
    let comm = mpi.comms.find(comm.number).filter(|_| phase().is_running());
    Ok(comm.is_some_and(|comm| u32::try_from(root) == Ok(comm.rank())))
}

thread_local! {
    /// The call that Fortran is making through C's function, and so perhaps through a profiler.
    static ANNOUNCED: Cell<isize> = const { Cell::new(0) };
}

/// Returns the token that it replaces. A token stands for a function and its key or callback, so
/// the calls that a profiler makes for itself stay C's.
pub fn announce(token: isize) -> isize {
    ANNOUNCED.replace(token)
}

/// Whether this is the call that was announced. It is so only once.
pub fn take_announcement(token: isize) -> bool {
    let is_it = ANNOUNCED.get() == token;
    if is_it {
        ANNOUNCED.set(0);
    }
    is_it
}
