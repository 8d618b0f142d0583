//! Opening, closing and deleting files.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::rc::Rc;
use std::{fs, io};

use mortise_abi::io::{FileRef, FileShape, Framework, IoRef, Mode, SiteRef, split_prefix};
use mortise_abi::{Class, Context};
use mortise_plugin::Result;
use rustix::fs::OFlags;

use super::site::{FileSite, Settings};
use super::{File, FileState, View};
use crate::objects::{Comm, Info};
use crate::process::select::Wanted;

/// The `amode` of `MPI_File_open`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessMode {
    pub read_only: bool,
    pub write_only: bool,
    pub read_write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub unique_open: bool,
    pub sequential: bool,
    pub append: bool,
}

impl AccessMode {
    pub(super) fn writes(self) -> bool {
        !self.read_only
    }

    fn check(self) -> Result<Mode> {
        let directions = [self.read_only, self.write_only, self.read_write];
        let fault = if directions.iter().filter(|set| **set).count() != 1 {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if self.read_only && (self.create || self.exclusive) {
            "joins MPI_MODE_RDONLY to MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.read_write && self.sequential {
            "joins MPI_MODE_RDWR to MPI_MODE_SEQUENTIAL"
        } else {
            let Self { create, exclusive, .. } = self;
            return Ok(Mode { read: !self.write_only, write: self.writes(), create, exclusive });
        };
        Err(Class::AMODE.error(format!("amode {fault}")))
    }
}

impl File {
    /// Opens a file on all ranks of `comm`. Info keys can choose its components and set their
    /// parameters.
    pub fn open(comm: &Comm, path: &[u8], mode: AccessMode, info: &Info) -> Result<Self> {
        comm.require_intra()?;
        comm.engine().meet(&[])?;
        let comm = comm.dup_for("a collective call on a file");
        let settings = Settings::new(&comm, path, mode.check().unwrap_or_default(), info);
        let mode_hash = Context(0).derive_named(&format!("{mode:?}")).0;
        if let Some(other) = comm.first_to_differ(mode_hash)? {
            return Err(Class::NOT_SAME.error(format!("amode differs on ranks 0 and {other}")));
        }
        mode.check()?;

        let module = best_io(&settings).and_then(|io| io.create(&site(&settings, path)));
        let opened = comm.agree(module).and_then(|module| {
            settings.require_same_components()?;
            comm.negotiate(|heard| module.set_up(heard))?;
            let find = || if comm.rank() == 0 { entry_of(&module, path) } else { Ok(None) };
            let entry = if mode.delete_on_close { comm.agree(find())? } else { None };
            Ok((module, entry))
        });
        let (module, entry) = opened.map_err(|error| settings.name(error))?;
        let file = Self(Rc::new(FileState {
            module,
            entry,
            view: RefCell::new(Rc::new(View::bytes())),
            position: Cell::new(0),
            atomic: Cell::new(false),
            split: Cell::new(None),
            turns: Default::default(),
            under_way: Cell::new(0),
            settings,
            comm,
            mode,
        }));
        if mode.append {
            let end = file.0.module.storage()?.size();
            let shared = end.and_then(|end| file.restart_shared_at_root(end).map(|()| end));
            file.0.position.set(file.agree(shared)?);
        }
        Ok(file)
    }

    /// Syncs it, and waits until no rank uses it any more. It is closed when the last clone is dropped.
    pub fn close(&self) -> Result<()> {
        let AccessMode { delete_on_close, read_only, .. } = self.0.mode;
        if !delete_on_close && !read_only {
            return self.sync();
        }
        self.finish_accesses();
        self.0.comm.agree(self.require_no_split())?;
        if !delete_on_close {
            return Ok(());
        }
        self.agree(if self.0.comm.rank() == 0 { self.delete_opened() } else { Ok(()) })
    }

    fn delete_opened(&self) -> Result<()> {
        let settings = &self.0.settings;
        let Some(entry) = &self.0.entry else { return delete(settings, &settings.path) };
        let name = entry.name_now(&settings.path);
        let name = name.map_err(|cause| Class::IO.error("cannot find it again").because(cause))?;
        name.map_or(Ok(()), |name| delete(settings, &name))
    }

    /// Deletes a file. `comm_self` is this rank's `MPI_COMM_SELF`.
    pub fn delete(comm_self: &Comm, path: &[u8], info: &Info) -> Result<()> {
        let settings = Settings::new(comm_self, path, Mode::default(), info);
        delete(&settings, path).map_err(|error| settings.name(error))
    }
}

fn site(settings: &Rc<Settings>, name: &[u8]) -> SiteRef {
    SiteRef::new(FileSite(settings.clone(), name.to_vec()))
}

/// `None` for a component whose names are not paths of this machine.
fn entry_of(module: &FileRef, name: &[u8]) -> Result<Option<DirEntry>> {
    let has_descriptor = module.storage()?.descriptor().is_some();
    match DirEntry::of(name) {
        Err(cause) if has_descriptor && cause.kind() != ErrorKind::NotFound => {
            Err(Class::IO.error("cannot hold on to it for deleting").because(cause))
        }
        entry => Ok(entry.ok()),
    }
}

fn best_io(settings: &Settings) -> Result<IoRef> {
    let serves = |io: &IoRef, shape: &FileShape, path: &[u8]| io.serves(shape, path);
    Ok(settings.choose::<Framework>(Wanted::Best, serves)?.swap_remove(0))
}

fn delete(settings: &Rc<Settings>, name: &[u8]) -> Result<()> {
    best_io(settings)?.delete(&site(settings, name))
}

/// What a name led to when the file was opened: the file, or a symbolic link to it. It finds the
/// name again after the program has changed its directory or renamed something.
pub(super) struct DirEntry(fs::File);

impl DirEntry {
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
