//! Files through the standard library, with locks that cover the whole file.

use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use mortise_sdk::fs::{Fs, Storage, StorageRef};
use mortise_sdk::io::{FileShape, Mode, SiteRef, local_path, system_error};
use mortise_sdk::{Host, Params, Result, component};

component! {
    /// Opens local files.
    fs, "template", priority = 20, open = |_: &Host, local: Local| Ok(local)
}

#[derive(Params)]
struct Local {
    /// The permissions of a new file, before the umask.
    #[param(default = "0666", range = "0..=0777")]
    permissions: u32,
}

impl Fs for Local {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn open(&self, site: &SiteRef, mode: Mode) -> Result<StorageRef> {
        let mut options = OpenOptions::new();
        options.read(mode.read).write(mode.write).mode(self.permissions);
        options.create(mode.create).create_new(mode.create && mode.exclusive);
        let file =
            options.open(local_path(site)).map_err(|cause| system_error("open it", cause))?;
        Ok(StorageRef::new(Opened { file, readable: mode.read }))
    }

    fn delete(&self, site: &SiteRef) -> Result<()> {
        std::fs::remove_file(local_path(site)).map_err(|cause| system_error("delete it", cause))
    }
}

struct Opened {
    file: File,
    readable: bool,
}

impl Storage for Opened {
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
        if self.size()? < len { self.resize(len) } else { Ok(()) }
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|cause| system_error("sync it", cause))
    }

    fn lock(&self, _start: u64, _len: u64, exclusive: bool) -> Result<bool> {
        let locked = if exclusive { self.file.lock() } else { self.file.lock_shared() };
        locked.map(|()| true).map_err(|cause| system_error("lock it", cause))
    }

    fn unlock(&self, _start: u64, _len: u64) -> Result<()> {
        self.file.unlock().map_err(|cause| system_error("unlock it", cause))
    }
}
