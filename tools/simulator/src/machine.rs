//! What to run on.

use std::collections::HashMap;
use std::time::Duration;

use mortise_hardware::topology::Topology;
use mortise_plugin::{Error, Result};
use mortise_runtime::local::Place;

use crate::Model;

/// Ranks, their nodes, what joins them, and their settings.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The node of each rank.
    pub nodes: Vec<u32>,
    /// Where in its node each rank is bound; empty if none is.
    pub places: Vec<Place>,
    pub network: Network,
    /// As if from `--mca`.
    pub settings: Vec<(String, String)>,
    /// See [`Machine::without_payloads`].
    pub has_payloads: bool,
    /// Each rank starts a run late by up to so much, as the model's seed chooses.
    pub skew: Duration,
}

/// What carries the messages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Network {
    /// A model. Components that need shared memory decline.
    Modelled(Box<Model>),
    /// The real btl components, with real shared memory on each node. It has no modelled time.
    Real,
}

impl Machine {
    /// Ranks on the given nodes, with the default model and settings.
    pub fn new(nodes: impl IntoIterator<Item = u32>) -> Self {
        let network = Network::Modelled(Box::default());
        Self {
            nodes: nodes.into_iter().collect(),
            places: Vec::new(),
            network,
            settings: Vec::new(),
            has_payloads: true,
            skew: Duration::ZERO,
        }
    }

    /// All ranks on one node.
    pub fn one_node(ranks: u32) -> Self {
        Self::new((0..ranks).map(|_| 0))
    }

    /// Each rank on a node of its own.
    pub fn one_per_node(ranks: u32) -> Self {
        Self::new(0..ranks)
    }

    /// Full nodes, one after another.
    pub fn blocks(nodes: u32, ranks_per_node: u32) -> Self {
        Self::new((0..nodes * ranks_per_node).map(|rank| rank / ranks_per_node))
    }

    /// Ranks dealt to the nodes in turn.
    pub fn round_robin(nodes: u32, ranks_per_node: u32) -> Self {
        Self::new((0..nodes * ranks_per_node).map(|rank| rank % nodes))
    }

    /// The same with one more setting.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.push((name.to_owned(), value.to_string()));
        self
    }

    /// The same with nodes like `topology`, as in `mpirun --synthetic-topology`. The `n`th rank of a node
    /// is bound to CPU `cpu(n)`.
    pub fn bound_in(self, topology: &str, cpu: impl Fn(usize) -> usize) -> Result<Self> {
        let (topology, mut counts) =
            (Topology::synthetic(&topology.parse().map_err(Error::other)?), HashMap::new());
        let place = |node| {
            let earlier = counts.entry(node).and_modify(|count| *count += 1).or_insert(0);
            Place::within(&topology, &[cpu(*earlier)])
        };
        Ok(Self { places: self.nodes.iter().copied().map(place).collect(), ..self })
    }

    /// The same over `model`.
    #[must_use]
    pub fn over(self, model: Model) -> Self {
        Self { network: Network::Modelled(Box::new(model)), ..self }
    }

    /// The same with buffers that hold no data, so that no result is checked and nearly any size fits.
    /// Only then do copying and arithmetic cost time. It needs a model.
    #[must_use]
    pub fn without_payloads(self) -> Self {
        Self { has_payloads: false, ..self }
    }

    /// The same over the real btls.
    #[must_use]
    pub fn over_real_btls(self) -> Self {
        Self { network: Network::Real, ..self }
    }
}
