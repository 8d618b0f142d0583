//! Which ranks share a node, the teams of the two levels, and collectives on them.
//!
//! Nodes are numbered by their lowest ranks. The *low* team is a node's ranks. Up team `i` has one
//! rank from each node: that of local rank `i`, modulo the node's size. So every rank is in the up
//! team of its own local rank, and a root needs no extra hop, however unequal the nodes are.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::{Rc, Weak};

use mortise_sdk::coll::{Attached, Coll, Level, Operation, Step, TeamRef, View};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Context, Host, Peer, Result};

use crate::Han;
use crate::params::PerOperation;
use crate::pipeline::{Flow, Pieces};

/// What han keeps for a communicator. All of it is made on first use, without messages.
#[derive(Default)]
pub struct Teams(OnceCell<Hierarchy>);

struct Hierarchy {
    nodes: Rc<Nodes>,
    me: Place,
    low: TeamRef,
    up_teams: Vec<OnceCell<TeamRef>>,
}

/// The nodes of the teams that are alive, so that simulated ranks share them. The parts of a split have
/// one context, and differ in their first peers.
#[derive(Default)]
struct KnownNodes(RefCell<HashMap<(Context, Peer), Weak<Nodes>>>);

impl KnownNodes {
    fn of(&self, host: &Host, team: &TeamRef) -> Rc<Nodes> {
        let (key, mut known) = ((team.context(), team.peer(0)), self.0.borrow_mut());
        known.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let labels = (0..team.shape().size).map(|rank| host.node_of(team.peer(rank)));
            let nodes = Rc::new(Nodes::new(labels));
            if known.len() == known.capacity() {
                known.retain(|_, nodes| nodes.strong_count() > 0);
            }
            known.insert(key, Rc::downgrade(&nodes));
            nodes
        })
    }
}

/// One call's view of the levels.
pub struct Levels<'a> {
    pub cx: Coll<'a>,
    pub nodes: &'a Nodes,
    pub me: Place,
    hierarchy: &'a Hierarchy,
    params: &'a PerOperation,
    flow: Flow,
}

/// One level's team.
#[derive(Clone, Copy)]
pub struct LevelTeam<'a> {
    cx: Coll<'a>,
    team: &'a TeamRef,
    via: &'a str,
}

impl<'a> LevelTeam<'a> {
    /// Starts a collective on it.
    pub fn start(self, operation: Operation, arguments: impl View<'a>) -> Step<'a> {
        self.cx.nested(self.team, self.via, operation, arguments)
    }
}

/// An up team, as one rank of this node sees it.
pub struct UpTeam<'a> {
    /// The local rank of this node's member.
    pub leader: usize,
    /// Its team, if this rank is that member. A member's rank there is its node.
    pub up: Option<LevelTeam<'a>>,
}

impl<'a> Levels<'a> {
    pub fn of(this: &'a Attached<Han>, cx: Coll<'a>, flow: Flow) -> Result<Self> {
        let hierarchy = get_or_try_init(&this.state.0, || {
            let (team, host) = (cx.team(), &this.component.host);
            let nodes = host.common_to_process::<KnownNodes>().of(host, &team);
            let me = nodes.place(cx.rank());
            let low = team.subset(nodes.members(me.node), Level::INTRA_NODE)?;
            debug!(
                "{} ranks on {} nodes of {} to {} ranks, {}; this is local rank {} of node {}",
                cx.size(),
                nodes.count(),
                nodes.min_size,
                nodes.max_size,
                match nodes.in_rank_order {
                    true => "in rank order",
                    false =>
                        "out of rank order, so non-commutative reductions go to the next component",
                },
                me.local_rank,
                me.node
            );
            Ok(Hierarchy { up_teams: vec![OnceCell::new(); nodes.max_size], nodes, me, low })
        })?;
        let params = this.component.params.of(cx.call().operation);
        Ok(Self { cx, nodes: &hierarchy.nodes, me: hierarchy.me, hierarchy, params, flow })
    }

    /// The ranks of this node, by local rank.
    pub fn node_ranks(&self) -> &'a [u32] {
        self.nodes.members(self.me.node)
    }

    /// This node's team. A member's rank there is its local rank.
    pub fn low(&self) -> LevelTeam<'a> {
        LevelTeam { cx: self.cx, team: &self.hierarchy.low, via: &self.params.low }
    }

    pub fn up_team(&self, local_rank: usize) -> Result<UpTeam<'a>> {
        let leader = local_rank % self.node_ranks().len();
        if leader != self.me.local_rank {
            return Ok(UpTeam { leader, up: None });
        }
        let team = get_or_try_init(&self.hierarchy.up_teams[local_rank], || {
            let ranks: Vec<_> =
                self.nodes.iter().map(|ranks| ranks[local_rank % ranks.len()]).collect();
            self.cx.team().subset(&ranks, Level::INTER_NODE)
        })?;
        Ok(UpTeam { leader, up: Some(LevelTeam { cx: self.cx, team, via: &self.params.up }) })
    }

    /// The bytes of a piece; zero if the data stays whole.
    fn segment(&self) -> usize {
        match (self.flow, self.cx.tuning().segment) {
            (Flow::Whole, _) => 0,
            (Flow::Pipelined, 0) => self.params.segment,
            (Flow::Pipelined, of_rule) => of_rule,
        }
    }

    /// Whether long data goes in pieces.
    pub fn may_cut(&self) -> bool {
        self.segment() > 0
    }

    /// How to cut `len` bytes between items of `item` bytes, when a node moves `share` times as
    /// much. All three are equal on all ranks.
    pub fn pieces(&self, len: usize, item: usize, share: usize) -> Pieces {
        match self.segment() {
            0 => Pieces::WHOLE,
            segment => Pieces::new(len, (segment / share / item).max(1) * item),
        }
    }
}

fn get_or_try_init<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// A rank's node, and its rank within that node.
#[derive(Clone, Copy)]
pub struct Place {
    pub node: usize,
    pub local_rank: usize,
}

pub struct Nodes {
    /// All ranks, node after node.
    order: Vec<u32>,
    /// Where each node starts in `order`, and then its end.
    starts: Vec<usize>,
    /// The node of each rank.
    node_of: Vec<u32>,
    /// How many ranks the smallest node has, and the largest.
    pub min_size: usize,
    pub max_size: usize,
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
        let node_of: Vec<u32> = (0..).zip(labels).map(number).collect();
        let mut starts = vec![0];
        for ranks in &members {
            starts.push(starts[starts.len() - 1] + ranks.len());
        }
        Self {
            order: members.concat(),
            starts,
            min_size: members.iter().map(Vec::len).min().unwrap_or(0),
            max_size: members.iter().map(Vec::len).max().unwrap_or(0),
            in_rank_order: node_of.is_sorted(),
            node_of,
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn are_equal(&self) -> bool {
        self.min_size == self.max_size
    }

    /// The ranks of one node, by local rank.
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
        let node = self.node_of[rank] as usize;
        Place {
            node,
            local_rank: self.members(node).partition_point(|&other| (other as usize) < rank),
        }
    }
}
