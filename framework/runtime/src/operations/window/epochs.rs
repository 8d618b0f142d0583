//! Which accesses and synchronisations MPI allows when.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};

use mortise_abi::Class;
use mortise_plugin::{Error, Result};
use smallvec::SmallVec;

use super::Lock;
use crate::progress::request::Request;

/// One for each partner in an epoch. Most have only their neighbours, and need no allocation.
pub(super) type Few<T> = SmallVec<[T; 8]>;

/// This rank's right to access one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)] // A tag of its own is quicker to test than a niche.
pub(super) enum TargetState {
    None,
    /// The target is in the group of `MPI_Win_start`, or the program vouches that nobody conflicts.
    Unchecked,
    /// A thread is waiting for the lock.
    Acquiring,
    Locked(Lock),
}

/// The access epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Mode {
    Closed,
    /// A fence has passed. It opens an epoch only if an access follows.
    AfterFence,
    Fence,
    Started,
    /// Some targets are locked one by one.
    Locks,
    /// Each target is locked at its first use, if `checked`.
    LockAll {
        checked: bool,
    },
}

pub(super) struct Epochs {
    pub mode: Cell<Mode>,
    holds: Box<[Cell<TargetState>]>,
    /// The targets whose hold is not `None`.
    held: RefCell<Vec<u32>>,
    /// Where each of those is in `held`.
    places: Box<[Cell<u32>]>,
    /// Open locks of `PROC_NULL`, which make a passive epoch with no target.
    pub null_locks: Cell<u32>,
    /// After `MPI_Win_post`: a receive for each origin's notice of completion.
    pub exposure: RefCell<Option<Few<Request>>>,
}

impl Epochs {
    pub fn new(ranks: u32) -> Self {
        let (held, null_locks, exposure) = Default::default();
        let (holds, places) =
            (vec![TargetState::None.into(); ranks as usize], vec![0.into(); ranks as usize]);
        Self {
            mode: Mode::Closed.into(),
            holds: holds.into(),
            held,
            places: places.into(),
            null_locks,
            exposure,
        }
    }

    /// Whether the window has such a rank.
    #[inline(always)]
    pub fn has(&self, rank: i32) -> bool {
        (rank as usize) < self.holds.len()
    }

    #[inline(always)]
    pub fn hold(&self, target: u32) -> TargetState {
        self.holds[target as usize].get()
    }

    #[inline(always)]
    pub fn set_hold(&self, target: u32, hold: TargetState) {
        let was_held = self.holds[target as usize].replace(hold) != TargetState::None;
        let (mut held, place) = (self.held.borrow_mut(), &self.places[target as usize]);
        if was_held && hold == TargetState::None {
            held.swap_remove(place.get() as usize);
            held.get(place.get() as usize)
                .inspect(|moved| self.places[**moved as usize].set(place.get()));
        } else if !was_held && hold != TargetState::None {
            place.set(held.len() as u32);
            held.push(target);
        }
        if self.mode.get() == Mode::Locks && held.is_empty() {
            self.mode.set(Mode::Closed);
        }
    }

    pub fn held(&self) -> Few<u32> {
        let mut held = Few::from_slice(&self.held.borrow());
        held.sort_unstable();
        held
    }

    /// Notes an access to `target`. Returns whether its lock must first be taken or waited for.
    #[inline(always)]
    pub fn access(&self, target: u32) -> Result<bool> {
        match (self.hold(target), self.mode.get()) {
            (TargetState::Locked(_) | TargetState::Unchecked, _) => Ok(false),
            (_, Mode::LockAll { checked }) => Ok(checked),
            (_, Mode::Fence | Mode::AfterFence) => {
                self.mode.set(Mode::Fence);
                Ok(false)
            }
            _ => Err(self.no_epoch(target)),
        }
    }

    /// Checks a flush of `target`, or of all. Returns whether its lock must first be taken.
    #[inline(always)]
    pub fn flush(&self, target: u32) -> Result<bool> {
        match self.holds.get(target as usize).map(Cell::get) {
            Some(TargetState::Locked(_)) => Ok(false),
            _ if self.mode.get() == (Mode::LockAll { checked: false }) => Ok(false),
            hold => self.flush_without_lock(target, hold),
        }
    }

    #[inline(never)]
    fn flush_without_lock(&self, target: u32, hold: Option<TargetState>) -> Result<bool> {
        self.require_passive()?;
        match (hold, self.mode.get()) {
            (None | Some(TargetState::Unchecked), _) => Ok(false),
            (_, Mode::LockAll { checked }) => Ok(checked),
            _ => Err(self.no_epoch(target)),
        }
    }

    #[inline(always)]
    pub fn require_passive(&self) -> Result<()> {
        match self.mode.get() {
            Mode::Locks | Mode::LockAll { .. } => Ok(()),
            _ if self.null_locks.get() > 0 => Ok(()),
            _ => Err(self.wrong("it needs an epoch of MPI_Win_lock or MPI_Win_lock_all")),
        }
    }

    /// Opens an epoch. Only single locks can join one that is open.
    #[inline(always)]
    pub fn open(&self, mode: Mode) -> Result<()> {
        match (self.mode.get(), mode) {
            (Mode::Closed | Mode::AfterFence, _) | (Mode::Locks, Mode::Locks) => {
                self.mode.set(mode)
            }
            _ => return Err(self.wrong("it cannot open an epoch inside another")),
        }
        Ok(())
    }

    pub fn require_all_closed(&self) -> Result<()> {
        match self.mode.get() {
            Mode::Closed | Mode::AfterFence => self.require_unexposed(),
            _ => Err(self.wrong("an access epoch is still open")),
        }
    }

    pub fn require_unexposed(&self) -> Result<()> {
        match *self.exposure.borrow() {
            Some(_) => Err(Class::RMA_SYNC.error("the epoch of MPI_Win_post is still open")),
            None => Ok(()),
        }
    }

    /// An error that says what is wrong, and which epoch is open.
    #[cold]
    pub fn wrong(&self, what: &str) -> Error {
        Class::RMA_SYNC.error(what).because(match self.mode.get() {
            Mode::Closed => "no access epoch is open".to_owned(),
            Mode::AfterFence => "the last synchronisation was MPI_Win_fence".to_owned(),
            Mode::Fence => "accesses since MPI_Win_fence wait for another fence".to_owned(),
            Mode::Started => format!("MPI_Win_start opened an epoch for ranks {:?}", self.held()),
            Mode::Locks => format!("MPI_Win_lock opened an epoch for ranks {:?}", self.held()),
            Mode::LockAll { .. } => "MPI_Win_lock_all opened an epoch".to_owned(),
        })
    }

    #[cold]
    fn no_epoch(&self, target: u32) -> Error {
        self.wrong(&format!("target rank {target} is in no access epoch"))
            .help("call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first")
    }
}
