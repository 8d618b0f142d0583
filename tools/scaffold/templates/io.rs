//! MPI's files, with each rank reading and writing alone, even in a collective call.
//!
//! Mortise keeps the views and the individual pointers. This borrows the rest from the best `fs`,
//! `fbtl` and `sharedfp` components.
//!
//! Invariant: a routine borrows its transfer and its file, and Mortise keeps both until it has
//! ended.

use std::cell::{Cell, OnceCell};

use mortise_sdk::fbtl::{ChannelRef, FbtlRef};
use mortise_sdk::fs::{FsRef, StorageRef};
use mortise_sdk::io::{self, Direction, File, FileRef, FileShape, Io, Live, Mode};
use mortise_sdk::io::{SiteRef, Transfer};
use mortise_sdk::sharedfp::PointerRef;
use mortise_sdk::task::{Routine, TaskRef};
use mortise_sdk::{Host, Params, Result, component};

component! {
    /// Lets each rank read and write for itself.
    io, "template", priority = 40, open = |_: &Host, direct: Direct| Ok(direct)
}

#[derive(Params)]
struct Direct {
    /// Put the data on the device before a write returns.
    write_through: bool,
}

impl Io for Direct {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn create(&self, site: &SiteRef) -> Result<FileRef> {
        Ok(FileRef::new(DirectFile {
            site: site.clone(),
            fs: site.file_systems()?.swap_remove(0),
            fbtl: site.byte_movers()?.swap_remove(0),
            pointer: site.shared_pointers()?[0].create(site)?,
            write_through: self.write_through,
            round: Cell::new(0),
            opened: OnceCell::new(),
        }))
    }

    fn delete(&self, site: &SiteRef) -> Result<()> {
        site.file_systems()?[0].delete(site)
    }
}

struct DirectFile {
    site: SiteRef,
    fs: FsRef,
    fbtl: FbtlRef,
    pointer: PointerRef,
    write_through: bool,
    round: Cell<u32>,
    opened: OnceCell<(StorageRef, ChannelRef)>,
}

impl DirectFile {
    fn open(&self, mode: Mode) -> Result<()> {
        let storage = self.fs.open(&self.site, mode)?;
        let channel = self.fbtl.attach(&self.site, &storage)?;
        self.opened.get_or_init(|| (storage, channel));
        Ok(())
    }

    fn opened(&self) -> &(StorageRef, ChannelRef) {
        self.opened.get().expect("a file is set up before it is used")
    }
}

impl File for DirectFile {
    /// Rank 0 opens the file in the first round, since it may have to create it.
    fn set_up(&self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let (round, mode) = (self.round.replace(self.round.get() + 1), self.site.mode());
        match (round, self.site.team().rank()) {
            (0, 0) => self.open(mode)?,
            (1, 1..) => self.open(Mode { create: false, exclusive: false, ..mode })?,
            _ => {}
        }
        match round {
            0 => Ok(Some(Vec::new())),
            1 => self.pointer.set_up(Vec::new()),
            _ => self.pointer.set_up(heard),
        }
    }

    unsafe fn start(&self, transfer: &Transfer, task: &TaskRef) -> Result<Routine> {
        let (storage, channel) = self.opened();
        let must_sync = self.write_through && transfer.direction == Direction::Write;
        // SAFETY: by this method's contract, the transfer and the file outlive the routine.
        unsafe {
            io::routine::<Self, _>(task, |_| async move {
                Live::new(transfer).run_alone(storage, channel)?;
                if must_sync { storage.sync() } else { Ok(()) }
            })
        }
    }

    fn storage(&self) -> Result<StorageRef> {
        Ok(self.opened().0.clone())
    }

    fn pointer(&self) -> Result<PointerRef> {
        Ok(self.pointer.clone())
    }
}
