//! io/ompio: MPI's files, from four kinds of component that are chosen for each file.
//!
//! Invariant: a routine borrows only the file, the transfer and the task, which the caller of
//! `File::start` keeps until it has dropped the routine. A strategy's routine lives inside that
//! one.

use std::cell::{Cell, OnceCell};

use mortise_sdk::fbtl::{ChannelRef, FbtlRef};
use mortise_sdk::fcoll::{FcollRef, StrategyRef};
use mortise_sdk::fs::{FsRef, StorageRef};
use mortise_sdk::io::{File, FileRef, FileShape, Io, Live, Mode, SiteRef, Transfer};
use mortise_sdk::sharedfp::PointerRef;
use mortise_sdk::task::{Routine, TaskRef};
use mortise_sdk::tracing::debug;
use mortise_sdk::{ByteSize, Class, Host, Params, Result, component, io};

component! {
    /// Serves files with the fs, fbtl, fcoll and sharedfp components that suit each.
    io, "ompio", priority = 30, open = |_: &Host, params| Ok(Ompio(params))
}

#[derive(Params)]
struct OmpioParams {
    /// Most memory that a rank uses for others' data in a collective call. The hint
    /// `cb_buffer_size` overrides it.
    #[param(default = "32MiB", range = "1B..")]
    bytes_per_agg: ByteSize,
    /// How many ranks read and write for all in a collective call; -1 leaves it to fcoll. The
    /// hint `cb_nodes` overrides it.
    #[param(default = -1, range = "-1..")]
    num_aggregators: i32,
}

struct Ompio(OmpioParams);

impl Io for Ompio {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn create(&self, site: &SiteRef) -> Result<FileRef> {
        let OmpioParams { bytes_per_agg, num_aggregators } = self.0;
        let count = (num_aggregators > 0).then_some(("cb_nodes", num_aggregators as usize));
        for (key, value) in [("cb_buffer_size", bytes_per_agg.0)].into_iter().chain(count) {
            if site.hint(key).is_none() {
                site.report_hint(key, &value.to_string());
            }
        }
        Ok(FileRef::new(OmpioFile {
            fs: site.file_systems()?.swap_remove(0),
            fbtl: site.byte_movers()?.swap_remove(0),
            fcolls: site.collectives()?,
            pointer: site.shared_pointers()?[0].create(site)?,
            site: site.clone(),
            open: OnceCell::new(),
            rounds: Cell::new(0),
        }))
    }

    fn delete(&self, site: &SiteRef) -> Result<()> {
        debug!("deleting `{}`", site.path().escape_ascii());
        site.file_systems()?[0].delete(site)
    }
}

struct OmpioFile {
    site: SiteRef,
    fs: FsRef,
    fbtl: FbtlRef,
    fcolls: Vec<FcollRef>,
    pointer: PointerRef,
    open: OnceCell<Open>,
    rounds: Cell<u32>,
}

struct Open {
    storage: StorageRef,
    channel: ChannelRef,
    strategies: Vec<StrategyRef>,
}

impl OmpioFile {
    fn open_here(&self, mode: Mode) -> Result<()> {
        let storage = self.fs.open(&self.site, mode)?;
        let channel = self.fbtl.attach(&self.site, &storage)?;
        let attach = |fcoll: &FcollRef| fcoll.attach(&self.site, &storage, &channel);
        let strategies = self.fcolls.iter().map(attach).collect::<Result<_>>()?;
        debug!(
            ?mode,
            ranks = self.site.team().shape().size,
            fcoll_components = self.fcolls.len(),
            "opened `{}`",
            self.site.path().escape_ascii()
        );
        self.open.get_or_init(|| Open { storage, channel, strategies });
        Ok(())
    }

    fn opened(&self) -> Result<&Open> {
        self.open.get().ok_or_else(|| Class::INTERN.error("the file is not open yet"))
    }

    /// # Safety
    /// As for [`File::start`].
    async unsafe fn try_each_strategy(&self, transfer: &Transfer, task: &TaskRef) -> Result<()> {
        let strategies = &self.opened()?.strategies;
        for (index, strategy) in strategies.iter().enumerate() {
            let last = index + 1 == strategies.len();
            // SAFETY: the same contract.
            match unsafe { strategy.start(transfer, last, task) }?.await {
                Err(reason) if reason.is_declined() && !last => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }
}

impl File for OmpioFile {
    /// Rank 0 opens the file first, since it may have to create it, and then the others do.
    fn set_up(&self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let (mode, is_first) = (self.site.mode(), self.site.team().rank() == 0);
        match self.rounds.replace(self.rounds.get() + 1) {
            0 if is_first => self.open_here(mode).map(|()| Some(Vec::new())),
            0 => Ok(Some(Vec::new())),
            1 if is_first => self.pointer.set_up(Vec::new()),
            1 => {
                self.open_here(Mode { create: false, exclusive: false, ..mode })?;
                self.pointer.set_up(Vec::new())
            }
            _ => self.pointer.set_up(heard),
        }
    }

    unsafe fn start(&self, transfer: &Transfer, task: &TaskRef) -> Result<Routine> {
        let Open { storage, channel, .. } = self.opened()?;
        // SAFETY: the same contract.
        unsafe {
            io::routine::<Self, _>(task, |cx| async move {
                match transfer.collective {
                    true => self.try_each_strategy(transfer, task).await,
                    false => Live::new(transfer).overlap(cx, storage, channel).await,
                }
            })
        }
    }

    fn storage(&self) -> Result<StorageRef> {
        Ok(self.opened()?.storage.clone())
    }

    fn pointer(&self) -> Result<PointerRef> {
        Ok(self.pointer.clone())
    }
}
