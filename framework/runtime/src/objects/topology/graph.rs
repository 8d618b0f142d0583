//! Graphs of processes, known whole or only by each rank's own edges.

use mortise_abi::Class;
use mortise_plugin::Result;

use crate::objects::Comm;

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

/// An edge on its way to one of its ends: whether it leaves there, the other end, and the weight.
type Notice = [i32; 3];

impl Comm {
    /// Tells both ends of every edge that any rank names, each as its source and where it leads.
    pub fn deal_edges(
        &self,
        edges: impl Iterator<Item = (usize, Edge)>,
        weighted: bool,
    ) -> Result<Adjacent> {
        self.require_intra()?;
        let mut outgoing = vec![Vec::<Notice>::new(); self.size() as usize];
        for (source, Edge { rank: destination, weight }) in edges {
            outgoing[source].push([1, destination as i32, weight as i32]);
            outgoing[destination].push([0, source as i32, weight as i32]);
        }
        let counts: Vec<_> = outgoing.iter().map(|list| vec![list.len() as u64]).collect();
        let mut expected = vec![vec![0]; counts.len()];
        self.exchange_lists(&counts, &mut expected)?;
        let mut incoming: Vec<_> = expected.iter().map(|n| vec![[0; 3]; n[0] as usize]).collect();
        self.exchange_lists(&outgoing, &mut incoming)?;

        let mut own = Adjacent { sources: Vec::new(), destinations: Vec::new(), weighted };
        for [leaves, rank, weight] in incoming.concat() {
            let list = if leaves == 1 { &mut own.destinations } else { &mut own.sources };
            list.push(Edge { rank: rank as usize, weight: weight as usize });
        }
        Ok(own)
    }
}
