//! sharedfp/lockedfile: the shared pointer in a small file beside the program's own.
//!
//! The pointer file is unlinked as soon as every rank has it open, and the launcher removes it if
//! the job is killed before. An NFS client keeps it for the others, as `.nfs*`, while rank 0 has it
//! open, which is until all ranks have closed the program's file.

#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use mortise_sdk::io::{FileShape, SiteRef, local_path, system_error};
use mortise_sdk::sharedfp::{Pointer, PointerRef, Sharedfp};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Class, Error, Host, Result, component};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::retry_on_intr;

component! {
    /// Keeps the shared pointer in a locked file, which works across nodes.
    sharedfp, "lockedfile", priority = 10, open = |host: &Host, ()| Ok(LockedFile { host: host.clone(), tag: fastrand::u64(..) })
}

struct LockedFile {
    host: Host,
    /// Random, and the start of the name of each pointer file that this process makes.
    tag: u64,
}

impl Sharedfp for LockedFile {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn create(&self, site: &SiteRef) -> Result<PointerRef> {
        Ok(PointerRef::new(PointerFile {
            host: self.host.clone(),
            data_file: local_path(site),
            is_creator: site.team().rank() == 0,
            tag: self.tag,
            rounds: 0,
            file: Err(Class::INTERN.error("the pointer is not set up")),
            to_remove: None,
        }))
    }
}

struct PointerFile {
    host: Host,
    data_file: PathBuf,
    is_creator: bool,
    tag: u64,
    rounds: u32,
    /// A program that never uses the pointer does not need the pointer file.
    file: Result<File>,
    to_remove: Option<PathBuf>,
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

fn unusable(cause: io::Error) -> Error {
    system_error("keep a shared pointer beside it", cause)
        .help("run in a directory that all nodes share and that you can write")
}

impl PointerFile {
    /// Makes the pointer file beside the program's, or else in the working directory or the one for
    /// temporary files. Returns its path, which is empty if none of them can be written.
    fn make(&mut self) -> Vec<u8> {
        let prefix = format!(".mortise-pointer-{:016x}", self.tag);
        let name = format!("{prefix}{:016x}", fastrand::u64(..));
        let create = |path: PathBuf| {
            self.host.remove_on_failure(path.with_file_name(&prefix).as_os_str().as_bytes());
            options().create_new(true).open(&path).map(|file| (file, path))
        };
        let made = create(self.data_file.with_file_name(&name)).or_else(|cause| {
            let elsewhere = [PathBuf::from(&name), std::env::temp_dir().join(&name)];
            elsewhere.into_iter().find_map(|path| create(path).ok()).ok_or(cause)
        });
        match &made {
            Ok((_, path)) => debug!("the pointer of {:?} is kept in {path:?}", self.data_file),
            Err(cause) => debug!("{:?} has no shared pointer: {cause}", self.data_file),
        }
        self.to_remove = made.as_ref().ok().map(|(_, path)| path.clone());
        self.file = made.map(|(file, _)| file).map_err(unusable);
        let path = self.to_remove.as_ref().and_then(|path| std::path::absolute(path).ok());
        path.unwrap_or_default().into_os_string().into_vec()
    }

    /// Opens the file that rank 0 `made`. This node may have its folder under another path.
    fn join(&mut self, made: &Path) {
        let opened = options().open(made).or_else(|cause| {
            let name = made.file_name().ok_or(cause)?;
            options().open(self.data_file.with_file_name(name))
        });
        self.file =
            opened.inspect_err(|cause| debug!("cannot open {made:?}: {cause}")).map_err(unusable);
    }

    fn remove(&mut self) {
        if let Some(path) = self.to_remove.take() {
            let _already_gone = std::fs::remove_file(path);
        }
    }

    /// Replaces the value, under a lock that also makes NFS clients see each other's writes.
    fn update(&self, change: impl FnOnce(u64) -> u64) -> Result<u64> {
        let file = self.file.as_ref().map_err(Error::clone)?;
        let lock =
            |operation| retry_on_intr(|| fcntl_lock(file, operation)).map_err(io::Error::from);
        let replace = || {
            let mut bytes = [0; 8];
            // A new file is empty, which stands for zero.
            if file.metadata()?.len() > 0 {
                file.read_exact_at(&mut bytes, 0)?;
            }
            let old = u64::from_le_bytes(bytes);
            file.write_all_at(&change(old).to_le_bytes(), 0).map(|()| old)
        };
        let outcome = lock(FlockOperation::LockExclusive).and_then(|()| {
            let old = replace();
            lock(FlockOperation::Unlock).and(old)
        });
        outcome.map_err(|cause| system_error("move its shared pointer", cause))
    }
}

impl Pointer for PointerFile {
    fn set_up(&mut self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        self.rounds += 1;
        match self.rounds {
            1 if self.is_creator => return Ok(Some(self.make())),
            2 if !self.is_creator => self.join(Path::new(OsStr::from_bytes(&heard[0]))),
            1 | 2 => {}
            _ => {
                self.remove();
                return Ok(None);
            }
        }
        Ok(Some(Vec::new()))
    }

    fn advance(&mut self, amount: u64) -> Result<u64> {
        self.update(|old| old.wrapping_add(amount))
    }

    fn set(&mut self, value: u64) -> Result<()> {
        self.update(|_| value).map(drop)
    }
}

impl Drop for PointerFile {
    fn drop(&mut self) {
        self.remove();
    }
}
