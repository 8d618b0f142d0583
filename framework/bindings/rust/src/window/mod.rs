//! One-sided communication.
//!
//! Invariants:
//!
//! W1. Another rank reaches this one's memory only under a lock, or while this rank is inside
//!     `fence` or `expose`, which borrow the window exclusively. No call asserts a lock away.
//! W2. So the one reference to that memory, made by `local` under an exclusive lock, is alone.
//! W3. The memory is freed only after a barrier that nothing but every rank's release can match.

mod epoch;

use std::marker::PhantomData;
use std::slice;

pub use epoch::{Epoch, Locked};
use mortise_runtime::Context;
use mortise_runtime::activity::Function;
use mortise_runtime::window::{self as rt, Assertions, Extent, Memory};

use crate::library::{Guarded, info_of, rank_number};
use crate::{Class, Collectives, Comm, Datatype, Group, Result};

/// The kind of a [lock](Window::lock).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lock {
    /// Other ranks may hold a shared one at the same time.
    Shared,
    /// No other rank holds any.
    Exclusive,
}

/// Items on each rank that the others can read and write. Every access lies in an epoch, which is
/// a closure: at its end the accesses are complete, and their buffers are free again. A panic in
/// an epoch ends the job.
///
/// ```
/// # use mortise_mpi::{prelude::*, Lock};
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let mut counter = world.window(&[0u64])?;
/// let ticket = counter.lock(Lock::Shared, 0, |epoch| epoch.fetch_and_op(1, op::Sum, 0, 0))?;
/// assert!(ticket < world.size() as u64);
/// world.barrier()?;
/// if world.rank() == 0 {
///     assert_eq!(counter.local(|items| items[0])?, world.size() as u64);
/// }
/// # Ok(()) }).unwrap();
/// ```
///
/// Dropping it never waits: its memory goes once all ranks have dropped or closed it.
pub struct Window<'m, T> {
    raw: Guarded<'m, rt::Window>,
    /// Only for the barrier of W3.
    barrier_comm: Comm<'m>,
    is_released: bool,
    len: usize,
    items: PhantomData<*mut T>,
}

impl<'m> Comm<'m> {
    /// A window in which this rank's part starts as a copy of `items`. All ranks call it with the
    /// same `T`, and their parts may differ in length.
    pub fn window<T: Datatype>(&self, items: &[T]) -> Result<Window<'m, T>> {
        self.window_with(items, &[])
    }

    /// As [`Comm::window`], with MPI's hints, or the `osc` component and its parameters.
    pub fn window_with<T: Datatype>(
        &self,
        items: &[T],
        hints: &[(&str, &str)],
    ) -> Result<Window<'m, T>> {
        let mut info = info_of(hints);
        let alignment = info.minimum_alignment()?.max(align_of::<T>());
        info.set("mpi_minimum_memory_alignment", &alignment.to_string());
        // `local` takes a lock, whatever the program promises (W2).
        info.set("no_locks", "false");
        let memory =
            Memory::Allocated(Extent { size: size_of_val(items), unit: size_of::<T>().max(1) });
        self.require_same_items::<T>()?;
        // SAFETY: the memory is the window's own.
        let raw = self.raw.call(function!(Win_allocate), |comm| unsafe {
            rt::Window::new(comm, memory, &info)
        })?;
        let (raw, barrier_comm) = (Guarded::new(self.library(), raw), self.duplicate());
        let window: Window<T> =
            Window { raw, barrier_comm, is_released: false, len: items.len(), items: PhantomData };
        // SAFETY: it has room for them, and no rank has a window to access it by before the barrier.
        unsafe { window.base().copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        window.raw.call(function!(Win_allocate), |raw| {
            raw.fence(Assertions { no_succeed: true, ..PLAIN })
        })?;
        Ok(window)
    }

    /// A rank that took the items for another type could read their padding.
    fn require_same_items<T: Datatype>(&self) -> Result<()> {
        let own = T::layout().0.serialize();
        let own = own.into_iter().fold(Context(0), |hash, byte| hash.derive(byte.into()));
        let all = self.raw.call(function!(Win_allocate), |comm| {
            comm.require_intra()?;
            comm.allgather_words([own.0])
        })?;
        match all.iter().position(|layout| *layout != all[0]) {
            Some(odd) => {
                Err(Class::TYPE.error(format!("ranks 0 and {odd} lay out items differently")))
            }
            None => Ok(()),
        }
    }
}

const PLAIN: Assertions = Assertions { no_check: false, no_succeed: false };

impl<T: Datatype> Window<'_, T> {
    /// The items in this rank's part.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The osc component that serves it.
    pub fn component(&self) -> String {
        self.raw.with(|raw| raw.component().to_owned())
    }

    /// Runs `work` on this rank's part, under an exclusive lock. It waits while any other rank has
    /// that part locked, as by [`Window::lock_all`].
    pub fn local<R>(&mut self, work: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let (base, len, own) = (self.base(), self.len, self.barrier_comm.rank());
        self.lock(Lock::Exclusive, own, |_| {
            // SAFETY: they are initialised, and the lock keeps all others out (W2).
            Ok(work(unsafe { slice::from_raw_parts_mut(base, len) }))
        })
    }

    /// An epoch of all ranks together, in which each may access all.
    pub fn fence<'env, R>(
        &mut self,
        work: impl for<'e> FnOnce(Epoch<'e, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let close = |raw: &rt::Window| raw.fence(Assertions { no_succeed: true, ..PLAIN });
        self.during(
            [function!(Win_fence); 2],
            |raw| raw.fence(PLAIN),
            close,
            || work(Epoch::new(&self.raw)),
        )
    }

    /// An epoch on one rank's part, in which that rank need not take part.
    pub fn lock<'env, R>(
        &mut self,
        kind: Lock,
        rank: usize,
        work: impl for<'e> FnOnce(Locked<'e, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let rank = rank_number(rank);
        let kind = match kind {
            Lock::Shared => rt::Lock::Shared,
            Lock::Exclusive => rt::Lock::Exclusive,
        };
        let open = |raw: &rt::Window| raw.lock(kind, rank, PLAIN);
        let functions = [function!(Win_lock), function!(Win_unlock)];
        self.during(functions, open, |raw| raw.unlock(rank), || work(Locked::new(&self.raw)))
    }

    /// An epoch with a shared lock on every rank's part.
    pub fn lock_all<'env, R>(
        &mut self,
        work: impl for<'e> FnOnce(Locked<'e, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let work = || work(Locked::new(&self.raw));
        let functions = [function!(Win_lock_all), function!(Win_unlock_all)];
        self.during(functions, |raw| raw.lock_all(PLAIN), rt::Window::unlock_all, work)
    }

    /// An epoch among a few: `origins` may access this rank, which may access `targets`. Each of
    /// those names this rank in turn, and either group may be empty. It is MPI's post, start,
    /// complete and wait.
    pub fn expose<'env, R>(
        &mut self,
        origins: &Group<'_>,
        targets: &Group<'_>,
        work: impl for<'e> FnOnce(Epoch<'e, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let library = self.raw.library;
        // Checked first, since a post cannot be taken back.
        self.barrier_comm.raw.with(|comm| comm.require_subset(targets.0.inside()))?;
        let open = |raw: &rt::Window| {
            raw.post(origins.0.inside(), PLAIN)?;
            library.or_abort(raw.start(targets.0.inside(), PLAIN));
            Ok(())
        };
        let close = |raw: &rt::Window| raw.complete().and(raw.end_exposure(true).map(drop));
        let functions = [function!(Win_start), function!(Win_wait)];
        self.during(functions, open, close, || work(Epoch::new(&self.raw)))
    }

    /// Waits until all ranks have dropped or closed it, and frees it.
    pub fn close(mut self) -> Result<()> {
        self.barrier_comm.scope(|scope| scope.barrier().map(drop))?;
        self.is_released = true;
        Ok(())
    }

    #[inline]
    fn during<R>(
        &self,
        [opening, closing]: [&'static Function; 2],
        open: impl FnOnce(&rt::Window) -> Result<()>,
        close: impl FnOnce(&rt::Window) -> Result<()>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let library = self.raw.library;
        self.raw.call(opening, open)?;
        let outcome = library.shielded(|| true, work);
        self.raw.call(closing, |raw| library.or_abort(close(raw)));
        outcome
    }

    fn base(&self) -> *mut T {
        if self.len == 0 || size_of::<T>() == 0 {
            return std::ptr::dangling_mut();
        }
        let base = self.raw.with(|raw| raw.own().0).cast::<T>();
        assert!(base.is_aligned(), "osc/{} ignored the window's alignment", self.component());
        base
    }
}

impl<T> Drop for Window<'_, T> {
    fn drop(&mut self) {
        if !self.is_released {
            let (library, comm) = (self.raw.library, self.barrier_comm.raw.inside());
            self.raw.with(|raw| library.linger_for_all(comm, Box::new(raw.clone())));
        }
    }
}
