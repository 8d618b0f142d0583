//! A transfer under way: its buffers, and the routine that moves them.
//!
//! Invariant: all that the transfer of a `Live<'a>` points to lives for `'a`, and its memory is
//! writable if it is a read. The host promises that to `start`, which passes it on to `Live::new`
//! and `routine`.

use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::Poll;

use mortise_abi::coll::{Call, Operation, Side};
use mortise_abi::io::fbtl::ChannelRef;
use mortise_abi::io::fs::StorageRef;
use mortise_abi::io::{Direction, Transfer, fcoll};
use mortise_abi::task::{Routine, TaskRef};
use mortise_abi::{Buffer, Class, Run};
use mortise_plugin::Result;

use super::Method;
use crate::Runs;
use crate::coll::{Buf, BufMut, Coll};

/// A transfer whose buffers live for `'a`.
#[derive(Clone, Copy)]
pub struct Live<'a>(&'a Transfer, Option<&'a Background>);

/// What a [`Method`] has done with its transfer.
#[derive(Default)]
struct Background {
    /// Only dropping it ends the use of the transfer's memory, and safe code may leak a future, so the
    /// method does not own it.
    routine: Cell<Option<Routine>>,
    has_started: Cell<bool>,
    has_lent_memory: Cell<bool>,
}

/// Drops that routine when the method's future ends.
struct EndsBackground<'a>(&'a Background);

impl Drop for EndsBackground<'_> {
    fn drop(&mut self) {
        self.0.routine.set(None);
    }
}

impl std::ops::Deref for Live<'_> {
    type Target = Transfer;

    fn deref(&self) -> &Transfer {
        self.0
    }
}

impl<'a> Live<'a> {
    /// # Safety
    /// All that `transfer` points to lives for `'a`, and no future that the result gives is leaked.
    pub unsafe fn new(transfer: &'a Transfer) -> Self {
        Self(transfer, None)
    }

    /// The program's memory.
    ///
    /// # Panics
    /// If the transfer has been [started in the background](Self::start_alone).
    pub fn data(&self) -> Buf<'a> {
        // SAFETY: the transfer is live, and no other thread uses its memory.
        unsafe { Buf::from_raw(self.lend_memory()) }
    }

    /// The same to write to, if the transfer is a read.
    pub fn data_mut(&self) -> Option<BufMut<'a>> {
        // SAFETY: likewise, and its memory is writable if it is a read.
        (self.direction == Direction::Read).then(|| unsafe { Buf::from_raw(self.lend_memory()) })
    }

    fn lend_memory(&self) -> Buffer {
        if let Some(state) = self.1 {
            assert!(!state.has_started.get(), "the transfer has been started in the background");
            state.has_lent_memory.set(true);
        }
        self.memory
    }

    /// Carries it out without the other ranks: in the background if it can be, and else at once.
    pub async fn overlap(
        &self,
        cx: Coll<'a>,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<()> {
        match self.start_alone(cx, storage, channel)? {
            Some(background) => background.await,
            None => self.run_alone(storage, channel),
        }
    }

    /// Starts it in the background, if it is nonblocking, needs no lock, has not been touched yet,
    /// and the channel can do that.
    pub fn start_alone(
        &self,
        cx: Coll<'a>,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<Option<impl Future<Output = Result<()>> + use<'a>>> {
        let is_touched = self.1.is_some_and(|it| it.has_started.get() || it.has_lent_memory.get());
        if !self.is_nonblocking() || self.file.is_empty() || self.needs_lock(storage) || is_touched
        {
            return Ok(None);
        }
        // SAFETY: the transfer and the task live for `'a`, which the result cannot outlast.
        let mut own = unsafe { channel.start(self.0, cx.task()) }?;
        if own.is_none() {
            return Ok(None);
        }
        let background = self.1.map(|state| {
            state.has_started.set(true);
            state.routine.set(own.take());
            &state.routine
        });
        Ok(Some(poll_fn(move |context| {
            let place = background.unwrap_or(Cell::from_mut(&mut own));
            let Some(mut routine) = place.take() else { return Poll::Ready(Ok(())) };
            let polled = Future::poll(Pin::new(&mut routine), context);
            place.set(Some(routine).filter(|_| polled.is_pending()));
            polled
        })))
    }

    fn needs_lock(&self, storage: &StorageRef) -> bool {
        self.atomic || storage.needs_locks()
    }

    /// Carries it out at once, without the other ranks.
    pub fn run_alone(&self, storage: &StorageRef, channel: &ChannelRef) -> Result<()> {
        if self.file.is_empty() || !self.needs_lock(storage) {
            return self.move_all(channel, false);
        }
        let (mut start, mut end) = (u64::MAX, 0);
        let mut runs = self.runs();
        while let Some((batch, _)) = runs.next_batch() {
            for run in batch {
                start = start.min(run.displacement as u64);
                end = end.max(run.displacement as u64 + run.len as u64);
            }
        }
        if !self.atomic {
            let access = |locked| self.move_all(channel, locked);
            return coherently(storage, start..end, self.direction, access);
        }
        if !storage.lock(start, end - start, self.direction == Direction::Write)? {
            let error = Class::UNSUPPORTED_OPERATION.error("atomic mode needs file locks");
            return Err(error.help("use a file system with locks, and let `fs` take them"));
        }
        self.move_all(channel, true).and(storage.unlock(start, end - start))
    }

    fn runs(&self) -> Runs {
        // SAFETY: the transfer is live.
        unsafe { Runs::new(self.file) }
    }

    fn move_all(&self, channel: &ChannelRef, locked: bool) -> Result<()> {
        // SAFETY: the transfer is live, and its memory is writable if it is a read.
        self.in_batches(|runs, memory| unsafe {
            match self.direction {
                Direction::Read => channel.read(runs, memory),
                Direction::Write => channel.write(runs, memory, locked).map(|()| memory.len()),
            }
        })
    }

    /// Gives `access` some runs of the file at a time, with their part of the memory, until it
    /// moves fewer bytes than they have. Sets `moved`.
    pub fn in_batches(
        &self,
        mut access: impl FnMut(&[Run], &Buffer) -> Result<usize>,
    ) -> Result<()> {
        let (mut runs, memory) = (self.runs(), self.lend_memory());
        self.moved.set(0);
        while let Some((batch, bytes)) = runs.next_batch() {
            let moved = access(batch, &memory.slice(self.moved.get(), bytes))?;
            self.moved.update(|before| before + moved);
            if moved < bytes {
                break;
            }
        }
        Ok(())
    }
}

/// Runs `access` to a range of the file, under a lock if the storage
/// [needs one](mortise_abi::io::fs::Storage::needs_locks). It is told whether it holds the lock.
pub fn coherently<T>(
    storage: &StorageRef,
    range: Range<u64>,
    direction: Direction,
    access: impl FnOnce(bool) -> Result<T>,
) -> Result<T> {
    let (start, len) = (range.start, range.end - range.start);
    let locked =
        storage.needs_locks() && storage.lock(start, len, direction == Direction::Write)?;
    let outcome = access(locked);
    let unlocked = if locked { storage.unlock(start, len) } else { Ok(()) };
    outcome.and_then(|value| unlocked.map(|()| value))
}

/// Makes the routine of a transfer from a future that can talk to the file's other ranks.
///
/// # Safety
/// `'a` outlasts the task, as [`File::start`](super::File::start) promises of its arguments.
pub unsafe fn routine<'a, Owner, F: Future<Output = Result<()>>>(
    task: &'a TaskRef,
    future: impl FnOnce(Coll<'a>) -> F,
) -> Result<Routine> {
    let (team, mut call) = (task.team(), Call::new(Operation::BARRIER, Side::ABSENT, Side::ABSENT));
    (call.rank, call.size) = (team.rank(), team.shape().size);
    let kept = task.scratch(size_of::<Call>())?.cast::<Call>();
    // SAFETY: the scratch memory is fresh, aligned and the task's; the rest is the contract above.
    unsafe {
        kept.write(call);
        Routine::new::<Owner, _>(task, future(Coll::new(&*kept, task)))
    }
}

/// A [`Method`] as the strategy that crosses the boundary.
pub(super) struct Adapter<M>(pub M);

impl<M: Method> fcoll::Strategy for Adapter<M> {
    unsafe fn start(&self, transfer: &Transfer, last: bool, task: &TaskRef) -> Result<Routine> {
        let place = task.scratch(size_of::<Background>())?.cast::<Background>();
        // SAFETY: the scratch memory is fresh, aligned and the task's; the rest is the same contract.
        unsafe {
            place.write(Background::default());
            let (live, ends) = (Live(transfer, Some(&*place)), EndsBackground(&*place));
            routine::<M, _>(task, |cx| async move {
                let _ends = ends;
                self.0.transfer(cx, live, last).await
            })
        }
    }
}
