//! Explains a job from its ranks' status pages: who does what, and who waits for whom.

mod findings;
mod graph;
mod listing;

use std::collections::HashMap;
use std::sync::LazyLock;

use mortise_link::detail::{Comm, Detail, Need, Run, Wait, World};
use mortise_link::page::Call;
use serde::{Deserialize, Serialize};

use crate::protocol::{PageSnapshot, RankState};
use crate::ranges;
use crate::sys::process::Exit;

/// A `Detail` that its rank has not rewritten for this long may be out of date.
const FRESH_MS: u64 = 2000;

/// One rank of any world of the job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rank {
    /// The name under which its world's ranks know that world.
    pub world: String,
    /// Its rank there.
    pub number: usize,
    pub node: String,
    pub state: State,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum State {
    Alive(Box<RankState>),
    Exited {
        pid: i32,
        exit: Exit,
    },
    /// Its host has not answered.
    Unknown,
}

/// The lines of the report. Those of the first world come first in `ranks`, and each world's ascend.
pub fn explain(ranks: &[Rank]) -> Vec<String> {
    let job = Job::new(ranks);
    let mut lines = findings::all(&job);
    lines.extend(listing::ranks(&job));
    lines.extend(listing::stacks(&job));
    lines
}

/// A rank's place in [`Job::ranks`].
type Index = usize;

struct Job<'a> {
    ranks: &'a [Rank],
    index_of: HashMap<(&'a str, usize), Index>,
    worlds: Vec<&'a str>,
    /// Maps each name or number that ranks use for a world to that world's name.
    aliases: HashMap<World, &'a str>,
}

impl<'a> Job<'a> {
    fn new(ranks: &'a [Rank]) -> Self {
        let index_of = ranks.iter().enumerate().map(|(at, rank)| ((&*rank.world, rank.number), at));
        let mut worlds: Vec<_> = ranks.iter().map(|rank| &*rank.world).collect();
        worlds.dedup();
        let mut aliases: HashMap<_, _> =
            worlds.iter().map(|world| (World::Named(world.to_string()), *world)).collect();
        for rank in ranks {
            if let State::Alive(state) = &rank.state
                && let Some(snapshot) = &state.snapshot
            {
                aliases.insert(World::Numbered(snapshot.world), &rank.world);
            }
        }
        Self { ranks, index_of: index_of.collect(), worlds, aliases }
    }

    fn indices(&self) -> std::ops::Range<Index> {
        0..self.ranks.len()
    }

    fn alive(&self, rank: Index) -> Option<&'a RankState> {
        match &self.ranks[rank].state {
            State::Alive(state) => Some(state),
            _ => None,
        }
    }

    fn is_stopped(&self, rank: Index) -> bool {
        self.alive(rank).is_some_and(|state| state.state.contains("stop"))
    }

    fn snapshot(&self, rank: Index) -> Option<&'a PageSnapshot> {
        self.alive(rank)?.snapshot.as_ref()
    }

    fn detail(&self, rank: Index) -> Option<&'a Detail> {
        self.snapshot(rank)?.detail.as_ref()
    }

    /// A rank withdraws a wait when it ends, but nothing marks the end of polling.
    fn waits(&self, rank: Index) -> impl Iterator<Item = (&'a Detail, &'a Wait)> + use<'a> {
        let fresh = self.is_fresh(rank);
        let all = self.detail(rank).into_iter().flat_map(|d| d.waits.iter().map(move |w| (d, w)));
        all.filter(move |(_, wait)| fresh || wait.need != Need::Polling)
    }

    fn is_fresh(&self, rank: Index) -> bool {
        let both = self.snapshot(rank).zip(self.detail(rank));
        both.is_some_and(|(snapshot, detail)| {
            snapshot.now.saturating_sub(detail.written) < FRESH_MS
        })
    }

    fn function(&self, call: Call) -> &str {
        static NAMES: LazyLock<HashMap<Call, String>> = LazyLock::new(|| {
            let names = mortise_table::functions().into_iter().map(|function| function.name);
            names.map(|name| (Call::to(&name).returned(), name)).collect()
        });
        NAMES.get(&call.returned()).map_or("an MPI call", |name| name)
    }

    /// The members of a group, with `None` for those that another launcher started.
    fn members(&self, detail: &Detail, group: &[Run]) -> impl Iterator<Item = Option<Index>> {
        let all = group.iter().flat_map(|run| run.ranks().map(|rank| (run.world, rank as usize)));
        all.take(ranges::MAX_ITEMS).map(|(world, rank)| {
            self.index_of.get(&(*self.aliases.get(detail.worlds.get(world)?)?, rank)).copied()
        })
    }

    /// The job's rank that is `peer` on `comm`.
    fn target(&self, detail: &Detail, comm: usize, peer: u32) -> Option<Index> {
        self.members(detail, targets(detail.comms.get(comm)?)).nth(peer as usize)?
    }

    /// As in `rank 3` or `ranks 0-2 and rank 0 of spawned world 1`. `ranks` ascend.
    fn name(&self, ranks: &[Index]) -> String {
        let worlds = ranks.chunk_by(|a, b| self.ranks[*a].world == self.ranks[*b].world);
        let names = worlds.map(|ranks| {
            let numbers: Vec<_> = ranks.iter().map(|rank| self.ranks[*rank].number).collect();
            let noun = if numbers.len() == 1 { "rank" } else { "ranks" };
            match self.worlds.iter().position(|world| *world == self.ranks[ranks[0]].world) {
                Some(0) | None => format!("{noun} {}", ranges::format(&numbers)),
                Some(world) => {
                    format!("{noun} {} of spawned world {world}", ranges::format(&numbers))
                }
            }
        });
        names.collect::<Vec<_>>().join(" and ")
    }
}

fn targets(comm: &Comm) -> &[Run] {
    if comm.remote.is_empty() { &comm.local } else { &comm.remote }
}

fn comm_name(detail: &Detail, comm: usize) -> String {
    match detail.comms.get(comm) {
        Some(comm) if comm.name.starts_with("MPI_COMM_") => comm.name.clone(),
        Some(comm) if !comm.name.is_empty() => format!("`{}`", comm.name.escape_debug()),
        Some(comm) => format!("communicator #{:04x}", comm.context as u16),
        None => "a communicator".into(),
    }
}

/// The verb that agrees with these ranks.
fn verb_for(ranks: &[Index], one: &'static str, several: &'static str) -> &'static str {
    if ranks.len() == 1 { one } else { several }
}
