//! Windows: MPI's rules for one-sided communication, over an osc component.

mod access;
mod create;
mod epochs;
mod requests;
mod site;
mod sync;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

pub use mortise_abi::osc::Flavor;
use mortise_abi::osc::{MappedWindow, Ticket, WindowRef};
use mortise_abi::{Class, RequestId};
use mortise_plugin::{Result, parse_bool};

pub use self::access::Target;
pub use self::create::Memory;
use self::epochs::Epochs;
pub use self::sync::{Assertions, Lock};
use crate::objects::info::Hints;
use crate::objects::{Annotated, Annotations, Comm, Group, Info, ObjectKind};
use crate::operations::coll::Collective;
use crate::progress::windows::Registration;

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

const DEFAULT_HINTS: [(&str, &str); 6] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
];

/// One rank's part of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub size: usize,
    /// Bytes in one unit of displacement.
    pub unit: usize,
}

/// What the ranks have asked for.
#[derive(Clone)]
struct Extents {
    /// Empty if all have the common one.
    by_rank: Rc<[Extent]>,
    common: Extent,
    /// The strictest of any rank.
    alignment: usize,
}

impl Extents {
    #[inline(always)]
    fn at(&self, rank: u32) -> Extent {
        self.by_rank.get(rank as usize).copied().unwrap_or(self.common)
    }

    /// Extents that no access fits.
    fn emptied(&self) -> Self {
        let empty = |extent: &Extent| Extent { size: 0, ..*extent };
        Self {
            by_rank: self.by_rank.iter().map(empty).collect(),
            common: empty(&self.common),
            ..*self
        }
    }
}

/// A window. Clones are the same object.
#[derive(Clone)]
pub struct Window(Rc<WindowState>);

struct WindowState {
    module: WindowRef,
    _registration: Registration,
    component: String,
    /// Its own, for the messages of fences and of post and complete.
    comm: Comm,
    flavor: Flavor,
    base: *mut u8,
    extents: Extents,
    /// What an access must fit to need no closer look. In a profiled job none does, so each is counted.
    plain_extents: Extents,
    /// One for each rank, or none.
    mappings: Box<[MappedWindow]>,
    epochs: Epochs,
    /// The start and length of each piece of a dynamic window.
    attached: RefCell<BTreeMap<usize, usize>>,
    /// The requests of accesses that have not ended, by target.
    requests: RefCell<BTreeMap<i32, VecDeque<(Ticket, RequestId)>>>,
    hints: Rc<Hints>,
}

impl Annotated for Window {
    const OBJECT_KIND: ObjectKind = ObjectKind::Window;

    fn annotations(&self) -> &Annotations {
        self.0.comm.annotations()
    }
}

impl Window {
    /// The processes that it spans.
    pub fn group(&self) -> &Group {
        self.0.comm.group()
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.0.flavor
    }

    /// The component that serves it.
    pub fn component(&self) -> &str {
        &self.0.component
    }

    /// The start and the extent of this rank's part.
    pub fn own(&self) -> (*mut u8, Extent) {
        (self.0.base, self.0.extents.at(self.0.comm.rank()))
    }

    /// Where this process can load and store the part of `rank`. The size is zero if it cannot.
    /// `PROC_NULL` stands for the lowest rank whose part is not empty.
    pub fn shared_query(&self, rank: i32) -> Result<(*mut u8, Extent)> {
        if self.flavor() == Flavor::Dynamic {
            return Err(Class::RMA_FLAVOR.error("win is dynamic, so it has no memory to query"));
        }
        let lowest = || (0..self.0.comm.size()).find(|rank| self.0.extents.at(*rank).size > 0);
        let rank = self.rank("rank", rank)?.or_else(lowest).unwrap_or(0);
        // In contiguous memory even an empty part has a place, from which programs find the next.
        let is_apart =
            self.0.hints.given.borrow().get(NONCONTIGUOUS).and_then(parse_bool) == Some(true);
        if is_apart && self.0.extents.at(rank).size == 0 {
            return Ok((std::ptr::null_mut(), self.0.extents.at(rank)));
        }
        if rank == self.0.comm.rank() {
            return Ok(self.own());
        }
        let (address, extent) = (self.0.module.address_of(rank), self.0.extents.at(rank));
        Ok((address, Extent { size: if address.is_null() { 0 } else { extent.size }, ..extent }))
    }

    /// The standard's hints, and the others that have had an effect.
    pub fn info(&self) -> Info {
        let shared = (self.flavor() == Flavor::Shared).then_some((NONCONTIGUOUS, "false"));
        let standard: Vec<_> = DEFAULT_HINTS.into_iter().chain(shared).collect();
        self.0.hints.in_force(&self.0.comm.engine().process.mca, &standard)
    }

    /// Changes the standard's hints. Others are ignored: the component read its own at creation.
    /// It waits for all ranks, as in other libraries.
    pub fn set_info(&self, hints: &Info) -> Result<()> {
        let known = hints.iter().filter(|(key, _)| DEFAULT_HINTS.iter().any(|hint| hint.0 == *key));
        known.for_each(|(key, value)| self.0.hints.report(key, value));
        self.0.comm.collective(&Collective::barrier())
    }

    /// Waits until no rank uses it any more. Its memory goes when the last clone is dropped.
    pub fn close(&self) -> Result<()> {
        self.0.epochs.require_all_closed()?;
        self.0.comm.collective(&Collective::barrier())
    }

    /// Checks a rank argument. `None` is `PROC_NULL`.
    #[inline(always)]
    fn rank(&self, argument: &str, rank: i32) -> Result<Option<u32>> {
        match rank {
            _ if self.0.epochs.has(rank) => Ok(Some(rank as u32)),
            crate::PROC_NULL => Ok(None),
            _ => Err(self.0.comm.bad_rank(Class::RANK, argument, rank)),
        }
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// It lives until it is detached, or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, len: usize) -> Result<()> {
        self.require_dynamic()?;
        let (start, mut attached) = (base.addr(), self.0.attached.borrow_mut());
        if len == 0 && attached.contains_key(&start) {
            return Ok(());
        }
        let mut below = attached.range(..start.saturating_add(len)).filter(|(_, len)| **len > 0);
        if let Some((old, old_len)) = below.next_back().filter(|(old, len)| *old + *len > start) {
            return Err(Class::RMA_ATTACH.error(format!(
                "{len} bytes at {start:#x} overlap the {old_len} that are attached at {old:#x}"
            )));
        }
        // SAFETY: the same contract.
        unsafe { self.0.module.attach(base, len) }?;
        attached.insert(start, len);
        Ok(())
    }

    /// Takes memory out of a dynamic window.
    pub fn detach(&self, base: *mut u8) -> Result<()> {
        self.require_dynamic()?;
        if self.0.attached.borrow_mut().remove(&base.addr()).is_none() {
            return Err(Class::BASE.error(format!("base is {base:p}, where nothing is attached")));
        }
        self.0.module.detach(base)
    }

    fn require_dynamic(&self) -> Result<()> {
        match self.flavor() {
            Flavor::Dynamic => Ok(()),
            _ => Err(Class::RMA_FLAVOR.error("win was not made by MPI_Win_create_dynamic")),
        }
    }
}
