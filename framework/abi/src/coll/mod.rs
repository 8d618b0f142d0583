//! `coll`: collective operations.

mod call;
mod choice;
mod knobs;
mod operation;

use abi_stable::StableAbi;
use mortise_plugin::{Error, Result, Text, interface};

pub use self::call::{Call, Neighbor, Root, Side, Signature, Tuning};
pub use self::choice::Choice;
pub use self::knobs::Knobs;
pub use self::operation::Operation;
use crate::task::{Slot, TaskRef};
use crate::{Context, Peer};

/// Which part of a two-level collective a team is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
#[repr(transparent)]
pub struct Level(u8);

impl Level {
    /// A whole communicator.
    pub const GLOBAL: Self = Self(0);
    /// The ranks of one node.
    pub const INTRA_NODE: Self = Self(1);
    /// One rank from each node.
    pub const INTER_NODE: Self = Self(2);
}

/// What selection may know of a team. It is equal on all its ranks, but for an
/// intercommunicator's two sizes, which change places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
#[repr(C)]
pub struct TeamShape {
    pub size: u32,
    /// Zero unless it is an intercommunicator.
    pub remote_size: u32,
    /// How many nodes the local group spans.
    pub nodes: u32,
    pub level: Level,
    /// All are on one node, and plain shared memory carries their messages.
    pub shares_memory: bool,
}

/// How the user asked for a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
#[repr(u8)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// What selection may know of a call. It is equal on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
#[repr(C)]
pub struct CallShape {
    /// The data of the whole operation, as rules measure it: the vector of a bcast or a
    /// reduction, else all of one rank's blocks together. If the operation
    /// [has a local size](Operation::has_local_size), it is zero unless a rule asks for it, and then
    /// it is what the ranks last agreed on, which may not be the size of this call.
    pub bytes: usize,
    /// Bytes of one item of a reduction; else 1.
    pub item: usize,
    pub operation: Operation,
    pub form: Form,
    /// False only for a reduction whose operands must keep their order.
    pub commutative: bool,
    /// All ranks start this team's `ordered` calls in one order. Persistent calls are not
    /// ordered, and nor are the steps of nonblocking ones.
    pub ordered: bool,
}

/// What an algorithm requires of a call. The host never starts it otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct Needs(u32);

impl Needs {
    pub const NOTHING: Self = Self(0);
    pub const COMMUTATIVE: Self = Self(1);
    pub const POWER_OF_TWO: Self = Self(1 << 1);
    pub const EVEN_RANKS: Self = Self(1 << 2);
    pub const TWO_RANKS: Self = Self(1 << 3);
    /// See [`CallShape::ordered`].
    pub const ORDERED: Self = Self(1 << 4);

    /// Both.
    #[must_use]
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The first need that the call does not meet, in words that follow "it needs".
    pub fn unmet(self, team: &TeamShape, call: &CallShape) -> Option<&'static str> {
        [
            (Self::COMMUTATIVE, call.commutative, "a commutative operation"),
            (Self::POWER_OF_TWO, team.size.is_power_of_two(), "a power of two of ranks"),
            (Self::EVEN_RANKS, team.size.is_multiple_of(2), "an even number of ranks"),
            (Self::TWO_RANKS, team.size == 2, "exactly two ranks"),
            (Self::ORDERED, call.ordered, "calls that start in the same order on all ranks"),
        ]
        .into_iter()
        .find_map(|(need, met, words)| (self.0 & need.0 != 0 && !met).then_some(words))
    }
}

/// One way to do one operation.
#[derive(Clone, Debug, StableAbi)]
#[repr(C)]
pub struct AlgorithmInfo {
    pub name: Text,
    pub operation: Operation,
    /// What `coll_<component>_<operation>_algorithm` takes in place of the name; from 1.
    pub number: u32,
    pub needs: Needs,
}

impl AlgorithmInfo {
    /// Numbers each operation's algorithms in their order.
    pub fn numbered(algorithms: impl Iterator<Item = (Text, Operation, Needs)>) -> Vec<Self> {
        let mut counts = [0; Operation::ALL.len()];
        let number = |(name, operation, needs): (_, Operation, _)| {
            counts[operation.index()] += 1;
            Self { name, operation, number: counts[operation.index()], needs }
        };
        algorithms.map(number).collect()
    }
}

mortise_plugin::plain!(Level, TeamShape, CallShape, AlgorithmInfo);

/// The ranks that a collective runs among: a communicator, or some of its ranks.
#[interface(TeamRef)]
#[allow(unused_variables)]
pub trait Team {
    /// Its size and layout.
    fn shape(&self) -> TeamShape;

    /// This process's rank.
    fn rank(&self) -> u32;

    /// The process that has `rank` in the local group.
    fn peer(&self, rank: u32) -> Peer;

    /// Some ranks of the local group, this one among them, as a team in that order. It needs no
    /// messages: the members just pass the same arguments. Make it once and keep it.
    fn subset(&self, ranks: &[u32], level: Level) -> Result<TeamRef>;

    /// A name for it that is equal on all its ranks, and that no other team of theirs has.
    fn context(&self) -> Context;

    /// What the library itself is calling collectives on it for, such as `MPI_Finalize`; `None`
    /// while they are the program's.
    fn errand(&self) -> Option<String>;

    /// The processes of an intercommunicator's remote group, by rank.
    fn remote_peers(&self) -> Vec<Peer> {
        Vec::new()
    }

    /// The same ranks, with components that are opened anew under `settings`: words such as
    /// `coll_sm_flat_size=1k`. As for [`Team::subset`], all pass the same, and keep the result.
    fn with_settings(&self, settings: &str) -> Result<TeamRef> {
        Err(Error::declined("this host cannot change a team's settings"))
    }
}

/// An open coll component. An algorithm is named by its index in `algorithms`.
///
/// For each call the host asks, in this order: an algorithm that the user forced; the user's
/// rules; then each component by priority, first its default rules and then its algorithms in
/// their order. The first whose needs are met and that `accepts` runs. All ranks must come to the
/// same answer, so `serves` and `accepts` use only their arguments and agreed parameters.
#[interface(CollRef)]
pub trait Coll {
    /// All that it has.
    fn algorithms(&self) -> Result<Vec<AlgorithmInfo>>;

    /// The text of a rule file that says which to use when, or nothing.
    fn default_rules(&self) -> String;

    /// Agrees to work on such a team, or [declines](mortise_plugin::Error::declined).
    fn serves(&self, team: &TeamShape) -> Result<()>;

    /// Agrees to run such a call with `algorithm`, or declines.
    fn accepts(&self, algorithm: u32, team: &TeamShape, call: &CallShape) -> Result<()>;

    /// Its state for one team. It is made at the first call that needs it, without messages.
    fn attach(&self) -> Result<ModuleRef>;

    /// The knobs that `algorithm` takes. A rule that sets another is an error.
    fn knobs(&self, _algorithm: u32) -> Knobs {
        Knobs::ALL
    }
}

/// A coll component on one team.
#[interface(ModuleRef)]
pub trait Module {
    /// Makes the future that runs `call` in `slot`, and polls it once. Returns whether that was its
    /// end. If not, the host polls the slot's routine as needed. The future may look at shared
    /// memory `spins` times in a row before it gives way to the host's progress.
    ///
    /// # Safety
    /// `call` is for the algorithm's operation, and `slot` is the task's and is empty. The call, its
    /// buffers, `task` and this module outlive the routine, and the buffers and this module outlive
    /// the task.
    unsafe fn run(
        &self,
        algorithm: u32,
        call: &Call<'_>,
        task: &TaskRef,
        slot: &Slot,
        spins: u32,
    ) -> Result<bool>;
}

mpi_framework! {
    /// Runs collective operations.
    Framework, "coll", version 2, CollRef, ModuleRef, TeamRef, TaskRef
}
