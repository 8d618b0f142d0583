//! The shared pointer of one node's ranks, as the length of a sparse file that they lock.

use std::fs::{File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use mortise_sdk::io::{FileShape, SiteRef, system_error};
use mortise_sdk::sharedfp::{Pointer, PointerRef, Sharedfp};
use mortise_sdk::{Error, Host, Params, Result, component};

component! {
    /// Keeps the shared pointer in a local file.
    sharedfp, "template", priority = 40, open = |_: &Host, local: Local| Ok(local)
}

#[derive(Params)]
struct Local {
    /// Where the pointer's file is made; by default the folder for temporary files.
    folder: Option<PathBuf>,
}

impl Sharedfp for Local {
    fn serves(&self, shape: &FileShape, _: &[u8]) -> Result<()> {
        match shape.team.nodes {
            1 => Ok(()),
            _ => Err(Error::declined("the ranks are on several nodes")),
        }
    }

    fn create(&self, site: &SiteRef) -> Result<PointerRef> {
        let path = self.folder.clone().unwrap_or_else(std::env::temp_dir);
        Ok(PointerRef::new(Counter {
            path,
            is_maker: site.team().rank() == 0,
            round: 0,
            file: None,
        }))
    }
}

struct Counter {
    /// The folder, and once it is open the file.
    path: PathBuf,
    is_maker: bool,
    round: u32,
    file: Option<File>,
}

impl Counter {
    fn open(&mut self, name: &[u8]) -> io::Result<()> {
        self.path.push(&*String::from_utf8_lossy(name));
        let mut options = OpenOptions::new();
        self.file =
            Some(options.write(true).create_new(self.is_maker).mode(0o600).open(&self.path)?);
        Ok(())
    }

    /// Replaces the value, and returns the one before.
    fn update(&self, change: impl FnOnce(u64) -> u64) -> Result<u64> {
        let file = self.file.as_ref().expect("a pointer is set up before it is used");
        let replace = || {
            let old = file.metadata()?.len();
            file.set_len(change(old)).map(|()| old)
        };
        let outcome = file.lock().and_then(|()| {
            let old = replace();
            file.unlock().and(old)
        });
        outcome.map_err(|cause| system_error("move its shared pointer", cause))
    }
}

impl Pointer for Counter {
    /// Rank 0 makes the file and tells its name, the others open it, and then the name can go.
    fn set_up(&mut self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let name = format!("pointer-{:x}", RandomState::new().hash_one(0)).into_bytes();
        self.round += 1;
        let outcome = match (self.round, self.is_maker) {
            (1, true) => self.open(&name),
            (2, false) => self.open(&heard[0]),
            (3, true) => std::fs::remove_file(&self.path),
            _ => Ok(()),
        };
        outcome.map_err(|cause| system_error("keep its shared pointer", cause))?;
        Ok((self.round < 3).then_some(name))
    }

    fn advance(&mut self, amount: u64) -> Result<u64> {
        self.update(|old| old + amount)
    }

    fn set(&mut self, value: u64) -> Result<()> {
        self.update(|_| value).map(drop)
    }
}
