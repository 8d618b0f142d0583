//! Small names for processes, their distances, message spaces and requests.

use std::fmt;

use abi_stable::StableAbi;

/// A process, by its place in this process's table of peers. The table only grows, and starts
/// with the ranks of `MPI_COMM_WORLD` in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
#[repr(transparent)]
pub struct Peer(pub u32);

impl Peer {
    /// For use as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0)
    }
}

/// How far apart two processes are: the smallest part of the machine that holds both. It is ordered
/// from near to far, and sharing one part includes sharing the larger ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
#[repr(transparent)]
pub struct Distance(u8);

impl Distance {
    pub const SELF: Self = Self(0);
    pub const CORE: Self = Self(16);
    pub const L2_CACHE: Self = Self(32);
    pub const L3_CACHE: Self = Self(48);
    pub const NUMA: Self = Self(64);
    pub const PACKAGE: Self = Self(80);
    /// Also that of processes that are not bound, or of which nothing more is known.
    pub const NODE: Self = Self(96);
    pub const NETWORK: Self = Self(112);

    /// Its name, as in `mpirun --map-by`.
    pub fn name(self) -> &'static str {
        let names = ["self", "core", "l2cache", "l3cache", "numa", "package", "node", "network"];
        names.get(usize::from(self.0 / 16)).copied().unwrap_or("unknown")
    }
}

/// A space of messages that match only each other. It is a hash, so ranks agree on a new one
/// without talking, and its bits are evenly spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
#[repr(transparent)]
pub struct Context(pub u64);

impl Context {
    /// The child named by `label`. Different labels give different children.
    #[inline]
    #[must_use]
    pub const fn derive(self, label: u64) -> Self {
        // Each step is a bijection of 64-bit words.
        let mut bits = self.0 ^ label.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    /// The descendant named by `name`.
    #[must_use]
    pub fn derive_named(self, name: &str) -> Self {
        name.bytes()
            .fold(self.derive(name.len() as u64), |context, byte| context.derive(byte.into()))
    }
}

/// A request that the host owns. Numbers are small, never zero, and used again after completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
#[repr(transparent)]
pub struct RequestId(pub u32);

impl RequestId {
    /// Stands for work that was finished before it needed a request.
    pub const DONE: Self = Self(0);
}

mortise_plugin::plain!(Peer, Context, Distance, RequestId);
