//! Gives each node a compact piece of a grid, and consecutive vertices of any other graph.

#![forbid(unsafe_code)]

use mortise_sdk::topo::{Axis, Edge, Place, Topo, cut_weights};
use mortise_sdk::{Host, Params, Result, component};

component! {
    /// Deals a grid out to the nodes in strips.
    topo, "template", priority = 60, open = |_: &Host, strips: Strips| Ok(strips)
}

#[derive(Params)]
struct Strips {
    /// Vertices across a strip, along the grid's last axis.
    #[param(default = 2, range = "1..", agreed)]
    width: u32,
}

impl Topo for Strips {
    fn map(&self, axes: &[Axis], edges: &[Edge], places: &[Place]) -> Result<Vec<u32>> {
        let unchanged: Vec<u32> = (0..places.len() as u32).collect();
        // Neighbours in the first list are near in the machine, and in the second near in the grid.
        let (mut ranks, mut vertices) = (unchanged.clone(), unchanged.clone());
        ranks.sort_by_key(|&rank| places[rank as usize].parts);
        if let Some(last) = axes.last() {
            vertices.sort_by_key(|vertex| vertex % last.len / self.width);
        }
        let mut mapping = unchanged.clone();
        for (vertex, rank) in vertices.into_iter().zip(ranks) {
            mapping[vertex as usize] = rank;
        }
        let cost = |mapping: &[u32]| cut_weights(edges, places, mapping);
        Ok(if cost(&mapping) < cost(&unchanged) { mapping } else { unchanged })
    }
}
