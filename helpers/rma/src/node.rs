//! The windows that this process can load and store.
//!
//! N1. One block of memory holds a `Control` for each member, and then their allocated windows.
//! N2. The block lives as long as the `Node`, and the host has checked accesses against the
//!     windows' sizes. Only a dynamic window's are checked here.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use mortise_sdk::osc::{Access, Action, Flavor, Goal, SiteRef, Ticket};
use mortise_sdk::{Buffer, Class, Doorbell, Host, Result, Runs, Segment, SegmentId};

use crate::control::Control;
use crate::perform::{perform, perform_lock_free};
use crate::placement::{PAGE, Placement};
use crate::regions::{Refusal, Regions};

/// The ticket of a lock is these marks, with the target in its low half.
const LOCK_TICKET: u64 = 1 << 63;
const EXCLUSIVE_TICKET: u64 = 1 << 32;

#[derive(Clone, Copy)]
pub(crate) struct Mapped {
    pub base: *mut u8,
    control: NonNull<Control>,
}

impl Mapped {
    #[inline]
    pub fn control(&self) -> &Control {
        // SAFETY: N2; it is all atomics.
        unsafe { self.control.as_ref() }
    }
}

enum Block {
    Missing,
    Shared(Segment),
    Private(NonNull<u8>, Layout),
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Self::Private(memory, layout) = *self {
            // SAFETY: `allocate` made it with this layout.
            unsafe { dealloc(memory.as_ptr(), layout) };
        }
    }
}

/// This rank's window, and those of the ranks that it shares memory with.
pub struct Node {
    /// By rank.
    mapped: Vec<Option<Mapped>>,
    rank: u32,
    members: Vec<u32>,
    /// Where each member's window starts in the block.
    offsets: Vec<usize>,
    block: Block,
    doorbells: Vec<Doorbell>,
    pub(crate) regions: Regions,
    flavor: Flavor,
    cpu_atomics: bool,
    /// It is neither dynamic nor updated by the processor's atomics.
    is_plain: bool,
    host: Host,
    site: SiteRef,
}

impl Node {
    /// `members` are ranks of this node in ascending order, this one among them, and all of them
    /// pass the same. Only an allocated or a shared window can have more than one.
    pub fn new(
        host: &Host,
        site: &SiteRef,
        members: Vec<u32>,
        placement: Placement,
    ) -> Result<Self> {
        let (team, flavor) = (site.team(), site.shape().flavor);
        let allocates = matches!(flavor, Flavor::Allocated | Flavor::Shared);
        let sizes = members.iter().map(|rank| if allocates { site.size_at(*rank) } else { 0 });
        let controls = members.len() * size_of::<Control>();
        let (offsets, end) = placement.arrange(controls, sizes, site.alignment())?;
        let others = members.iter().filter(|rank| **rank != team.rank());
        let block = match members[..] {
            [_] => allocate(end, site.alignment().max(PAGE))?,
            [first, ..] if first == team.rank() => {
                Block::Shared(host.create_segment(end, members.len() as u32)?)
            }
            _ => Block::Missing,
        };
        let own = (flavor != Flavor::Dynamic).then(|| (0, site.size_at(team.rank()) as u64));
        let mut node = Self {
            mapped: vec![None; team.shape().size as usize],
            rank: team.rank(),
            doorbells: others.map(|rank| host.doorbell(team.peer(*rank))).collect::<Result<_>>()?,
            regions: Regions(own.into_iter().collect()),
            cpu_atomics: false,
            is_plain: flavor != Flavor::Dynamic,
            host: host.clone(),
            site: site.clone(),
            members,
            offsets,
            block,
            flavor,
        };
        node.map();
        Ok(node)
    }

    /// What this rank must tell the other members: `SegmentId::LEN` bytes.
    pub fn card(&self) -> [u8; SegmentId::LEN] {
        match &self.block {
            Block::Shared(segment) => segment.id().0,
            _ => [0; SegmentId::LEN],
        }
    }

    /// Maps the members' memory. What each rank said starts with its `card`.
    pub fn meet(&mut self, heard: &[Vec<u8>]) -> Result<()> {
        if let (Block::Missing, Some(id)) =
            (&self.block, heard[self.members[0] as usize].first_chunk())
        {
            self.block = Block::Shared(self.host.attach_segment(&SegmentId(*id))?);
            self.map();
        }
        Ok(())
    }

    /// Updates single elements with the processor's atomics. All ranks must do so, or none.
    pub fn use_cpu_atomics(&mut self) {
        (self.cpu_atomics, self.is_plain) = (true, false);
    }

    fn map(&mut self) {
        let start = match &self.block {
            Block::Missing => return,
            Block::Shared(segment) => segment.address(),
            Block::Private(memory, _) => {
                memory.as_ptr().map_addr(|at| at.next_multiple_of(self.site.alignment().max(PAGE)))
            }
        };
        for (seat, (rank, offset)) in self.members.iter().zip(&self.offsets).enumerate() {
            let base = match self.flavor {
                Flavor::Created | Flavor::Dynamic => self.site.base(),
                Flavor::Allocated | Flavor::Shared => start.wrapping_add(*offset),
            };
            let control = NonNull::new(start.cast::<Control>().wrapping_add(seat));
            self.mapped[*rank as usize] = control.map(|control| Mapped { base, control });
        }
    }

    /// Whether the window of `rank` is one of these.
    #[inline]
    pub fn has(&self, rank: u32) -> bool {
        self.mapped.get(rank as usize).is_some_and(Option::is_some)
    }

    /// Whether any other rank's is.
    pub fn has_others(&self) -> bool {
        self.members.len() > 1
    }

    /// Where it starts; null if it is not one of these.
    pub fn address_of(&self, rank: u32) -> *mut u8 {
        self.mapped[rank as usize].map_or(std::ptr::null_mut(), |mapped| mapped.base)
    }

    #[inline(always)]
    fn at(&self, rank: u32) -> Mapped {
        self.mapped[rank as usize].expect("only members' windows are accessed through the node")
    }

    pub(crate) fn own(&self) -> Mapped {
        self.at(self.rank)
    }

    /// Carries out an access to one of these windows at once, or says *not now*.
    ///
    /// # Safety
    /// The access's local buffers are alive.
    #[inline(always)]
    pub unsafe fn access(&self, access: &Access) -> Result<bool> {
        let mapped = self.at(access.target);
        let Some(offset) = access.remote.as_contiguous().filter(|_| self.is_plain) else {
            // SAFETY: the same contract.
            return unsafe { self.access_in_general(access, mapped) };
        };
        let target =
            Buffer::contiguous(mapped.base.wrapping_add(offset.addr()), access.remote.len());
        // SAFETY: N2, and the contract above.
        Ok(unsafe { self.perform_under_lock(access, &target, mapped) })
    }

    #[inline(never)]
    unsafe fn access_in_general(&self, access: &Access, mapped: Mapped) -> Result<bool> {
        let target = access.remote.rebased(mapped.base);
        // SAFETY: N2, and the contract of `access`.
        unsafe {
            if self.flavor == Flavor::Dynamic {
                self.check_attached(access)?;
            }
            let lock_free = self.cpu_atomics
                && is_atomic(access)
                && perform_lock_free(access, target.as_contiguous());
            Ok(lock_free || self.perform_under_lock(access, &target, mapped))
        }
    }

    /// Only an atomic access takes the lock. `false` means that another holds it.
    #[inline(always)]
    unsafe fn perform_under_lock(&self, access: &Access, target: &Buffer, mapped: Mapped) -> bool {
        if is_atomic(access) && !mapped.control().try_update() {
            return false;
        }
        // SAFETY: the caller vouches for the access and the target.
        unsafe { perform(access, target) };
        self.wake_if(is_atomic(access) && mapped.control().end_update());
        true
    }

    unsafe fn check_attached(&self, access: &Access) -> Result<()> {
        // SAFETY: the layout lives as long as the access.
        let mut runs = unsafe { Runs::new(access.remote) };
        while let Some((batch, _)) = runs.next_batch() {
            let mut ranges = batch.iter().map(|run| (run.displacement as u64, run.len as u64));
            if let Some((start, len)) = ranges.find(|(start, len)| !self.regions.hold(*start, *len))
            {
                return Err(Refusal { start, len, attached: self.regions.bytes() }.error(self.rank));
            }
        }
        Ok(())
    }

    /// Starts on a goal at one of these windows. For a flush `target` is not looked at.
    #[inline(always)]
    pub fn begin(&self, goal: Goal, target: u32) -> Ticket {
        let exclusive = matches!(goal, Goal::LockExclusive | Goal::UnlockExclusive);
        match goal {
            Goal::FlushLocal => {}
            Goal::Flush => fence(SeqCst),
            Goal::UnlockShared | Goal::UnlockExclusive => {
                self.wake_if(self.at(target).control().unlock(exclusive));
            }
            Goal::LockShared | Goal::LockExclusive => {
                if !self.at(target).control().try_lock(exclusive) {
                    let kind = if exclusive { EXCLUSIVE_TICKET } else { 0 };
                    return Ticket(LOCK_TICKET | kind | u64::from(target));
                }
            }
        }
        Ticket::REACHED
    }

    /// Whether a goal is reached; `None` if the ticket is not from [`Node::begin`].
    pub fn has_reached(&self, Ticket(ticket): Ticket) -> Option<bool> {
        let try_lock = || self.at(ticket as u32).control().try_lock(ticket & EXCLUSIVE_TICKET != 0);
        (ticket & LOCK_TICKET != 0).then(try_lock)
    }

    /// After a release that someone may be waiting for, this process's own messages among them.
    #[inline(always)]
    pub(crate) fn wake_if(&self, wanted: bool) {
        if wanted {
            self.wake_all();
        }
    }

    #[cold]
    fn wake_all(&self) {
        self.doorbells.iter().for_each(|doorbell| doorbell.ring(&self.host));
        self.site.poll_again(true);
    }

    /// Adds memory to this rank's dynamic window.
    ///
    /// # Safety
    /// Other ranks may read and write it until it is detached, or this is dropped.
    pub unsafe fn attach(&mut self, base: *mut u8, len: usize) {
        self.regions.0.insert(base.expose_provenance() as u64, len as u64);
    }

    /// Takes it away.
    pub fn detach(&mut self, base: *mut u8) {
        self.regions.0.remove(&(base.addr() as u64));
    }
}

#[inline(always)]
fn is_atomic(access: &Access) -> bool {
    !matches!(access.action, Action::Put | Action::Get)
}

fn allocate(len: usize, slack: usize) -> Result<Block> {
    let no_memory = || Class::no_memory(format!("cannot allocate {len} bytes"));
    let layout = Layout::array::<u8>(len.saturating_add(slack)).map_err(|_| no_memory())?;
    // SAFETY: the size is not zero. With no alignment asked for, zeros cost no page faults.
    let memory = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(no_memory)?;
    Ok(Block::Private(memory, layout))
}
