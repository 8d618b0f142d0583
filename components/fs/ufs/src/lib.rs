//! fs/ufs: any POSIX file system.

mod lock;

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use mortise_sdk::fs::{Fs, Storage, StorageRef};
use mortise_sdk::io::{FileShape, Mode, SiteRef, local_path, system_error};
use mortise_sdk::{Choice, Host, Params, Result, component};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::{Errno, retry_on_intr};

component! {
    /// Opens files on any POSIX file system.
    fs, "ufs", priority = 10, open = |_: &Host, params| Ok(Ufs(params))
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Locking {
    Auto,
    Never,
    WholeFile,
    Ranges,
}

#[derive(Params)]
struct UfsParams {
    /// What a lock covers. `auto` is `ranges`. Without locks there is no atomic mode, and writes
    /// are not sieved.
    lock_algorithm: Locking,
}

struct Ufs(UfsParams);

impl Fs for Ufs {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn open(&self, site: &SiteRef, mode: Mode) -> Result<StorageRef> {
        let permissions =
            site.hint("file_perm").and_then(|text| u32::from_str_radix(&text, 8).ok());
        let open = |read| {
            let mut options = OpenOptions::new();
            options.read(read).write(mode.write).mode(permissions.unwrap_or(0o666));
            options.create(mode.create).create_new(mode.create && mode.exclusive);
            options.open(local_path(site)).map(|file| (file, read))
        };
        // Sieving reads what lies between the pieces that it writes.
        let opened = open(true).or_else(|cause| match cause.kind() {
            ErrorKind::PermissionDenied if !mode.read => open(false),
            _ => Err(cause),
        });
        let (file, readable) = opened.map_err(|cause| system_error("open it", cause))?;
        if file.metadata().is_ok_and(|about| about.is_dir()) {
            return Err(system_error("open it", Errno::ISDIR));
        }
        Ok(StorageRef::new(OpenFile { file, readable, locking: self.0.lock_algorithm }))
    }

    fn delete(&self, site: &SiteRef) -> Result<()> {
        std::fs::remove_file(local_path(site)).map_err(|cause| system_error("delete it", cause))
    }
}

struct OpenFile {
    file: File,
    readable: bool,
    locking: Locking,
}

impl OpenFile {
    fn set_lock(&self, kind: libc::c_int, start: u64, len: u64) -> Result<bool> {
        let (start, len) = match self.locking {
            Locking::Never => return Ok(false),
            Locking::WholeFile => (0, 0),
            Locking::Auto | Locking::Ranges => (start as libc::off_t, len as libc::off_t),
        };
        lock::set(&self.file, kind, start, len)
    }
}

impl Storage for OpenFile {
    fn descriptor(&self) -> Option<i32> {
        Some(self.file.as_raw_fd())
    }

    fn is_readable(&self) -> bool {
        self.readable
    }

    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|cause| system_error("learn its size", cause))?.len())
    }

    fn resize(&self, len: u64) -> Result<()> {
        self.file.set_len(len).map_err(|cause| system_error("resize it", cause))
    }

    fn preallocate(&self, len: u64) -> Result<()> {
        match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, len)) {
            // Such a file system finds room only when data is written.
            Err(Errno::OPNOTSUPP) => self.resize(len.max(self.size()?)),
            Err(cause) if len > 0 => Err(system_error("make room for it", cause)),
            _ => Ok(()),
        }
    }

    fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A device or a pipe has nothing to sync.
            Err(cause) if cause.kind() != ErrorKind::InvalidInput => {
                Err(system_error("sync it", cause))
            }
            _ => Ok(()),
        }
    }

    fn lock(&self, start: u64, len: u64, exclusive: bool) -> Result<bool> {
        let shared = !exclusive && self.readable;
        self.set_lock(if shared { libc::F_RDLCK } else { libc::F_WRLCK }, start, len)
    }

    fn unlock(&self, start: u64, len: u64) -> Result<()> {
        self.set_lock(libc::F_UNLCK, start, len).map(drop)
    }
}
