//! Where each rank runs: mapping to nodes, ranking, then binding to CPUs. No process is started here.

mod binding;
mod mapping;
#[cfg(test)]
mod tests;

use crate::error::{Error, Result};
use crate::hosts::{HostId, Pool};
use crate::options::{BindTo, MapBy, Mapper, Options, RankBy};
use crate::parameters::{BINDING, MAPPING, OVERSUBSCRIBE};
use crate::topology::{Level, Topology};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placement {
    /// Every node of the job, the empty ones too.
    pub nodes: Vec<PlacedNode>,
    /// Indexed by rank.
    pub ranks: Vec<PlacedRank>,
    /// The number of slots, and at least the number of ranks. `None` if all slots are taken but
    /// are only a count of cores: spawning is still possible then.
    pub universe_size: Option<usize>,
    /// For each node, the slots that no rank has taken.
    pub spare_slots: Vec<usize>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlacedNode {
    pub name: String,
    /// Its real machine. 0 is this one, which virtual nodes share.
    pub host: HostId,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlacedRank {
    /// An index into `Placement::nodes`.
    pub node: usize,
    /// An index into `Options::apps`.
    pub app: usize,
    /// The kernel's numbers of the CPUs that it is bound to; `None` if it is not bound.
    pub cpus: Option<Vec<usize>>,
}

/// Says where the ranks would run, contacting no host: others are taken to be like this machine.
pub fn place(options: &Options) -> Result<Placement> {
    let policy = Policy::of(options)?;
    let pool = Pool::gather(options, &policy.map)?;
    let here = Topology::of_this_machine();
    Placer { options, policy: &policy, pool: &pool, topologies: vec![&here; pool.hosts.len()] }
        .place()
}

/// The placement options with their defaults filled in.
pub(crate) struct Policy {
    pub map: MapBy,
    /// What counts as a CPU: a core or a hardware thread.
    pub unit: Level,
    bind: Option<BindTo>,
    rank: RankBy,
    /// `None`: allowed only on nodes whose slots were not given.
    oversubscribe: Option<bool>,
}

impl Policy {
    pub fn of(options: &Options) -> Result<Self> {
        let within = |name: &str, error: Error| error.at(format!("the parameter `{name}`"));
        let default_map = MAPPING.text(options).parse::<MapBy>();
        let default_map = default_map.map_err(|error| within(MAPPING.name, error))?;
        let mut map = options.map_by.clone().unwrap_or_else(|| default_map.clone());
        map.oversubscribe = map.oversubscribe.or(default_map.oversubscribe);
        let bind = match (options.bind_to, BINDING.text(options)) {
            (None, default) if !default.is_empty() => {
                Some(default.parse::<BindTo>().map_err(|error| within(BINDING.name, error))?)
            }
            (bind, _) => bind,
        };
        if options.virtual_nodes.is_some()
            && matches!(map.mapper, Mapper::Sequence | Mapper::Rankfile)
        {
            return Err(Error::usage("`--virtual-nodes` cannot follow a file's list of hosts"));
        }
        let rank = options.rank_by.unwrap_or(match map.mapper {
            Mapper::Node => RankBy::Node,
            Mapper::Object(_) if map.span => RankBy::Span,
            Mapper::PerObject(..) => RankBy::Fill,
            _ => RankBy::Slot,
        });
        let by_thread = map.mapper == Mapper::Object(Level::Thread) || options.use_hwthreads;
        let unit = if map.hwthreads.unwrap_or(by_thread) { Level::Thread } else { Level::Core };
        let allowed = options.oversubscribe || OVERSUBSCRIBE.flag(options)?;
        let oversubscribe = if allowed { Some(true) } else { map.oversubscribe };
        Ok(Self { map, unit, bind, rank, oversubscribe })
    }
}

pub(crate) struct Placer<'a> {
    pub options: &'a Options,
    pub policy: &'a Policy,
    pub pool: &'a Pool,
    /// Indexed by host.
    pub topologies: Vec<&'a Topology>,
}

/// A process that has a node but no CPUs yet.
#[derive(Debug, Clone, Copy)]
struct Mapped {
    app: usize,
    node: usize,
    /// The object of its host that the mapping chose, if it chose one.
    object: Option<(Level, usize)>,
}

impl Placer<'_> {
    pub fn place(&self) -> Result<Placement> {
        let mapped = self.map()?;
        let mut warnings = Vec::new();
        let ranks = (mapped.iter().zip(self.bind(&mapped, &mut warnings)?))
            .map(|(process, cpus)| PlacedRank { node: process.node, app: process.app, cpus })
            .collect();
        let nodes = (self.pool.nodes.iter())
            .map(|node| PlacedNode { name: node.name.clone(), host: node.host })
            .collect();
        let mut spare_slots: Vec<_> = (0..self.pool.nodes.len()).map(|at| self.slots(at)).collect();
        let slots = spare_slots.iter().sum::<usize>();
        let is_limit = self.pool.nodes.iter().all(|node| node.slots.is_some());
        let universe_size = (is_limit || slots > mapped.len()).then(|| slots.max(mapped.len()));
        for process in &mapped {
            spare_slots[process.node] = spare_slots[process.node].saturating_sub(1);
        }
        Ok(Placement { nodes, ranks, universe_size, spare_slots, warnings })
    }

    fn topology(&self, node: usize) -> &Topology {
        self.topologies[self.pool.nodes[node].host]
    }

    /// The stated slots, or as many ranks as the node's CPUs hold.
    fn slots(&self, node: usize) -> usize {
        let stated = &self.pool.nodes[node];
        stated.slots.unwrap_or_else(|| {
            let cpus = match &self.policy.map.mapper {
                Mapper::Cores(list) => list.len(),
                _ => self.topology(node).objects(self.policy.unit).len(),
            };
            let virtual_nodes = self.options.virtual_nodes.unwrap_or(1);
            let ranks = cpus / virtual_nodes / self.policy.map.cpus_per_rank.unwrap_or(1);
            ranks.max(1).min(stated.max_slots.unwrap_or(usize::MAX))
        })
    }
}
