//! Graphs of processes, known whole or only by each rank's own edges.

use mortise_abi::Class;
use mortise_plugin::Result;

/// A graph that every rank knows whole.
pub struct Graph {
    ends: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    /// The neighbours of node `i` are `edges[ends[i - 1]..ends[i]]`.
    pub fn new(ends: Vec<usize>, edges: Vec<usize>) -> Result<Self> {
        if !ends.is_sorted() || ends.last().is_some_and(|&last| last != edges.len()) {
            return Err(Class::ARG.error("indx must ascend to the number of edges"));
        }
        match edges.iter().position(|&node| node >= ends.len()) {
            Some(at) => Err(Class::ARG.error(format!(
                "edges[{at}] is {}, but the graph has {} nodes",
                edges[at],
                ends.len()
            ))),
            None => Ok(Self { ends, edges }),
        }
    }

    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    pub fn neighbors(&self, node: usize) -> &[usize] {
        &self.edges[node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node]]
    }
}

/// One end of an edge: the rank at the other end, and the weight.
#[derive(Clone, Copy)]
pub struct Edge {
    pub rank: usize,
    pub weight: usize,
}

/// One rank's part of a distributed graph.
pub struct Adjacent {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
    pub weighted: bool,
}
