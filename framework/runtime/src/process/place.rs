//! Where in its node a process runs, and how far apart two are.

use std::collections::HashMap;

use mortise_abi::{Distance, Peer, topo};
use mortise_hardware::topology::{Level, Topology};
use mortise_plugin::Result;
use serde::{Deserialize, Serialize};

use super::Process;

/// From the outside in, each with the distance of two processes that share no more than that.
const LEVELS: [(Level, Distance); 5] = [
    (Level::Package, Distance::PACKAGE),
    (Level::Numa, Distance::NUMA),
    (Level::L3Cache, Distance::L3_CACHE),
    (Level::L2Cache, Distance::L2_CACHE),
    (Level::Core, Distance::CORE),
];

/// For each level, a number for the one object that a process is bound within, if there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place([Option<usize>; LEVELS.len()]);

impl Place {
    /// The distances that it tells apart, from the outside in.
    pub fn levels() -> [Distance; LEVELS.len()] {
        LEVELS.map(|(_, distance)| distance)
    }

    /// That of a process that is bound to `cpus` of `machine`.
    pub fn within(machine: &Topology, cpus: &[usize]) -> Self {
        let holds = |object: &Vec<usize>| cpus.iter().all(|cpu| object.contains(cpu));
        Self(LEVELS.map(|(level, _)| machine.objects(level).iter().position(holds)))
    }

    fn of_this_process() -> Self {
        let machine = Topology::of_this_rank();
        // A kernel without NUMA names no domains.
        let is_one = |level| level == Level::Numa && !machine.has(level);
        Self(
            LEVELS
                .map(|(level, _)| machine.enclosing(level).or_else(|| is_one(level).then_some(0))),
        )
    }

    /// How far it is from another in the same node.
    pub fn distance_to(&self, other: &Self) -> Distance {
        let shared =
            self.0.iter().zip(other.0).take_while(|(own, theirs)| own.is_some() && *own == theirs);
        shared.zip(LEVELS).last().map_or(Distance::NODE, |(_, (_, distance))| distance)
    }
}

impl Process {
    /// For its card. A rank that has its node to itself spares itself the reading.
    pub(super) fn own_place(&self) -> Place {
        let read =
            || if self.locals.len() > 1 { Place::of_this_process() } else { Place::default() };
        *self.place.get_or_init(read)
    }

    fn place_of(&self, peer: Peer) -> Result<Place> {
        if peer == self.me() {
            return Ok(self.own_place());
        }
        let card = self.card(peer)?;
        Ok(card.get("place").and_then(|bytes| postcard::from_bytes(bytes).ok()).unwrap_or_default())
    }

    /// Where each of `peers` runs, in terms that are equal on every process.
    pub fn places_of(&self, peers: &[Peer]) -> Result<Vec<topo::Place>> {
        // The first rank that was seen in a part, by its level, its parent's first rank and its number.
        let mut firsts = HashMap::new();
        let mut locate = |(rank, &peer): (u32, &Peer)| {
            let mut parts = [rank; topo::Place::LEVELS.len()];
            let inner = self.place_of(peer)?.0.into_iter().map_while(|number| number);
            let mut parent = 0;
            let numbers = [self.node_of(peer) as usize].into_iter().chain(inner);
            for (level, number) in numbers.enumerate() {
                parent = *firsts.entry((level, parent, number)).or_insert(rank);
                parts[level] = parent;
            }
            Ok(topo::Place { parts })
        };
        (0..).zip(peers).map(&mut locate).collect()
    }

    pub fn distance(&self, one: Peer, other: Peer) -> Result<Distance> {
        if one == other {
            return Ok(Distance::SELF);
        } else if self.node_of(one) != self.node_of(other) {
            return Ok(Distance::NETWORK);
        }
        Ok(self.place_of(one)?.distance_to(&self.place_of(other)?))
    }
}
