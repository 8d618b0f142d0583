//! The teams of the two levels, and collectives on them.
//!
//! A *crew* is a team of one rank from each node. Crew `s` takes seat `s`, counting round again on
//! a node that has no such seat. So every rank is in the crew of its own seat, and a root needs no
//! extra hop, however unequal the nodes are.

use std::cell::OnceCell;

use mortise_sdk::Result;
use mortise_sdk::coll::{Attached, Coll, Level, Operation, Step, TeamRef, View};

use crate::Han;
use crate::nodes::{Nodes, Place};
use crate::params::PerOperation;
use crate::pipeline::{Flow, Pieces};

/// What han keeps for a communicator. All of it is made on first use, without messages.
#[derive(Default)]
pub struct Teams(OnceCell<Made>);

struct Made {
    nodes: Nodes,
    me: Place,
    low: TeamRef,
    crews: Vec<OnceCell<TeamRef>>,
}

/// One call's view of the levels.
pub struct Levels<'a> {
    pub cx: Coll<'a>,
    pub nodes: &'a Nodes,
    pub me: Place,
    made: &'a Made,
    params: &'a PerOperation,
    flow: Flow,
}

/// One level's team.
#[derive(Clone, Copy)]
pub struct Floor<'a> {
    cx: Coll<'a>,
    team: &'a TeamRef,
    via: &'a str,
}

impl<'a> Floor<'a> {
    /// Starts a collective on it.
    pub fn start(self, operation: Operation, arguments: impl View<'a>) -> Step<'a> {
        self.cx.nested(self.team, self.via, operation, arguments)
    }
}

/// A crew, as one rank of this node sees it.
pub struct Crew<'a> {
    /// The seat of this node's member.
    pub leader: usize,
    /// Its team, if this rank is that member. A member's rank there is its node.
    pub up: Option<Floor<'a>>,
}

impl<'a> Levels<'a> {
    pub fn of(this: &'a Attached<Han>, cx: Coll<'a>, flow: Flow) -> Result<Self> {
        let made = made_once(&this.state.0, || {
            let (team, host) = (cx.team(), &this.component.host);
            let nodes = Nodes::new((0..cx.size() as u32).map(|rank| host.node_of(team.peer(rank))));
            let me = nodes.place(cx.rank());
            let low = team.subset(nodes.members(me.node), Level::INTRA_NODE)?;
            Ok(Made { crews: vec![OnceCell::new(); nodes.most], nodes, me, low })
        })?;
        let params = this.component.params.of(cx.call().operation);
        Ok(Self { cx, nodes: &made.nodes, me: made.me, made, params, flow })
    }

    /// The ranks of this node, by seat.
    pub fn neighbors(&self) -> &'a [u32] {
        self.nodes.members(self.me.node)
    }

    /// This node's team. A member's rank there is its seat.
    pub fn low(&self) -> Floor<'a> {
        Floor { cx: self.cx, team: &self.made.low, via: &self.params.low }
    }

    pub fn crew(&self, seat: usize) -> Result<Crew<'a>> {
        let leader = seat % self.neighbors().len();
        if leader != self.me.seat {
            return Ok(Crew { leader, up: None });
        }
        let team = made_once(&self.made.crews[seat], || {
            let ranks: Vec<_> = self.nodes.iter().map(|ranks| ranks[seat % ranks.len()]).collect();
            self.cx.team().subset(&ranks, Level::INTER_NODE)
        })?;
        Ok(Crew { leader, up: Some(Floor { cx: self.cx, team, via: &self.params.up }) })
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

fn made_once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
