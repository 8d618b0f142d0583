//! Work that takes several steps: a component's future, which the host runs.

mod routine;
mod turns;

use mortise_plugin::{Result, interface};

pub use self::routine::{Routine, Slot};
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
    /// All that `call` points to lives as long as the task.
    unsafe fn collective(&self, team: &TeamRef, call: &Call<'_>, via: &str) -> Result<RequestId>;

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

    /// Polls the btls up to `spins` times in a row, until `step` has ended. It does nothing unless the
    /// step is a message through shared memory. It calls the pml, windows and their wrappers.
    fn spin_on(&self, _step: RequestId, _spins: u32) {}
}
