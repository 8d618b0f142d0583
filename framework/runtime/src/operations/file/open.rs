//! Opening, closing and deleting files.

use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::rc::Rc;

use mortise_abi::io::{FileRef, FileShape, Framework, IoRef, Mode, SiteRef};
use mortise_abi::{Class, Context};
use mortise_plugin::Result;

use super::entry::Entry;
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
        comm.engine().join()?;
        let comm = comm.dup_for("a collective call on a file");
        let settings = Settings::new(&comm, path, mode.check().unwrap_or_default(), info);
        let mode_hash = Context(0).derive_named(&format!("{mode:?}")).0;
        if let Some(odd) = comm.first_to_differ(mode_hash)? {
            return Err(Class::NOT_SAME.error(format!("amode differs on ranks 0 and {odd}")));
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
            started: Cell::new(0),
            finished: Cell::new(0),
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

    /// Deletes a file. `alone` is this rank's `MPI_COMM_SELF`.
    pub fn delete(alone: &Comm, path: &[u8], info: &Info) -> Result<()> {
        let settings = Settings::new(alone, path, Mode::default(), info);
        delete(&settings, path).map_err(|error| settings.name(error))
    }
}

fn site(settings: &Rc<Settings>, name: &[u8]) -> SiteRef {
    SiteRef::new(FileSite(settings.clone(), name.to_vec()))
}

/// `None` for a component whose names are not paths of this machine.
fn entry_of(module: &FileRef, name: &[u8]) -> Result<Option<Entry>> {
    let has_descriptor = module.storage()?.descriptor().is_some();
    match Entry::of(name) {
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
