//! Finds a file's name again after the program has changed its directory or renamed something.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::{fs, io};

use mortise_abi::io::split_prefix;
use rustix::fs::OFlags;

/// What a name led to when the file was opened: the file, or a symbolic link to it.
pub(super) struct Entry(fs::File);

impl Entry {
    pub fn of(name: &[u8]) -> io::Result<Self> {
        let flags = (OFlags::PATH | OFlags::NOFOLLOW).bits() as i32;
        let path = OsStr::from_bytes(split_prefix(name).1);
        OpenOptions::new().read(true).custom_flags(flags).open(path).map(Self)
    }

    /// A name that leads to it now, with the prefix of the `first`. `None` if it has been deleted.
    pub fn name_now(&self, first: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let (prefix, path) = split_prefix(first);
        if self.is_at(OsStr::from_bytes(path).as_ref())? {
            return Ok(Some(first.to_vec()));
        }
        let path = fs::read_link(format!("/proc/self/fd/{}", self.0.as_raw_fd()))?;
        Ok(self.is_at(&path)?.then(|| [prefix, path.as_os_str().as_bytes()].concat()))
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        let own = self.0.metadata()?;
        let there = fs::symlink_metadata(path);
        Ok(there.is_ok_and(|there| (there.dev(), there.ino()) == (own.dev(), own.ino())))
    }
}
