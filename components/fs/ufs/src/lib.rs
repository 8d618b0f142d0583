//! fs/ufs: any POSIX file system.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use mortise_sdk::fs::{Fs, Storage, StorageRef};
use mortise_sdk::io::{FileShape, Mode, SiteRef, local_path, split_prefix, system_error};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Choice, Host, Params, Result, component};
use rustix::fs::{
    Advice, AtFlags, FallocateFlags, NFS_SUPER_MAGIC, StatxFlags, fadvise, fallocate, fstatfs,
    statx,
};
use rustix::io::{Errno, retry_on_intr};

component! {
    /// Opens files on any POSIX file system.
    fs, "ufs", priority = 10, open = |_: &Host, params| Ok(Ufs(params))
}

#[derive(Choice, Clone, Copy, Debug, PartialEq)]
enum Locking {
    Auto,
    Never,
    WholeFile,
    Ranges,
}

#[derive(Params)]
struct UfsParams {
    /// What a lock covers. `auto` is `ranges`. Without locks there is no atomic mode, and on NFS
    /// nodes see each other's writes only after `MPI_File_sync`.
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
        // Only a readable file can be mapped, which makes strided writes fast.
        let opened = open(true).or_else(|cause| match cause.kind() {
            ErrorKind::PermissionDenied if !mode.read => open(false),
            _ => Err(cause),
        });
        let (file, readable) = opened.map_err(|cause| system_error("open it", cause))?;
        if file.metadata().is_ok_and(|about| about.is_dir()) {
            return Err(system_error("open it", Errno::ISDIR));
        }
        let on_nfs = split_prefix(&site.path()).0.eq_ignore_ascii_case(b"nfs:")
            || fstatfs(&file).is_ok_and(|system| system.f_type == NFS_SUPER_MAGIC);
        let (writable, locking) = (mode.write, self.0.lock_algorithm);
        debug!(
            readable,
            writable,
            ?locking,
            "opened {:?} as descriptor {}{}",
            local_path(site),
            file.as_raw_fd(),
            if on_nfs { "; it is on NFS, so each access takes a lock" } else { "" }
        );
        Ok(StorageRef::new(OpenFile { file, readable, writable, on_nfs, locking }))
    }

    fn delete(&self, site: &SiteRef) -> Result<()> {
        std::fs::remove_file(local_path(site)).map_err(|cause| system_error("delete it", cause))
    }
}

struct OpenFile {
    file: File,
    readable: bool,
    writable: bool,
    on_nfs: bool,
    locking: Locking,
}

impl OpenFile {
    /// Has an NFS client ask the server for the attributes, which it otherwise trusts for a minute.
    fn revalidate(&self) {
        if self.on_nfs {
            let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
            // The call that needs the attributes reports what is wrong with the file.
            let _refreshed = statx(&self.file, "", flags, StatxFlags::SIZE | StatxFlags::MTIME);
        }
    }

    fn set_lock(&self, kind: libc::c_int, start: u64, len: u64) -> Result<bool> {
        let (start, len) = match self.locking {
            Locking::Never => return Ok(false),
            Locking::WholeFile => (0, 0),
            Locking::Auto | Locking::Ranges => (start as libc::off_t, len as libc::off_t),
        };
        ofd_lock(&self.file, kind, start, len)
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
        self.revalidate();
        Ok(self.file.metadata().map_err(|cause| system_error("learn its size", cause))?.len())
    }

    fn resize(&self, len: u64) -> Result<()> {
        self.file.set_len(len).map_err(|cause| system_error("resize it", cause))
    }

    fn preallocate(&self, len: u64) -> Result<()> {
        match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, len)) {
            // Such a file system allocates only when data is written.
            Err(Errno::OPNOTSUPP) if self.size()? < len => self.resize(len),
            Err(Errno::OPNOTSUPP) => Ok(()),
            Err(cause) if len > 0 => Err(system_error("make room for it", cause)),
            _ => Ok(()),
        }
    }

    fn sync(&self) -> Result<()> {
        // A device or a pipe has nothing to sync.
        if self.writable
            && let Err(cause) = self.file.sync_data()
            && cause.kind() != ErrorKind::InvalidInput
        {
            return Err(system_error("sync it", cause));
        }
        if self.on_nfs {
            // A mount may have no locks, which otherwise keep the client's cache fresh.
            let _only_advice = fadvise(&self.file, 0, None, Advice::DontNeed);
            self.revalidate();
        }
        Ok(())
    }

    fn lock(&self, start: u64, len: u64, exclusive: bool) -> Result<bool> {
        let shared = !exclusive && self.readable;
        self.set_lock(if shared { libc::F_RDLCK } else { libc::F_WRLCK }, start, len)
    }

    fn unlock(&self, start: u64, len: u64) -> Result<()> {
        self.set_lock(libc::F_UNLCK, start, len).map(drop)
    }

    /// An NFS client refreshes its cache when it takes a lock, and sends its writes when it gives
    /// one up. Without a lock it may also write back all of a page that it changed in part.
    fn needs_locks(&self) -> bool {
        self.on_nfs
    }

    fn block_size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|about| about.blksize())
    }
}

/// Waits for a lock of this `kind`, or releases one. `false` if the file system has no locks.
///
/// The lock belongs to the open file, not to the process, so closing another descriptor leaves it
/// in place. Neither std nor rustix has this kind.
fn ofd_lock(file: &File, kind: libc::c_int, start: libc::off_t, len: libc::off_t) -> Result<bool> {
    let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
    let range = libc::flock { l_type, l_whence, l_start: start, l_len: len, l_pid: 0 };
    // SAFETY: the command takes a pointer to a `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &range) } != 0 {
        let cause = std::io::Error::last_os_error();
        match cause.raw_os_error() {
            Some(libc::EINTR) => {}
            Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP | libc::EINVAL) => {
                return Ok(false);
            }
            _ => return Err(system_error("lock it", cause)),
        }
    }
    Ok(true)
}
