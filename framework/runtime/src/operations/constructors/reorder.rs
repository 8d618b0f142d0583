//! Asking the topo components which rank is to take which vertex of a topology.

#![forbid(unsafe_code)]

use mortise_abi::Class;
use mortise_abi::coll::Root;
use mortise_abi::topo::{self, Axis, Edge};
use mortise_mca::Overrides;
use mortise_plugin::Result;

use crate::objects::Comm;
use crate::objects::topology::Shape;
use crate::process::select::{Wanted, choose};

impl Comm {
    /// The rank for each of the `count` vertices of `shape`. All ranks call this, and rank 0 decides.
    pub(super) fn agree_on_mapping(&self, shape: &Shape, count: usize) -> Result<Vec<u32>> {
        let gathered = match shape {
            Shape::Distributed(own) => {
                let words = own.destinations.iter().flat_map(|edge| [edge.rank, edge.weight]);
                let own = to_bytes(words.map(|word| word as u32));
                self.on_errand(Self::MAKING, || self.gather_bytes(&own))?
            }
            _ => None,
        };
        let decide = || match gathered {
            Some(lists) => self.ask_components(&[], &gathered_edges(&lists), count),
            None => self.mapping(shape, count),
        };
        let outcome = (self.rank() == 0).then(|| decide().map(to_bytes));
        Ok(to_words(&self.share_outcome(Root::Rank(0), outcome)?))
    }

    /// The same for a shape that every rank knows whole, without a message.
    pub(super) fn mapping(&self, shape: &Shape, count: usize) -> Result<Vec<u32>> {
        let neighbors = |vertex| match shape {
            Shape::Cartesian(grid) => grid.neighbors(vertex).into_iter().flatten().collect(),
            Shape::Graph(graph) => graph.neighbors(vertex).to_vec(),
            Shape::Distributed(_) => Vec::new(),
        };
        let edges_of = |from: usize| {
            let edge = move |to| Edge { from: from as u32, to: to as u32, weight: 1 };
            neighbors(from).into_iter().map(edge)
        };
        let axes = if let Shape::Cartesian(grid) = shape { &grid.axes[..] } else { &[] };
        let axes = axes.iter().map(|axis| Axis { len: axis.len as u32, periodic: axis.periodic });
        let edges: Vec<_> = (0..count).flat_map(edges_of).collect();
        self.ask_components(&axes.collect::<Vec<_>>(), &edges, count)
    }

    /// If all decline, every rank keeps its number.
    fn ask_components(&self, axes: &[Axis], edges: &[Edge], count: usize) -> Result<Vec<u32>> {
        let (engine, process) = (self.engine(), &self.engine().process);
        let mut ranking = process.mca.rank::<topo::Framework>(&Overrides::default())?;
        process.warn_of_settings();
        let unchanged = || (0..count as u32).collect();
        if count < 2 || ranking.candidates.is_empty() {
            return Ok(unchanged());
        }
        let places = process.places_of(&self.group().iter().take(count).collect::<Vec<_>>())?;
        let mut chosen = choose(&mut ranking, Wanted::Best, |candidate| {
            let ranks = engine.open(candidate)?.map(axes, edges, &places)?;
            if topo::is_permutation(&ranks, count) {
                return Ok(ranks);
            }
            let name = candidate.name();
            Err(Class::INTERN
                .error(format!("topo/{name} did not give each of {count} ranks one vertex"))
                .help(format!("mend it, or leave it out with `--mca topo ^{name}`")))
        })?;
        engine.note_selection(ranking.record);
        Ok(chosen.pop().unwrap_or_else(unchanged))
    }
}

/// Each rank's list has a destination and a weight for each edge that leaves it.
fn gathered_edges(lists: &[Vec<u8>]) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (from, list) in (0..).zip(lists) {
        let words = to_words(list);
        edges.extend(words.as_chunks().0.iter().map(|&[to, weight]| Edge { from, to, weight }));
    }
    edges
}

fn to_bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}
