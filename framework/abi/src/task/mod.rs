//! Work that takes several steps: a component's future, which the host runs.
//!
//! Invariant: a [`Routine`] points to a future that never moves, beside the `poll` and `drop` for
//! its type. Only [`Routine::new`] pairs them, and its caller keeps the task's scratch memory and
//! the future's borrows alive until the routine is dropped.

mod turns;

use std::future::Future;
use std::pin::Pin;
use std::task::{Poll, Waker};

use abi_stable::StableAbi;
use mortise_plugin::{Cross, Result, interface, raw};

pub use self::turns::{Turn, Turns};
use crate::coll::{Call, CallShape, TeamRef};
use crate::{Buffer, Reduction, RequestId};

/// The host's side of one running future.
///
/// Each step that it starts returns a request, or [`RequestId::DONE`]. The future is polled again
/// whenever one ends. The task itself ends once the future has, and so have all its steps: until
/// then its scratch memory and the user's buffers stay alive.
#[interface(TaskRef)]
pub trait Task {
    /// The ranks that it runs among.
    fn team(&self) -> TeamRef;

    /// Memory that lives as long as the task, aligned to 64 bytes. Its content is arbitrary.
    fn scratch(&self, len: usize) -> Result<*mut u8>;

    /// Sends to the same task on rank `to`, of the remote group if there is one.
    ///
    /// # Safety
    /// `data` is readable and alive as long as the task.
    unsafe fn send(&self, to: u32, tag: u32, data: &Buffer) -> Result<RequestId>;

    /// Receives from the same task on rank `from`. A message that is too long fails the task at
    /// its end, not this step, so that no peer is left waiting.
    ///
    /// # Safety
    /// `into` is writable and alive as long as the task.
    unsafe fn receive(&self, from: u32, tag: u32, into: &Buffer) -> Result<RequestId>;

    /// `out = left op right`, for buffers of any layouts. `out` may be `left` or `right`.
    ///
    /// # Safety
    /// All three have the same length in whole items, and live as long as the task, as does `op`.
    unsafe fn reduce(
        &self,
        op: &Reduction,
        left: &Buffer,
        right: &Buffer,
        out: &Buffer,
    ) -> Result<RequestId>;

    /// Runs a collective on this task's team or on one made from it. Within one task, the members
    /// of a team start their collectives on it in the same order. `via` is empty, or asks for a
    /// `component` or a `component:algorithm`. It calls coll components.
    ///
    /// # Safety
    /// All that `call` points to lives as long as the task, and the host made `team`.
    unsafe fn collective(&self, team: &TeamRef, call: &Call, via: &str) -> Result<RequestId>;

    /// Has the next component down run this task's own collective. Every rank must do so.
    fn pass_down(&self) -> Result<RequestId>;

    /// Whether a step has ended. After `true` or an error the request is gone.
    fn has_ended(&self, step: RequestId) -> Result<bool>;

    /// Lets a step finish unobserved. If it fails, so does the task.
    fn detach(&self, step: RequestId);

    /// Asks for another poll although no step has ended, to look at shared memory again. Whoever
    /// writes there rings this process's doorbell. `moved` tells the host not to idle.
    fn poll_again(&self, moved: bool);

    /// What selection knew of this task's own collective.
    fn shape(&self) -> Result<CallShape>;

    /// The `component:algorithm` that `via` would run this task's own collective with, as a nested
    /// one; `None` if it cannot. A name that does not exist ends the job.
    fn offer(&self, via: &str) -> Result<Option<String>>;

    /// Whether the user chose what runs this task's own collective, by a parameter or a rule.
    fn is_named(&self) -> bool;
}

type RawPoll = <Result<bool> as Cross>::Raw;

/// A future as it crosses the boundary. It lives in its task's scratch memory.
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

unsafe extern "C" fn poll<Owner, F: Future<Output = Result<()>>>(state: *mut u8) -> RawPoll {
    // SAFETY: `state` holds an `F`, which never moves.
    let future = unsafe { Pin::new_unchecked(&mut *state.cast::<F>()) };
    // `Waker` has no stable ABI; the host knows when to poll from the task's steps.
    let step = || match future.poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result.map(|()| true),
        Poll::Pending => Ok(false),
    };
    raw::guard::<Owner, _>("an algorithm", step).into_raw()
}

unsafe extern "C" fn drop<Owner, F>(state: *mut u8) {
    // SAFETY: `state` holds an `F`, and is not used again.
    raw::guard::<Owner, ()>("drop", || unsafe { state.cast::<F>().drop_in_place() });
}
