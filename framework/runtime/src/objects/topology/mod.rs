//! Virtual topologies.

mod cartesian;
mod dims;
mod graph;

use std::collections::HashMap;

use mortise_abi::coll::Neighbor;

pub use self::cartesian::{Axis, Cartesian};
pub use self::dims::fill_dims;
pub use self::graph::{Adjacent, Edge, Graph};
use crate::PROC_NULL;

pub enum Shape {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(Adjacent),
}

/// A shape as one rank sees it.
pub struct Topology {
    pub shape: Shape,
    sources: Vec<Neighbor>,
    destinations: Vec<Neighbor>,
}

impl Topology {
    pub(crate) fn new(shape: Shape, rank: usize) -> Self {
        let ranks = |edges: &[Edge]| numbered(edges.iter().map(|edge| edge.rank));
        let (sources, destinations) = match &shape {
            // What is sent downwards arrives from above, so a source has the opposite direction's tag.
            Shape::Cartesian(grid) => (directed(grid, rank, 1), directed(grid, rank, 0)),
            Shape::Graph(graph) => {
                let both = numbered(graph.neighbors(rank).iter().copied());
                (both.clone(), both)
            }
            Shape::Distributed(own) => (ranks(&own.sources), ranks(&own.destinations)),
        };
        Self { shape, sources, destinations }
    }

    /// The sources and the destinations of its collectives.
    pub fn neighbors(&self) -> (&[Neighbor], &[Neighbor]) {
        (&self.sources, &self.destinations)
    }
}

fn directed(grid: &Cartesian, rank: usize, flip: u32) -> Vec<Neighbor> {
    let neighbor = |(rank, direction): (Option<usize>, u32)| Neighbor {
        rank: rank.map_or(PROC_NULL, |rank| rank as i32),
        tag: direction ^ flip,
    };
    grid.neighbors(rank).into_iter().zip(0..).map(neighbor).collect()
}

/// Several edges between two ranks match in the order in which each end lists them.
fn numbered(ranks: impl Iterator<Item = usize>) -> Vec<Neighbor> {
    let mut seen = HashMap::new();
    let mut tag = |rank| *seen.entry(rank).and_modify(|count| *count += 1).or_default();
    ranks.map(|rank| Neighbor { rank: rank as i32, tag: tag(rank) }).collect()
}
