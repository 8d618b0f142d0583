//! `fs`: open, close, resize and lock a file.

use mortise_plugin::{Result, interface};

use super::{FileShape, Mode, SiteRef};

/// A kind of file system.
#[interface(FsRef)]
pub trait Fs {
    /// Agrees to serve such a file, or [declines](mortise_plugin::Error::declined).
    fn serves(&self, shape: &FileShape, path: &[u8]) -> Result<()>;

    /// Opens the site's file on this rank. Only the first rank to open it is asked to create it.
    fn open(&self, site: &SiteRef, mode: Mode) -> Result<StorageRef>;

    /// Deletes the site's file.
    fn delete(&self, site: &SiteRef) -> Result<()>;
}

/// An open file on one rank. Dropping the last handle closes it.
#[interface(StorageRef)]
pub trait Storage {
    /// Its POSIX descriptor, if it has one.
    fn descriptor(&self) -> Option<i32>;

    /// Whether this rank can read it, even if the program asked only to write.
    fn is_readable(&self) -> bool;

    /// Its length in bytes.
    fn size(&self) -> Result<u64>;

    /// Cuts it or extends it.
    fn resize(&self, len: u64) -> Result<()>;

    /// Makes sure that its first `len` bytes have room. It never gets shorter.
    fn preallocate(&self, len: u64) -> Result<()>;

    /// Puts what this rank wrote on the device, and lets it see what others put there.
    fn sync(&self) -> Result<()>;

    /// Waits for a lock on a range, or says `false` where there are no locks. Unlock it before
    /// returning to the host, since the other ranks wait without making progress.
    fn lock(&self, start: u64, len: u64, exclusive: bool) -> Result<bool>;

    /// Releases it.
    fn unlock(&self, start: u64, len: u64) -> Result<()>;

    /// Whether nodes see each other's writes only if every read and write holds a lock, as on NFS.
    fn needs_locks(&self) -> bool {
        false
    }

    /// The size of the blocks that two nodes should not write at once, if it is known.
    fn block_size(&self) -> Option<u64> {
        None
    }
}

super::io_framework! {
    /// Opens, closes, resizes and locks files.
    "fs", FsRef
}
