//! topo/bisect: maps a topology onto the machine from the outside in.
//!
//! It divides the vertices among the nodes, then each node's among its packages, and so on. Each
//! division is a recursive bisection, and is used only if it cuts less than the ranks' own order.

#![forbid(unsafe_code)]

mod bisection;
mod graph;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use graph::Graph;
use mortise_sdk::topo::{Axis, Edge, Place, Topo, cut_weights};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Choice, Host, Params, Result, component};

component! {
    /// Keeps neighbours on one node, package and cache, by recursive bisection.
    topo, "bisect", priority = 30, open = |_: &Host, bisect: Bisect| Ok(bisect)
}

/// In the order of [`Place::LEVELS`].
#[derive(Choice, Clone, Copy)]
enum Level {
    Node,
    Package,
    Numa,
    L3cache,
    L2cache,
    Core,
}

#[derive(Params)]
struct Bisect {
    /// The smallest part of the machine for whose sake ranks are reordered.
    #[param(default = "l3cache", agreed)]
    level: Level,
}

impl Topo for Bisect {
    fn map(&self, axes: &[Axis], edges: &[Edge], places: &[Place]) -> Result<Vec<u32>> {
        let unchanged: Vec<_> = (0..places.len() as u32).collect();
        let mut mapper =
            Mapper { axes, places, deepest: self.level as usize, ranks: unchanged.clone() };
        mapper.assign(&Graph::new(places.len(), edges), &unchanged, 0);
        debug!(
            "the weight between nodes is {}, and would be {} without reordering",
            cut_weights(edges, places, &mapper.ranks)[0],
            cut_weights(edges, places, &unchanged)[0]
        );
        Ok(mapper.ranks)
    }
}

struct Mapper<'a> {
    axes: &'a [Axis],
    places: &'a [Place],
    deepest: usize,
    /// By vertex.
    ranks: Vec<u32>,
}

impl Mapper<'_> {
    /// Gives the vertices of `graph` to `ranks`, which ascend and share every part above `level`.
    fn assign(&mut self, graph: &Graph, ranks: &[u32], level: usize) {
        if level > self.deepest || ranks.len() < 3 {
            for (vertex, rank) in graph.vertices.iter().zip(ranks) {
                self.ranks[*vertex as usize] = *rank;
            }
            return;
        }
        // For each part of the machine, the positions of its ranks.
        let mut parts = BTreeMap::<u32, Vec<usize>>::new();
        for (position, rank) in ranks.iter().enumerate() {
            parts.entry(self.places[*rank as usize].parts[level]).or_default().push(position);
        }
        let parts: Vec<_> = parts.into_values().collect();
        let mut shares = graph.split(&parts);
        if 1 < parts.len() && parts.len() < ranks.len() {
            let sizes: Vec<_> = parts.iter().map(Vec::len).collect();
            let inside = |shares: &[Graph]| shares.iter().map(Graph::weight).sum::<i64>();
            // A ragged cut may be the lightest, and yet spoil the later ones. So a grid tries both kinds.
            for straight in [true, false].into_iter().skip(self.axes.is_empty().into()) {
                let divided = self.divide(graph.clone(), &sizes, straight);
                if inside(&divided) > inside(&shares) {
                    shares = divided;
                }
            }
        }
        for (share, part) in shares.iter().zip(parts) {
            let ranks: Vec<_> = part.iter().map(|position| ranks[*position]).collect();
            self.assign(share, &ranks, level + 1);
        }
    }

    /// Cuts `graph` into pieces of these sizes.
    fn divide(&self, graph: Graph, sizes: &[usize], straight: bool) -> Vec<Graph> {
        if sizes.len() == 1 {
            return vec![graph];
        }
        // Nine pieces are cut as three and six, not four and five, so that a grid's cuts stay straight.
        let factor = largest_prime_factor(sizes.len());
        let (first, second) = sizes.split_at(sizes.len() / factor * (factor / 2));
        let halves =
            graph.split(&bisection::bisect(&graph, first.iter().sum(), self.axes, straight));
        let pieces = halves.into_iter().zip([first, second]);
        pieces.flat_map(|(half, sizes)| self.divide(half, sizes, straight)).collect()
    }
}

fn largest_prime_factor(number: usize) -> usize {
    let smallest = (2..=number.isqrt()).find(|factor| number.is_multiple_of(*factor));
    smallest.map_or(number, |factor| largest_prime_factor(number / factor))
}
