//! Opening and closing epochs.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::fence;

use mortise_abi::Class;
use mortise_abi::osc::{ALL_TARGETS, Goal, Ticket};
use mortise_plugin::Result;

use super::Window;
use super::epochs::{Few, Mode, TargetState};
use crate::objects::{Comm, Data, Group};
use crate::operations::coll::Collective;
use crate::operations::p2p;
use crate::progress::request::Request;

const POSTED: i32 = 0;
const COMPLETED: i32 = 1;

/// The kind of a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// The program's promises that save work. The others need no acting on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assertions {
    pub no_check: bool,
    pub no_succeed: bool,
}

impl Window {
    /// Completes all accesses on all ranks.
    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        let mode = self.0.epochs.mode.get();
        match mode {
            Mode::Fence => self.0.epochs.require_unexposed()?,
            _ => self.0.epochs.require_all_closed()?,
        }
        let flushed =
            if mode == Mode::Fence { self.reach(Goal::Flush, ALL_TARGETS) } else { Ok(()) };
        self.0.epochs.mode.set(if assertions.no_succeed { Mode::Closed } else { Mode::AfterFence });
        self.0.comm.collective(&Collective::barrier()).and(flushed)
    }

    /// Exposes this rank's window to `origins`.
    pub fn post(&self, origins: &Group, assertions: Assertions) -> Result<()> {
        self.0.epochs.require_unexposed()?;
        let origins = self.ranks_of(origins)?;
        self.0.epochs.exposure.replace(Some(self.expect_notices(&origins, COMPLETED)?));
        if assertions.no_check { Ok(()) } else { self.notify(&origins, POSTED) }
    }

    /// Opens an epoch on `targets`, once they have all posted.
    pub fn start(&self, targets: &Group, assertions: Assertions) -> Result<()> {
        let targets = self.ranks_of(targets)?;
        self.0.epochs.open(Mode::Started)?;
        if !assertions.no_check {
            self.await_notices(&self.expect_notices(&targets, POSTED)?)?;
        }
        let epochs = &self.0.epochs;
        targets.iter().for_each(|target| epochs.set_hold(*target, TargetState::Unchecked));
        Ok(())
    }

    /// Closes the epoch of [`Window::start`].
    pub fn complete(&self) -> Result<()> {
        if self.0.epochs.mode.get() != Mode::Started {
            return Err(self.0.epochs.wrong("there is no MPI_Win_start to complete"));
        }
        let targets = self.0.epochs.held();
        let released = self.release_all();
        // A pml's own network connects at the first message. The notice would wait for that,
        // while a barrier through shared memory tells the target that it has come.
        if self.0.comm.engine().transports().network.is_some() {
            let sent = self.send_notices(&targets, COMPLETED);
            return sent.and_then(|notices| self.await_notices(&notices)).and(released);
        }
        self.notify(&targets, COMPLETED).and(released)
    }

    /// Closes the epoch of [`Window::post`] if its origins have completed, or else with `wait`
    /// once they have. Returns whether it did.
    pub fn end_exposure(&self, wait: bool) -> Result<bool> {
        let notices = self.0.epochs.exposure.borrow().clone();
        let notices = notices.ok_or_else(|| Class::RMA_SYNC.error("no MPI_Win_post is open"))?;
        let engine = self.0.comm.engine();
        if !wait {
            engine.poll();
            if notices
                .iter()
                .any(|notice| engine.requests.find(*notice).is_ok_and(|it| it.is_active.get()))
            {
                return Ok(false);
            }
        }
        self.await_notices(&notices)?;
        self.0.epochs.exposure.replace(None);
        Ok(true)
    }

    /// Opens an epoch on one target, once its lock is held.
    #[inline(always)]
    pub fn lock(&self, kind: Lock, rank: i32, assertions: Assertions) -> Result<()> {
        let Some(target) = self.rank("rank", rank)? else {
            self.0.epochs.null_locks.update(|locks| locks + 1);
            return Ok(());
        };
        let epochs = &self.0.epochs;
        if epochs.mode.get() == Mode::Locks && epochs.hold(target) != TargetState::None {
            return Err(epochs.wrong(&format!("rank {target} is locked already")));
        }
        epochs.open(Mode::Locks)?;
        if assertions.no_check {
            epochs.set_hold(target, TargetState::Unchecked);
            return Ok(());
        }
        self.acquire(kind, target)
    }

    /// Completes the accesses to one target, and closes its epoch.
    #[inline(always)]
    pub fn unlock(&self, rank: i32) -> Result<()> {
        let Some(target) = self.rank("rank", rank)? else {
            self.0.epochs.null_locks.update(|locks| locks.saturating_sub(1));
            return Ok(());
        };
        let epochs = &self.0.epochs;
        if epochs.mode.get() != Mode::Locks
            || matches!(epochs.hold(target), TargetState::None | TargetState::Acquiring)
        {
            return Err(epochs.wrong(&format!("rank {target} is not locked by MPI_Win_lock")));
        }
        let goal = release_goal(epochs.hold(target));
        let released = self.reach(goal, target);
        self.0.epochs.set_hold(target, TargetState::None);
        released
    }

    /// Opens a shared epoch on all ranks. Only those that the program could load and store are
    /// locked now, so that a large job does not connect every pair.
    pub fn lock_all(&self, assertions: Assertions) -> Result<()> {
        self.0.epochs.open(Mode::LockAll { checked: !assertions.no_check })?;
        let comm = &self.0.comm;
        let in_reach =
            |rank: &u32| *rank == comm.rank() || !self.0.module.address_of(*rank).is_null();
        let mut now = (0..comm.size()).filter(|_| !assertions.no_check).filter(in_reach);
        now.try_for_each(|target| self.acquire_shared(target))
    }

    /// Completes all accesses, and closes the epoch of [`Window::lock_all`].
    pub fn unlock_all(&self) -> Result<()> {
        if !matches!(self.0.epochs.mode.get(), Mode::LockAll { .. }) {
            return Err(self.0.epochs.wrong("there is no MPI_Win_lock_all to undo"));
        }
        self.release_all()
    }

    /// Completes the accesses to `rank`, or to all; with `local`, only as far as this rank's
    /// buffers go.
    #[inline(always)]
    pub fn flush(&self, rank: Option<i32>, local: bool) -> Result<()> {
        let target = match rank {
            None => ALL_TARGETS,
            Some(rank) => match self.rank("rank", rank)? {
                Some(target) => target,
                None => return Ok(()),
            },
        };
        let needs_lock = self.0.epochs.flush(target)?;
        if needs_lock {
            self.acquire_shared(target)?;
        }
        self.reach(if local { Goal::FlushLocal } else { Goal::Flush }, target)
    }

    /// Orders this rank's loads and stores against others' accesses.
    pub fn sync(&self) {
        fence(SeqCst);
        self.0.comm.engine().poll();
    }

    /// Checks that `target` may be accessed, and takes its lock if that was put off.
    #[inline(always)]
    pub(super) fn enter(&self, target: u32) -> Result<()> {
        let needs_lock = self.0.epochs.access(target)?;
        if needs_lock { self.acquire_shared(target) } else { Ok(()) }
    }

    /// Takes the lock that `MPI_Win_lock_all` put off, or waits for the thread that is taking it.
    #[inline(never)]
    fn acquire_shared(&self, target: u32) -> Result<()> {
        let is_acquiring = || self.0.epochs.hold(target) == TargetState::Acquiring;
        if !is_acquiring() {
            return self.acquire(Lock::Shared, target);
        }
        self.0.comm.engine().wait_until(|| !is_acquiring());
        Ok(())
    }

    #[inline(always)]
    fn acquire(&self, kind: Lock, target: u32) -> Result<()> {
        let goal = if kind == Lock::Shared { Goal::LockShared } else { Goal::LockExclusive };
        let locked = self.0.module.begin(goal, target).and_then(|ticket| {
            if ticket != Ticket::REACHED {
                self.0.epochs.set_hold(target, TargetState::Acquiring);
            }
            self.wait_for(ticket)
        });
        match locked {
            Ok(()) => self.0.epochs.set_hold(target, TargetState::Locked(kind)),
            Err(_) => self.0.epochs.set_hold(target, TargetState::None),
        }
        locked
    }

    /// Closes the access epoch at all its targets at once.
    fn release_all(&self) -> Result<()> {
        let (epochs, targets) = (&self.0.epochs, self.0.epochs.held());
        let each = targets.iter().map(|target| (release_goal(epochs.hold(*target)), *target));
        let unlocks = each.filter(|(goal, _)| *goal != Goal::Flush);
        let tickets: Few<_> = unlocks.map(|(goal, at)| self.0.module.begin(goal, at)).collect();
        // One flush of all serves the targets that have no lock to give up.
        let mut outcome = self.reach(Goal::Flush, ALL_TARGETS);
        for ticket in tickets {
            outcome = outcome.and(ticket.and_then(|ticket| self.wait_for(ticket)));
        }
        targets.iter().for_each(|target| epochs.set_hold(*target, TargetState::None));
        epochs.mode.set(Mode::Closed);
        outcome
    }

    #[inline(always)]
    fn reach(&self, goal: Goal, target: u32) -> Result<()> {
        match goal {
            Goal::Flush if !self.0.mappings.is_empty() => fence(SeqCst),
            Goal::FlushLocal if !self.0.mappings.is_empty() => fence(Acquire),
            _ => return self.wait_for(self.0.module.begin(goal, target)?),
        }
        Ok(())
    }

    #[inline(always)]
    fn wait_for(&self, ticket: Ticket) -> Result<()> {
        if ticket == Ticket::REACHED {
            Ok(())
        } else {
            self.retry(|| self.0.module.has_reached(ticket))
        }
    }

    /// Makes progress until `attempt` succeeds or fails. It is not called again after that.
    #[inline(never)]
    pub(super) fn retry(&self, mut attempt: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut outcome = Ok(false);
        self.0.comm.engine().wait_until(|| {
            if matches!(outcome, Ok(false)) {
                outcome = attempt();
            }
            !matches!(outcome, Ok(false))
        });
        outcome.map(drop)
    }

    fn ranks_of(&self, group: &Group) -> Result<Few<u32>> {
        let outside = |at| Class::GROUP.error(format!("rank {at} of group is not in the window"));
        let (rank_of, mut ranks) = (self.group().rank_finder(group.len()), Few::new());
        for (at, peer) in group.iter().enumerate() {
            ranks.push(rank_of(peer).ok_or_else(|| outside(at))?);
        }
        Ok(ranks)
    }

    /// It does not wait, since the notices may lie behind any number of the program's messages.
    fn notify(&self, ranks: &[u32], tag: i32) -> Result<()> {
        let requests = &self.0.comm.engine().requests;
        for &notice in &self.send_notices(ranks, tag)? {
            requests.release(requests.find(notice)?);
        }
        Ok(())
    }

    fn send_notices(&self, ranks: &[u32], tag: i32) -> Result<Few<Request>> {
        self.for_each_notice(ranks, |comm, nothing, rank| {
            comm.isend(nothing, rank, tag, p2p::Mode::Standard)
        })
    }

    fn expect_notices(&self, ranks: &[u32], tag: i32) -> Result<Few<Request>> {
        self.for_each_notice(ranks, |comm, nothing, rank| comm.ireceive(nothing, rank, tag))
    }

    #[inline(always)]
    fn for_each_notice(
        &self,
        ranks: &[u32],
        start: impl Fn(&Comm, Data<'_>, i32) -> Result<Request>,
    ) -> Result<Few<Request>> {
        let (byte, mut notices) = (self.0.comm.byte(), Few::new());
        for &rank in ranks {
            notices.push(start(&self.0.comm, Data::empty(&byte), rank as i32)?);
        }
        Ok(notices)
    }

    fn await_notices(&self, notices: &[Request]) -> Result<()> {
        notices.iter().try_for_each(|notice| self.0.comm.wait_for(*notice).map(drop))
    }
}

fn release_goal(hold: TargetState) -> Goal {
    match hold {
        TargetState::Locked(Lock::Shared) => Goal::UnlockShared,
        TargetState::Locked(Lock::Exclusive) => Goal::UnlockExclusive,
        _ => Goal::Flush,
    }
}
