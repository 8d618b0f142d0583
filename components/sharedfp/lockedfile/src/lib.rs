//! sharedfp/lockedfile: the shared pointer in a small file beside the program's own.
//!
//! The helper file loses its name as soon as every rank has it open, and the launcher removes it if
//! the job is killed before. NFS cannot keep a nameless file for other clients; there it goes at close.

#![forbid(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use mortise_sdk::io::{FileShape, SiteRef, local_path, system_error};
use mortise_sdk::sharedfp::{Pointer, PointerRef, Sharedfp};
use mortise_sdk::{Class, Error, Host, Result, component};
use rustix::fs::{FlockOperation, NFS_SUPER_MAGIC, fcntl_lock, fstatfs};
use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};

component! {
    /// Keeps the shared pointer in a locked file, which works across nodes.
    sharedfp, "lockedfile", priority = 10, open = LockedFile::open
}

struct LockedFile {
    host: Host,
    /// Random, and the start of the name of each helper file that this process makes.
    tag: [u8; 8],
}

impl LockedFile {
    fn open(host: &Host, (): ()) -> Result<Self> {
        Ok(Self { host: host.clone(), tag: random()? })
    }
}

fn random() -> Result<[u8; 8]> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())
        .map_err(|cause| system_error("name its shared pointer", cause))?;
    Ok(bytes)
}

fn helper_path(beside: &Path, suffix: &[u8]) -> PathBuf {
    let hex: String = suffix.iter().map(|byte| format!("{byte:02x}")).collect();
    beside.with_file_name(format!(".mortise-pointer-{hex}"))
}

impl Sharedfp for LockedFile {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn create(&self, site: &SiteRef) -> Result<PointerRef> {
        let (beside, is_maker) = (local_path(site), site.team().rank() == 0);
        if is_maker {
            self.host.remove_on_failure(helper_path(&beside, &self.tag).as_os_str().as_bytes());
        }
        Ok(PointerRef::new(Helper {
            beside,
            is_maker,
            tag: self.tag,
            rounds: 0,
            file: Err(Class::INTERN.error("the pointer is not set up")),
            to_remove: None,
        }))
    }
}

struct Helper {
    beside: PathBuf,
    is_maker: bool,
    tag: [u8; 8],
    rounds: u32,
    /// A program that never uses the pointer can read files in folders that it cannot write.
    file: Result<File>,
    to_remove: Option<PathBuf>,
}

impl Helper {
    fn open(&mut self, suffix: &[u8]) {
        let path = helper_path(&self.beside, suffix);
        let mut options = OpenOptions::new();
        let opened =
            options.read(true).write(true).create_new(self.is_maker).mode(0o600).open(&path);
        self.to_remove = (self.is_maker && opened.is_ok()).then_some(path);
        self.file = opened.map_err(|cause| system_error("keep a shared pointer beside it", cause));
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

impl Pointer for Helper {
    fn set_up(&mut self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        self.rounds += 1;
        match self.rounds {
            1 if self.is_maker => {
                let suffix = [self.tag, random()?].concat();
                self.open(&suffix);
                return Ok(Some(suffix));
            }
            2 if !self.is_maker => self.open(&heard[0]),
            1 | 2 => {}
            _ => {
                let system = self.file.as_ref().ok().and_then(|file| fstatfs(file).ok());
                if system.is_none_or(|system| system.f_type != NFS_SUPER_MAGIC) {
                    self.remove();
                }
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

impl Drop for Helper {
    fn drop(&mut self) {
        self.remove();
    }
}
