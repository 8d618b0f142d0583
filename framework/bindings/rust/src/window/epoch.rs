//! The accesses of an epoch.
//!
//! Invariant: memory stays borrowed until its access is complete. An `Epoch` borrows it for `'e`,
//! which cannot shrink, and the window closes the epoch before the program has it back. A `Locked`
//! flushes before it returns. If closing or flushing fails, the job ends.

use std::marker::PhantomData;
use std::ops::Deref;
use std::slice::{from_mut, from_ref};

use mortise_runtime::Data;
use mortise_runtime::activity::Function;
use mortise_runtime::window::{self as rt, Target};

use crate::block::Memory;
use crate::datatype::zeroed;
use crate::library::{Guarded, rank_number};
use crate::op::{self, Atomic, Integer};
use crate::{Class, Datatype, Result};

/// Starts accesses to a [`Window`](crate::Window), on memory that is borrowed until the epoch
/// ends. An `offset` counts items of the target's part.
///
/// ```
/// # use mortise_mpi::prelude::*;
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let mut window = world.window(&vec![0; world.size()])?;
/// let own = [world.rank() + 1];
/// window.fence(|epoch| (0..world.size()).try_for_each(|rank| epoch.put(&own, rank, world.rank())))?;
/// assert!(window.local(|items| items.iter().copied().eq(1..=world.size()))?);
/// # Ok(()) }).unwrap();
/// ```
pub struct Epoch<'e, 'env: 'e, T> {
    raw: &'e Guarded<'e, rt::Window>,
    /// Invariant, as those of a [`Scope`](crate::Scope).
    lifetimes: PhantomData<(&'e mut &'e (), &'env mut &'env ())>,
    items: PhantomData<*mut T>,
}

impl<'e, T: Datatype> Epoch<'e, '_, T> {
    pub(super) fn new(raw: &'e Guarded<'_, rt::Window>) -> Self {
        Self { raw, lifetimes: PhantomData, items: PhantomData }
    }

    /// Writes `items` to the part of `rank`.
    #[inline]
    pub fn put(&self, items: &'e [T], rank: usize, offset: usize) -> Result<()> {
        // SAFETY: it is borrowed for the epoch.
        unsafe { self.issue(function!(Put), [Memory::shared(items)], rank, offset, put) }
    }

    /// Reads from the part of `rank`.
    #[inline]
    pub fn get(&self, into: &'e mut [T], rank: usize, offset: usize) -> Result<()> {
        // SAFETY: it is borrowed exclusively for the epoch.
        unsafe { self.issue(function!(Get), [Memory::exclusive(into)], rank, offset, get) }
    }

    /// Combines `items` with those in the part of `rank`, each atomically.
    #[inline]
    pub fn accumulate(
        &self,
        items: &'e [T],
        op: impl Atomic<T>,
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        // SAFETY: it is borrowed for the epoch.
        unsafe {
            self.issue(
                function!(Accumulate),
                [Memory::shared(items)],
                rank,
                offset,
                |raw, [items], target| raw.accumulate(Some(items), None, target, &op::atomic(op)),
            )
        }
    }

    /// As [`Epoch::accumulate`], and gives `old` what was there before.
    pub fn get_accumulate(
        &self,
        items: &'e [T],
        old: &'e mut [T],
        op: impl Atomic<T>,
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        // SAFETY: both are borrowed for the epoch.
        unsafe { self.fetch(items, old, op, rank, offset) }
    }

    /// # Safety
    /// Both stay borrowed until the access is complete.
    unsafe fn fetch(
        &self,
        items: &[T],
        old: &mut [T],
        op: impl Atomic<T>,
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        let memory = [Memory::shared(items), Memory::exclusive(old)];
        // SAFETY: the same contract.
        unsafe {
            self.issue(
                function!(Get_accumulate),
                memory,
                rank,
                offset,
                |raw, [items, old], target| {
                    raw.accumulate(Some(items), Some(old), target, &op::atomic(op))
                },
            )
        }
    }

    /// The target is as long as the first of `memory`.
    ///
    /// # Safety
    /// All of `memory` stays borrowed until the access is complete, exclusively if it is written.
    #[inline(always)]
    unsafe fn issue<const N: usize>(
        &self,
        function: &'static Function,
        memory: [Memory; N],
        rank: usize,
        offset: usize,
        access: impl FnOnce(&rt::Window, [Data<'_>; N], Target<'_>) -> Result<()>,
    ) -> Result<()> {
        let (library, displacement) = (self.raw.library, offset.try_into().unwrap_or(isize::MAX));
        self.raw.call(function, |raw| {
            let (ty, count) = (library.type_of::<T>(), memory[0].count);
            let (typed, mut data) = (memory.map(|each| each.typed(library)), [Data::empty(ty); N]);
            for (data, typed) in data.iter_mut().zip(&typed) {
                // SAFETY: the same contract.
                *data = unsafe { typed.data() }?;
            }
            access(raw, data, Target { rank: rank_number(rank), displacement, count, ty })
        })
    }
}

#[inline(always)]
fn put(raw: &rt::Window, [items]: [Data<'_>; 1], target: Target<'_>) -> Result<()> {
    raw.put(items, target)
}

#[inline(always)]
fn get(raw: &rt::Window, [into]: [Data<'_>; 1], target: Target<'_>) -> Result<()> {
    raw.get(into, target)
}

/// An [`Epoch`] under a lock, which can also complete accesses as it goes. Its own methods return
/// when theirs is complete at the target, so they take any memory.
pub struct Locked<'e, 'env: 'e, T>(Epoch<'e, 'env, T>);

impl<'e, T: Datatype> Locked<'e, '_, T> {
    pub(super) fn new(raw: &'e Guarded<'_, rt::Window>) -> Self {
        Self(Epoch::new(raw))
    }

    /// Completes the accesses to `rank` that have been started.
    pub fn flush(&self, rank: usize) -> Result<()> {
        self.raw.call(function!(Win_flush), |raw| raw.flush(Some(rank_number(rank)), false))
    }

    /// Completes all accesses that have been started.
    pub fn flush_all(&self) -> Result<()> {
        self.raw.call(function!(Win_flush_all), |raw| raw.flush(None, false))
    }

    /// Writes `items` to the part of `rank`.
    #[inline]
    pub fn write(&self, items: &[T], rank: usize, offset: usize) -> Result<()> {
        // SAFETY: it is completed below.
        unsafe { self.issue(function!(Put), [Memory::shared(items)], rank, offset, put) }?;
        self.complete(rank)
    }

    /// Reads from the part of `rank`.
    #[inline]
    pub fn read(&self, into: &mut [T], rank: usize, offset: usize) -> Result<()> {
        // SAFETY: it is completed below.
        unsafe { self.issue(function!(Get), [Memory::exclusive(into)], rank, offset, get) }?;
        self.complete(rank)
    }

    /// Combines `item` with one in the part of `rank` atomically, and gives what was there.
    pub fn fetch_and_op(
        &self,
        item: T,
        op: impl Atomic<T>,
        rank: usize,
        offset: usize,
    ) -> Result<T> {
        let mut old = zeroed();
        // SAFETY: it is completed below.
        unsafe { self.fetch(from_ref(&item), from_mut(&mut old), op, rank, offset) }?;
        self.complete(rank).map(|()| old)
    }

    /// Stores `new` in the part of `rank` if `expected` is there, and gives what was there.
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, offset: usize) -> Result<T>
    where
        T: Integer,
    {
        if T::PREDEFINED.is_none() {
            return Err(Class::TYPE.error("compare_and_swap takes one integer, not an array"));
        }
        let mut old = zeroed::<T>();
        let [new, expected] = [&new, &expected].map(|item| Memory::shared(from_ref(item)));
        let memory = [new, expected, Memory::exclusive(from_mut(&mut old))];
        // SAFETY: it is completed below.
        unsafe {
            self.issue(
                function!(Compare_and_swap),
                memory,
                rank,
                offset,
                rt::Window::compare_and_swap,
            )
        }?;
        self.complete(rank).map(|()| old)
    }

    /// It returns only once the memory of all accesses to `rank` is free.
    #[inline(always)]
    fn complete(&self, rank: usize) -> Result<()> {
        self.raw.call(function!(Win_flush), |raw| {
            self.raw.library.or_abort(raw.flush(Some(rank_number(rank)), false))
        });
        Ok(())
    }
}

impl<'e, 'env, T> Deref for Locked<'e, 'env, T> {
    type Target = Epoch<'e, 'env, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
