//! Opening, closing and deleting files.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mortise_abi::io::{FileShape, Framework, IoRef, Mode, SiteRef};
use mortise_abi::{Class, Context};
use mortise_plugin::Result;

use super::site::{FileSite, Settings};
use super::{File, FileState, View};
use crate::select::Wanted;
use crate::{Comm, Info};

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

        let module = best_io(&settings).and_then(|io| io.create(&site(&settings)));
        let opened = comm.agree(module).and_then(|module| {
            settings.require_same_components()?;
            comm.negotiate(|heard| module.set_up(heard)).map(|()| module)
        });
        let file = Self(Rc::new(FileState {
            module: opened.map_err(|error| settings.name(error))?,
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
            let shared = end.and_then(|end| file.set_shared_at_root(end).map(|()| end));
            file.0.position.set(file.agree(shared)?);
        }
        Ok(file)
    }

    /// Syncs it, and waits until no rank uses it any more. It is closed when the last clone is dropped.
    pub fn close(&self) -> Result<()> {
        if !self.0.mode.delete_on_close {
            return self.sync();
        }
        self.require_no_split()?;
        self.barrier()?;
        self.agree(if self.0.comm.rank() == 0 { delete(&self.0.settings) } else { Ok(()) })
    }

    /// Deletes a file. `alone` is this rank's `MPI_COMM_SELF`.
    pub fn delete(alone: &Comm, path: &[u8], info: &Info) -> Result<()> {
        let settings = Settings::new(alone, path, Mode::default(), info);
        delete(&settings).map_err(|error| settings.name(error))
    }
}

fn site(settings: &Rc<Settings>) -> SiteRef {
    SiteRef::new(FileSite(settings.clone()))
}

fn best_io(settings: &Settings) -> Result<IoRef> {
    let serves = |io: &IoRef, shape: &FileShape, path: &[u8]| io.serves(shape, path);
    Ok(settings.choose::<Framework>(Wanted::Best, serves)?.swap_remove(0))
}

fn delete(settings: &Rc<Settings>) -> Result<()> {
    best_io(settings)?.delete(&site(settings))
}
