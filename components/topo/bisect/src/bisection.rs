//! Cuts a graph in two sides of given sizes, with little weight between them.
//!
//! It makes a few first cuts: across each axis of a grid, or by growing one side from a seed. It
//! refines each by moving vertices, as Fiduccia and Mattheyses do, and takes the best.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use mortise_sdk::topo::Axis;

use crate::graph::Graph;

/// Passes of refinement, at most.
const PASSES: usize = 8;

/// A pass ends after this many swaps that have found no better cut.
const FRUITLESS_SWAPS: usize = 64;

/// The vertices of each side, ascending. The first has `size` of them. With `straight`, a cut between two
/// planes of the grid beats any other.
pub fn bisect(graph: &Graph, size: usize, axes: &[Axis], straight: bool) -> [Vec<usize>; 2] {
    let (mut cuts, mut planes) = (vec![Cut::of(graph, 0..size)], Vec::new());
    let mut stride = 1;
    for axis in axes.iter().rev().filter(|axis| axis.len > 1) {
        let mut order: Vec<_> = (0..graph.len()).collect();
        let coordinate = |vertex: &usize| graph.vertices[*vertex] / stride % axis.len;
        order.sort_by_key(coordinate);
        let is_plane = straight && coordinate(&order[size - 1]) != coordinate(&order[size]);
        let list = if is_plane { &mut planes } else { &mut cuts };
        list.push(Cut::of(graph, order.into_iter().take(size)));
        stride *= axis.len;
    }
    if axes.is_empty() {
        let edge = graph.farthest_from(0);
        let seeds = [0, edge, graph.farthest_from(edge), graph.len() / 2];
        cuts.extend(seeds.map(|seed| Cut::grown(graph, seed, size)));
    }
    let cuts =
        if planes.is_empty() { cuts.into_iter().map(Cut::refined).collect() } else { planes };
    let best = cuts.into_iter().min_by_key(|cut| cut.weight).expect("there is a first cut");
    // Programs often expect rank 0 to stay rank 0, and between equal halves that costs nothing.
    let first = best.is_first[0] || 2 * size != graph.len();
    [first, !first].map(|side| (0..graph.len()).filter(|at| best.is_first[*at] == side).collect())
}

/// Vertices by falling gain, and the earliest entry among equals. An entry is stale once its gain is.
#[derive(Default)]
struct Queue {
    entries: BinaryHeap<(i64, Reverse<usize>, usize)>,
    pushed: usize,
}

impl Queue {
    fn push(&mut self, cut: &Cut<'_>, vertex: usize) {
        self.pushed += 1;
        self.entries.push((cut.gains[vertex], Reverse(self.pushed), vertex));
    }

    fn pop(&mut self, cut: &Cut<'_>, may_move: impl Fn(usize) -> bool) -> Option<usize> {
        let mut entries = std::iter::from_fn(|| self.entries.pop());
        entries
            .find(|&(gain, _, vertex)| gain == cut.gains[vertex] && may_move(vertex))
            .map(|it| it.2)
    }
}

struct Cut<'a> {
    graph: &'a Graph,
    is_first: Vec<bool>,
    /// By how much `weight` falls if a vertex changes sides.
    gains: Vec<i64>,
    weight: i64,
}

impl<'a> Cut<'a> {
    fn of(graph: &'a Graph, first: impl Iterator<Item = usize>) -> Self {
        let loss = |edges: &Vec<(usize, i64)>| -edges.iter().map(|edge| edge.1).sum::<i64>();
        let gains = graph.neighbors.iter().map(loss).collect();
        let mut cut = Self { graph, is_first: vec![false; graph.len()], gains, weight: 0 };
        first.for_each(|vertex| cut.flip(vertex));
        cut
    }

    /// The first side starts at `seed`, and always takes the neighbour that costs least.
    fn grown(graph: &'a Graph, seed: usize, size: usize) -> Self {
        let (mut cut, mut frontier) = (Self::of(graph, 0..0), Queue::default());
        let mut seeds = (seed..graph.len()).chain(0..seed);
        for _ in 0..size {
            let is_free = |vertex: usize| !cut.is_first[vertex];
            let next = frontier.pop(&cut, is_free).or_else(|| seeds.find(|seed| is_free(*seed)));
            let vertex = next.expect("the other side is not empty");
            cut.flip(vertex);
            graph.neighbors[vertex].iter().for_each(|(other, _)| frontier.push(&cut, *other));
        }
        cut
    }

    fn flip(&mut self, vertex: usize) {
        self.weight -= self.gains[vertex];
        self.gains[vertex] *= -1;
        self.is_first[vertex] ^= true;
        for &(other, weight) in &self.graph.neighbors[vertex] {
            let is_joined = self.is_first[other] == self.is_first[vertex];
            self.gains[other] += if is_joined { -2 * weight } else { 2 * weight };
        }
    }

    fn refined(mut self) -> Self {
        for _ in 0..PASSES {
            if !self.improve() {
                break;
            }
        }
        self
    }

    /// Swaps the best pair of vertices that have not moved yet, even at a loss, and in the end goes
    /// back to the best cut on that way. Returns whether that is better than the first.
    fn improve(&mut self) -> bool {
        let mut queues = [Queue::default(), Queue::default()];
        for vertex in 0..self.graph.len() {
            queues[usize::from(self.is_first[vertex])].push(self, vertex);
        }
        let (mut has_moved, mut moves) = (vec![false; self.graph.len()], Vec::new());
        let (mut least, mut kept) = (self.weight, 0);
        while moves.len() < kept + 2 * FRUITLESS_SWAPS
            && let Some(vertex) = queues[moves.len() % 2].pop(self, |vertex| !has_moved[vertex])
        {
            self.flip(vertex);
            has_moved[vertex] = true;
            moves.push(vertex);
            for &(other, _) in self.graph.neighbors[vertex].iter().filter(|edge| !has_moved[edge.0])
            {
                queues[usize::from(self.is_first[other])].push(self, other);
            }
            if moves.len() % 2 == 0 && self.weight < least {
                (least, kept) = (self.weight, moves.len());
            }
        }
        moves[kept..].iter().for_each(|vertex| self.flip(*vertex));
        kept > 0
    }
}
