//! Work that takes several steps: a component's future, which the host runs.

mod routine;
mod turns;

use mortise_plugin::{Error, Result, interface};

pub use self::routine::{Routine, Slot};
pub use self::turns::{Turn, Turns};
use crate::coll::{Call, CallShape, Choice, TeamRef};
use crate::{Buffer, Reduction, RequestId};

/// The host's side of one running future.
///
/// Each step that it starts returns a request, or [`RequestId::DONE`]. The future is polled again
/// whenever one ends. The task itself ends once the future has, and so have all its steps: until
/// then its scratch memory and the user's buffers stay alive.
#[interface(TaskRef)]
#[allow(unused_variables)]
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
    /// `component` or a `component:algorithm`, which knobs such as ` segment=8KiB` may follow. It
    /// calls coll components.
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

    /// As [`Task::offer`], on any team of the same ranks. It declines with the reason.
    fn select(&self, team: &TeamRef, via: &str) -> Result<Choice> {
        Err(too_old())
    }

    /// All that could run this task's own collective: first what each component would choose, by
    /// priority, and then the other algorithms. The list is equal on all ranks.
    fn candidates(&self) -> Result<Vec<Choice>> {
        Err(too_old())
    }

    /// What the text of a rule file chooses for this task's own collective. Errors name `source`.
    fn ruled(&self, rules: &str, source: &str) -> Result<Option<Choice>> {
        Err(too_old())
    }

    /// Has `via` run this task's own collective or, if it cannot, the components by priority. Only
    /// a blocking call stays [ordered](CallShape::ordered).
    ///
    /// As the first step of a task that sends nothing itself, it matches a rank on which `via` is
    /// [pinned](Task::pin). So ranks need not pin between the same two calls.
    fn hand_over(&self, via: &str) -> Result<RequestId> {
        Err(too_old())
    }

    /// For a [chooser](crate::addon::Addon::chooser): this team's later calls of this operation and
    /// form, of `least` to `most` bytes, go straight to `via`. They are
    /// [counted](crate::HostServices::pinned_calls) under `label`, which is not zero.
    fn pin(&self, least: usize, most: usize, via: &str, label: u64) -> Result<()> {
        Err(too_old())
    }
}

fn too_old() -> Error {
    Error::other("this Mortise is too old to let an add-on choose algorithms")
}
