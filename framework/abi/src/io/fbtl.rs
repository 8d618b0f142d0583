//! `fbtl`: move bytes between one rank's memory and a file.

use mortise_plugin::{Result, interface};

use super::fs::StorageRef;
use super::{FileShape, SiteRef, Transfer};
use crate::task::{Routine, TaskRef};
use crate::{Buffer, Run};

/// A way to read and write.
#[interface(FbtlRef)]
pub trait Fbtl {
    /// Agrees to serve such a file, or [declines](mortise_plugin::Error::declined).
    fn serves(&self, shape: &FileShape, path: &[u8]) -> Result<()>;

    /// Its state for one open file.
    fn attach(&self, site: &SiteRef, storage: &StorageRef) -> Result<ChannelRef>;
}

/// Reads and writes one file. The displacements of `runs` are offsets in it, in any order, and
/// their lengths add up to that of the buffer. With `locked` the caller holds a lock on them all.
#[interface(ChannelRef)]
#[allow(unused_variables)]
pub trait Channel {
    /// Reads until the buffer is full or a run meets the end of the file. Returns the bytes read.
    ///
    /// # Safety
    /// `into` is writable.
    unsafe fn read(&mut self, runs: &[Run], into: &Buffer) -> Result<usize>;

    /// Writes all of `data`, and changes no other byte.
    ///
    /// # Safety
    /// `data` is readable.
    unsafe fn write(&mut self, runs: &[Run], data: &Buffer, locked: bool) -> Result<()>;

    /// Starts all of `transfer`, which then goes on while the program is outside MPI. The routine ends
    /// with it, and sets `moved`. Several may be under way, and `read` and `write` are called meanwhile.
    ///
    /// After `None` the caller uses those two. A transfer that needs a lock does not come here.
    ///
    /// # Safety
    /// As for [`File::start`](super::File::start). The routine must not borrow `self`, which the next
    /// call has to itself. Dropping the routine must end all use of the transfer's memory.
    #[not_forwarded]
    unsafe fn start(&mut self, transfer: &Transfer, task: &TaskRef) -> Result<Option<Routine>> {
        Ok(None)
    }
}

super::io_framework! {
    /// Moves bytes between one rank's memory and a file.
    "fbtl", FbtlRef
}
