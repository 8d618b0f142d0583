//! The collective operations.

use std::fmt;

use abi_stable::StableAbi;

/// A collective operation, numbered as in Open MPI's rule files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
#[repr(transparent)]
pub struct Operation(u8);

macro_rules! operations {
    ($($constant:ident = $number:literal, $name:literal;)*) => {
        impl Operation {
            $(pub const $constant: Self = Self($number);)*

            /// All of them, by number.
            pub const ALL: &[Self] = &[$(Self::$constant),*];
            const NAMES: &[&str] = &[$($name),*];
        }
    };
}

operations! {
    ALLGATHER = 0, "allgather";
    ALLGATHERV = 1, "allgatherv";
    ALLREDUCE = 2, "allreduce";
    ALLTOALL = 3, "alltoall";
    ALLTOALLV = 4, "alltoallv";
    ALLTOALLW = 5, "alltoallw";
    BARRIER = 6, "barrier";
    BCAST = 7, "bcast";
    EXSCAN = 8, "exscan";
    GATHER = 9, "gather";
    GATHERV = 10, "gatherv";
    REDUCE = 11, "reduce";
    REDUCE_SCATTER = 12, "reduce_scatter";
    REDUCE_SCATTER_BLOCK = 13, "reduce_scatter_block";
    SCAN = 14, "scan";
    SCATTER = 15, "scatter";
    SCATTERV = 16, "scatterv";
    NEIGHBOR_ALLGATHER = 17, "neighbor_allgather";
    NEIGHBOR_ALLGATHERV = 18, "neighbor_allgatherv";
    NEIGHBOR_ALLTOALL = 19, "neighbor_alltoall";
    NEIGHBOR_ALLTOALLV = 20, "neighbor_alltoallv";
    NEIGHBOR_ALLTOALLW = 21, "neighbor_alltoallw";
}

impl Operation {
    /// Its number, which is its place in [`Operation::ALL`].
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// Its name in parameters and rules, such as `reduce_scatter`.
    pub fn name(self) -> &'static str {
        Self::NAMES.get(self.index()).copied().unwrap_or("unknown")
    }

    /// Whether it combines data with a reduction.
    pub fn reduces(self) -> bool {
        let whole = [Self::ALLREDUCE, Self::REDUCE, Self::SCAN, Self::EXSCAN];
        whole.contains(&self) || [Self::REDUCE_SCATTER, Self::REDUCE_SCATTER_BLOCK].contains(&self)
    }

    /// Whether each rank knows only its own part of a call's size: in gatherv, scatterv, alltoallv,
    /// alltoallw and the neighbourhood collectives.
    #[inline(always)]
    pub const fn has_local_size(self) -> bool {
        matches!(self, Self::GATHERV | Self::SCATTERV | Self::ALLTOALLV | Self::ALLTOALLW)
            || self.0 >= Self::NEIGHBOR_ALLGATHER.0
    }

    /// The operation with that name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|operation| operation.name() == name)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
