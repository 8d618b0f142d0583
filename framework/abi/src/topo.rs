//! `topo`: which process takes which place in a virtual topology.
//!
//! A component is a pure function. The host asks it when a program allows reordering, checks that
//! the answer is a permutation, and renumbers the ranks.

#![forbid(unsafe_code)]

use abi_stable::StableAbi;
use mortise_plugin::{Result, interface};

use crate::Distance;

/// One dimension of a Cartesian topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Axis {
    /// At least 1.
    pub len: u32,
    pub periodic: bool,
}

/// The vertex `from` sends to the vertex `to`. A pair may have several edges, and a vertex one to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    /// The program's measure of the traffic; 1 if it gave none.
    pub weight: u32,
}

/// Where a process runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Place {
    /// For each of [`Place::LEVELS`], the lowest rank that shares that part of the machine with it.
    /// A process that is not bound within one such part shares none, and has its own rank there.
    pub parts: [u32; 6],
}

impl Place {
    /// The parts of a machine, from the outside in. Sharing one includes sharing those before it.
    pub const LEVELS: [Distance; 6] = [
        Distance::NODE,
        Distance::PACKAGE,
        Distance::NUMA,
        Distance::L3_CACHE,
        Distance::L2_CACHE,
        Distance::CORE,
    ];

    /// A number that is equal for the processes of one node.
    pub fn node(&self) -> u32 {
        self.parts[0]
    }
}

mortise_plugin::plain!(Axis, Edge, Place);

/// A way to map a topology onto the machine.
#[interface(TopoRef)]
pub trait Topo {
    /// For each vertex, the rank that is to take it; or it [declines](mortise_plugin::Error::declined).
    ///
    /// There are as many vertices as `places`, which are listed by rank. Without reordering, vertex `i`
    /// goes to rank `i`. `axes` is empty unless the vertices are a grid, in row-major order; `edges`
    /// then joins each to its neighbours. Equal arguments must give equal answers, on any rank.
    fn map(&self, axes: &[Axis], edges: &[Edge], places: &[Place]) -> Result<Vec<u32>>;
}

/// For each of [`Place::LEVELS`], the weight of the edges that leave a part, if vertex `i` goes to
/// `ranks[i]`. Of two mappings, the one whose array compares as less is the better.
pub fn cut_weights(edges: &[Edge], places: &[Place], ranks: &[u32]) -> [u64; 6] {
    let part = |vertex: u32, level: usize| places[ranks[vertex as usize] as usize].parts[level];
    std::array::from_fn(|level| {
        let cut = edges.iter().filter(|edge| part(edge.from, level) != part(edge.to, level));
        cut.map(|edge| u64::from(edge.weight)).sum()
    })
}

/// Whether `ranks` holds each number below `count` once.
pub fn is_permutation(ranks: &[u32], count: usize) -> bool {
    let mut is_free = vec![true; count];
    let take = |rank: &u32| is_free.get_mut(*rank as usize).is_some_and(std::mem::take);
    ranks.len() == count && ranks.iter().all(take)
}

mpi_framework! {
    /// Reorders the ranks of Cartesian and graph communicators.
    Framework, "topo", version 1, TopoRef
}
