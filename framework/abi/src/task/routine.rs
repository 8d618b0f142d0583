//! A component's future, in the form in which the host polls it.
//!
//! Invariant: a [`Routine`] points to a future that never moves, beside the `poll` and `drop` for
//! its type. Whoever makes one keeps that memory and the future's borrows alive until it is dropped.

use std::cell::{Cell, UnsafeCell};
use std::future::Future;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Poll, Waker};

use abi_stable::StableAbi;
use mortise_plugin::{Cross, Plain, Result, raw};

use super::TaskRef;

type RawPoll = <Result<bool> as Cross>::Raw;

/// A future as it crosses the boundary. It lives in its task's [`Slot`] or scratch memory.
#[derive(StableAbi)]
#[repr(C)]
pub struct Routine {
    state: *mut u8,
    poll: unsafe extern "C" fn(*mut u8) -> RawPoll,
    drop: unsafe extern "C" fn(*mut u8),
}

mortise_plugin::plain!(Routine);

impl Routine {
    /// Moves `future` into the scratch memory of `task`. A panic in it will name `Owner`.
    ///
    /// # Safety
    /// The routine is dropped before the task ends, and before anything that `future` borrows.
    #[inline(always)]
    pub unsafe fn new<Owner, F: Future<Output = Result<()>>>(
        task: &TaskRef,
        future: F,
    ) -> Result<Self> {
        const { assert!(align_of::<F>() <= 64, "a future's locals may be aligned to 64 at most") };
        let state = task.scratch(size_of::<F>())?;
        // SAFETY: the memory is fresh, large enough and aligned.
        unsafe { state.cast::<F>().write(future) };
        Ok(Self { state, poll: poll::<Owner, F>, drop: drop::<Owner, F> })
    }

    /// Runs it until it has to wait. Returns whether it has ended.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        // SAFETY: `new` paired the function with the state.
        unsafe { Cross::from_raw((self.poll)(self.state)) }
    }
}

/// Bytes of the futures that need no scratch memory.
const ROOM: usize = 1984;

/// A task's place for its future.
#[derive(StableAbi)]
#[repr(C, align(64))]
pub struct Slot {
    room: UnsafeCell<MaybeUninit<[u8; ROOM]>>,
    /// It means something only while `is_filled`.
    routine: UnsafeCell<MaybeUninit<Routine>>,
    is_filled: Cell<bool>,
}

// SAFETY: it is its own layout.
unsafe impl Plain for Slot {
    type Layout = Self;
}

impl Default for Slot {
    fn default() -> Self {
        let (room, routine) = (MaybeUninit::uninit().into(), MaybeUninit::uninit().into());
        Self { room, routine, is_filled: Cell::new(false) }
    }
}

impl Slot {
    /// Polls `future` once, and keeps it unless that is its end, which it returns. A panic in that poll
    /// is the caller's to stop.
    ///
    /// # Safety
    /// No routine of this slot's exists. It is the slot of `task`, and the rest is as for [`Routine::new`].
    #[inline(always)]
    pub unsafe fn run<Owner, F: Future<Output = Result<()>>>(
        &self,
        task: &TaskRef,
        future: F,
    ) -> Result<bool> {
        const { assert!(align_of::<F>() <= 64, "a future's locals may be aligned to 64 at most") };
        let fits = const { size_of::<F>() <= ROOM };
        let state = if fits { self.room.get().cast() } else { task.scratch(size_of::<F>())? };
        // SAFETY: the memory is unused, large enough and aligned, and then holds an `F`.
        unsafe {
            state.cast::<F>().write(future);
            let owned = InPlace(state.cast::<F>());
            let ended = advance::<F>(state);
            if let Ok(false) = ended {
                std::mem::forget(owned);
                self.put(Routine { state, poll: poll::<Owner, F>, drop: drop::<Owner, F> });
            }
            ended
        }
    }

    /// Whether it holds a routine.
    #[inline(always)]
    pub fn is_filled(&self) -> bool {
        self.is_filled.get()
    }

    /// Keeps a routine. One that it held is leaked.
    #[inline(always)]
    pub fn put(&self, routine: Routine) {
        // SAFETY: no reference to the field outlasts a method.
        unsafe { self.routine.get().write(MaybeUninit::new(routine)) };
        self.is_filled.set(true);
    }

    /// Gives up its routine.
    #[inline(always)]
    pub fn take(&self) -> Option<Routine> {
        // SAFETY: `put` has written it, and it is read once.
        self.is_filled.replace(false).then(|| unsafe { self.routine.get().read().assume_init() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.take();
    }
}

/// A routine can be awaited inside another of the same task.
impl Future for Routine {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, _: &mut std::task::Context<'_>) -> Poll<Result<()>> {
        match Routine::poll(self.get_mut()) {
            Ok(false) => Poll::Pending,
            ended => Poll::Ready(ended.map(|_| ())),
        }
    }
}

impl Drop for Routine {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `new` paired the function with the state, and this is its last use.
        unsafe { (self.drop)(self.state) }
    }
}

/// Owns a future that no [`Routine`] does yet.
struct InPlace<F>(*mut F);

impl<F> Drop for InPlace<F> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `Slot::run` wrote it, and does not use it again.
        unsafe { self.0.drop_in_place() }
    }
}

/// Inlined, so that the first poll sees the state that was just written.
#[inline(always)]
unsafe fn advance<F: Future<Output = Result<()>>>(state: *mut u8) -> Result<bool> {
    // SAFETY: `state` holds an `F`, which never moves.
    let future = unsafe { Pin::new_unchecked(&mut *state.cast::<F>()) };
    // `Waker` has no stable ABI; the host knows when to poll from the task's steps.
    match future.poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result.map(|()| true),
        Poll::Pending => Ok(false),
    }
}

unsafe extern "C" fn poll<Owner, F: Future<Output = Result<()>>>(state: *mut u8) -> RawPoll {
    // SAFETY: the same contract.
    raw::guard::<Owner, _>("an algorithm", || unsafe { advance::<F>(state) }).into_raw()
}

unsafe extern "C" fn drop<Owner, F>(state: *mut u8) {
    // SAFETY: `state` holds an `F`, and is not used again.
    raw::guard::<Owner, ()>("drop", || unsafe { state.cast::<F>().drop_in_place() });
}
