//! Virtual topologies. A rank keeps its number: nothing is reordered.

mod cartesian;
mod dims;
mod graph;

use std::collections::HashMap;

use mortise_abi::Class;
use mortise_abi::coll::Neighbor;
use mortise_plugin::Result;

pub use self::cartesian::{Axis, Cartesian};
pub use self::dims::fill_dims;
pub use self::graph::{Adjacent, Edge, Graph};
use crate::PROC_NULL;
use crate::objects::{Comm, Group};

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
    fn new(shape: Shape, rank: usize) -> Self {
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

impl Comm {
    /// How many of its ranks `shape` takes.
    fn ranks_for(&self, shape: &Shape) -> Result<usize> {
        self.require_intra()?;
        let size = self.size() as usize;
        let needed = match shape {
            Shape::Cartesian(grid) => grid.size(),
            Shape::Graph(graph) => graph.ends().len(),
            Shape::Distributed(_) => size,
        };
        if needed > size {
            let message =
                format!("the topology has {needed} processes, but the communicator has {size}");
            return Err(Class::ARG.error(message));
        }
        Ok(needed)
    }

    /// The rank that this process would have in `shape`, if any.
    pub fn place_in(&self, shape: &Shape) -> Result<Option<usize>> {
        let (rank, ranks) = (self.rank() as usize, self.ranks_for(shape)?);
        Ok((rank < ranks).then_some(rank))
    }

    /// A communicator of as many of the lowest ranks as `shape` takes. All ranks call this.
    pub fn with_topology(&self, shape: Shape) -> Result<Option<Self>> {
        let members = self.group().iter().take(self.ranks_for(&shape)?);
        Ok(self.create(&Group::from_peers(members.collect()))?.map(|new| new.shaped(shape)))
    }

    /// Splits its `grid` into grids of the axes that `keep` marks.
    pub fn slice(&self, grid: &Cartesian, keep: &[bool]) -> Result<Option<Self>> {
        let (slice, number) = grid.slice(self.rank() as usize, keep);
        Ok(self.split(Some(number as u32), 0)?.map(|new| new.shaped(Shape::Cartesian(slice))))
    }

    fn shaped(self, shape: Shape) -> Self {
        self.set_topology(Topology::new(shape, self.rank() as usize).into());
        self
    }
}
