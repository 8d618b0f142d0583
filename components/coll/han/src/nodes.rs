//! Which ranks share a node.
//!
//! Nodes are numbered by their lowest ranks. A rank's *seat* is its place among its node's ranks.

use std::collections::BTreeMap;

/// Where a rank sits.
#[derive(Clone, Copy)]
pub struct Place {
    pub node: usize,
    pub seat: usize,
}

pub struct Nodes {
    /// All ranks, node after node.
    order: Vec<u32>,
    /// Where each node starts in `order`, and then its end.
    starts: Vec<usize>,
    /// The node of each rank.
    homes: Vec<u32>,
    /// How many ranks the smallest node has, and the largest.
    pub fewest: usize,
    pub most: usize,
    /// Whether each node's ranks follow each other.
    pub in_rank_order: bool,
}

impl Nodes {
    /// Takes, for each rank, a number that is equal on one node.
    pub fn new(labels: impl Iterator<Item = u32>) -> Self {
        let (mut numbers, mut members) = (BTreeMap::new(), Vec::<Vec<u32>>::new());
        let number = |(rank, label)| {
            let node = *numbers.entry(label).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            members[node].push(rank);
            node as u32
        };
        let homes: Vec<u32> = (0..).zip(labels).map(number).collect();
        let mut starts = vec![0];
        for ranks in &members {
            starts.push(starts[starts.len() - 1] + ranks.len());
        }
        Self {
            order: members.concat(),
            starts,
            fewest: members.iter().map(Vec::len).min().unwrap_or(0),
            most: members.iter().map(Vec::len).max().unwrap_or(0),
            in_rank_order: homes.is_sorted(),
            homes,
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn are_equal(&self) -> bool {
        self.fewest == self.most
    }

    /// The ranks of one node, by seat.
    pub fn members(&self, node: usize) -> &[u32] {
        &self.order[self.starts[node]..self.starts[node + 1]]
    }

    /// The ranks of each node.
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.count()).map(|node| self.members(node))
    }

    /// All ranks, node after node.
    pub fn ranks(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|&rank| rank as usize)
    }

    pub fn place(&self, rank: usize) -> Place {
        let node = self.homes[rank] as usize;
        Place { node, seat: self.members(node).partition_point(|&other| (other as usize) < rank) }
    }
}
