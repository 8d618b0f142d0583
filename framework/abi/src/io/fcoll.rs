//! `fcoll`: collective reads and writes.

use mortise_plugin::{Result, interface};

use super::fbtl::ChannelRef;
use super::fs::StorageRef;
use super::{FileShape, SiteRef, Transfer};
use crate::task::{Routine, TaskRef};

/// A way for ranks to read and write together.
#[interface(FcollRef)]
pub trait Fcoll {
    /// Agrees to serve such a file, or [declines](mortise_plugin::Error::declined).
    fn serves(&self, shape: &FileShape, path: &[u8]) -> Result<()>;

    /// Its state for one open file.
    fn attach(
        &self,
        site: &SiteRef,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<StrategyRef>;
}

/// An fcoll component on one file. It is given one transfer at a time.
#[interface(StrategyRef)]
pub trait Strategy {
    /// Makes the future that carries out a collective transfer. Unless it is the `last` choice,
    /// the future may end by declining, on all ranks alike; the next component then has its turn.
    ///
    /// # Safety
    /// As for [`File::start`](super::File::start).
    unsafe fn start(&self, transfer: &Transfer, last: bool, task: &TaskRef) -> Result<Routine>;
}

super::io_framework! {
    /// Runs collective reads and writes.
    "fcoll", FcollRef
}
