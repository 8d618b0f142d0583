//! What to run.

use mortise_abi::coll::{Form, Operation};
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

use crate::Arithmetic;
use crate::memory::Guard;
use crate::numbers::Numbers;

/// Bytes of one element of [`Case::new`].
pub const ELEMENT: usize = size_of::<u32>();

/// One collective call. Start from [`Case::new`].
#[derive(Clone, Debug)]
pub struct Case {
    pub operation: Operation,
    /// Elements in a vector, or in each block. In a `v` or `w` form, the most in a block.
    pub count: usize,
    /// Whether a `v` or `w` form has seeded counts, some of them zero, at shuffled places.
    pub uneven: bool,
    /// Counted among all [members](Case::members), also on an intercommunicator.
    pub root: usize,
    /// Ignored where MPI has no such form.
    pub in_place: bool,
    pub form: Form,
    pub arithmetic: Arithmetic,
    /// Each buffer has a seeded datatype of the same signature, most of them with gaps. A
    /// reduction has one such type on all ranks.
    pub mixed_types: bool,
    /// The type of the elements, unless the arithmetic needs another.
    pub element: Predefined,
    /// If it is above 1, every datatype is so many elements in a row. It divides `count`.
    pub item: usize,
    /// With a guard, buffers are read-only where MPI says so, and out of reach once their call has
    /// ended. A component that touches what it must not then crashes.
    pub guard: Guard,
    /// By what part of its size a real result may be off, beyond rounding.
    pub tolerance: f64,
    /// The ranks of the machine that take part, in their order in the communicator; empty for all.
    pub members: Vec<usize>,
    pub among: Among,
    /// How many times it runs, with new data. Nonblocking calls all run at once; a persistent one
    /// is started again.
    pub calls: usize,
    /// Chooses the data, the counts and the datatypes.
    pub seed: u64,
}

/// The communicator.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Among {
    /// All ranks.
    World,
    /// An intercommunicator between the first so many ranks and the rest.
    TwoGroups(usize),
    /// A Cartesian grid of all ranks: each dimension's length, and whether it is periodic.
    Grid(Vec<(usize, bool)>),
    /// A distributed graph: the destinations of each rank, which may repeat.
    Graph(Vec<Vec<usize>>),
}

impl Case {
    /// One blocking call on all ranks, with plain integers and rank 0 as any root.
    pub fn new(operation: Operation, count: usize) -> Self {
        Self {
            operation,
            count,
            uneven: false,
            root: 0,
            in_place: false,
            form: Form::Blocking,
            arithmetic: Arithmetic::Sum,
            mixed_types: false,
            element: Predefined::Uint32,
            item: 1,
            guard: Guard::None,
            tolerance: 0.0,
            members: Vec::new(),
            among: Among::World,
            calls: 1,
            seed: 0,
        }
    }

    /// A call on `ranks` ranks in which `seed` chooses all else: the count, which is often zero
    /// or less than `ranks`, the root, the form, the arithmetic, the datatypes and in place.
    pub fn seeded(operation: Operation, ranks: usize, seed: u64) -> Self {
        use Arithmetic::{FloatSum, NonCommutative, Sum, UserSum};
        let mut random = crate::rng(seed, [operation.index(), ranks]);
        Self {
            count: [0, 1, 2, 6, 7, 30, 6 * ranks + 6, 301][random.usize(..8)],
            uneven: random.usize(..4) != 0,
            root: random.usize(..ranks),
            in_place: random.usize(..2) == 0,
            form: [Form::Blocking, Form::Nonblocking, Form::Persistent][random.usize(..3)],
            arithmetic: [Sum, FloatSum, UserSum, NonCommutative][random.usize(..4)],
            mixed_types: random.usize(..2) == 0,
            calls: 1 + random.usize(..2),
            seed,
            ..Self::new(operation, 0)
        }
    }

    /// How many blocks of [`Case::count`] elements make the size that rules measure.
    pub fn blocks(&self, ranks: usize) -> usize {
        let name = self.operation.name();
        let has_blocks = ["gather", "scatter", "alltoall"].iter().any(|word| name.contains(word));
        if has_blocks && !self.is_neighborhood() { ranks } else { 1 }
    }

    /// Its data, on so many ranks.
    pub fn numbers(&self, ranks: usize) -> Numbers {
        let numbers = match self.arithmetic.builtin() {
            _ if !self.reduces() => Numbers::exact(self.element, Builtin::Replace, 1),
            Some(op) => Numbers::exact(self.element, op, ranks),
            None => return Numbers::exact(Predefined::Uint32, Builtin::Sum, ranks),
        };
        match self.reduces() && self.arithmetic == Arithmetic::FloatSum {
            true if !numbers.is_real() => {
                Numbers { element: Predefined::Float, ..numbers }.rounding(self.tolerance)
            }
            false if self.tolerance == 0.0 || !numbers.is_real() => numbers,
            _ => numbers.rounding(self.tolerance),
        }
    }

    /// How many ranks take part, of the machine's.
    pub(crate) fn size(&self, ranks: usize) -> usize {
        if self.members.is_empty() { ranks } else { self.members.len() }
    }

    /// The machine's rank of the member `rank`.
    pub(crate) fn member(&self, rank: usize) -> usize {
        self.members.get(rank).copied().unwrap_or(rank)
    }

    pub(crate) fn reduces(&self) -> bool {
        self.operation.reduces()
    }

    /// Whether blocks have counts of their own.
    pub(crate) fn has_counts(&self) -> bool {
        self.operation.name().ends_with(['v', 'w']) || self.operation == Operation::REDUCE_SCATTER
    }

    pub(crate) fn is_neighborhood(&self) -> bool {
        self.operation >= Operation::NEIGHBOR_ALLGATHER
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.in_place && !self.is_neighborhood() && !matches!(self.among, Among::TwoGroups(_))
    }

    /// An error unless MPI has such a call on `ranks` ranks.
    pub(crate) fn validate(&self, ranks: usize) -> Result<()> {
        let distinct = std::collections::BTreeSet::from_iter(&self.members);
        let has_strangers = distinct.last().is_some_and(|last| **last >= ranks);
        let (ranks, numbers) = (self.size(ranks), self.numbers(self.size(ranks)));
        let has_topology = matches!(self.among, Among::Grid(_) | Among::Graph(_));
        let scans = matches!(self.operation, Operation::SCAN | Operation::EXSCAN);
        let fault = match &self.among {
            _ if self.root >= ranks => "the root is not one of the ranks",
            _ if has_strangers || distinct.len() < self.members.len() => {
                "the members are not distinct ranks of the machine"
            }
            _ if !numbers.op.applies_to(numbers.element) => "the operation is not for that type",
            _ if self.item == 0 || !self.count.is_multiple_of(self.item) => {
                "the count is no multiple of the item"
            }
            _ if self.calls == 0 => "there are no calls",
            _ if self.is_neighborhood() && !has_topology => "it needs a topology",
            Among::TwoGroups(_) if scans => "an intercommunicator has no scans",
            Among::TwoGroups(split) if !(1..ranks).contains(split) => "one group is empty",
            Among::Grid(dimensions)
                if dimensions.iter().map(|d| d.0).product::<usize>() != ranks =>
            {
                "the grid does not have a place for each rank"
            }
            Among::Graph(edges)
                if edges.len() != ranks || edges.concat().iter().any(|&to| to >= ranks) =>
            {
                "the graph is not one of these ranks"
            }
            _ => return Ok(()),
        };
        Err(Error::other(format!("cannot simulate this {} on {ranks} ranks", self.operation))
            .because(fault))
    }
}
