//! Who waits for whom, and which ranks can never go on.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use mortise_link::detail::{Detail, Message, Need, Operation, Wait};

use super::{Index, Job, State, comm_name, targets};

/// Milliseconds without traffic after which nothing is taken to be still on its way.
const QUIET: u64 = 200;

/// A collective that some ranks wait in.
#[derive(Default)]
pub struct Gathering {
    pub comm: String,
    /// By the operation that each has called.
    pub waiting: BTreeMap<String, Vec<Index>>,
    pub absent: Rc<[Index]>,
    /// Their tallies have been overwritten, or cannot be read.
    pub doubtful: Vec<Index>,
}

/// Whose help a rank needs to go on.
enum Needs {
    /// Nobody's, as far as is known.
    Nothing,
    EachOf(Rc<[Index]>),
    OneOf(Vec<Index>),
    All(Vec<Needs>),
    Any(Vec<Needs>),
}

impl Needs {
    fn are_met(&self, free: &[bool]) -> bool {
        match self {
            Self::Nothing => true,
            Self::EachOf(ranks) => ranks.iter().all(|rank| free[*rank]),
            Self::OneOf(ranks) => ranks.iter().any(|rank| free[*rank]),
            Self::All(parts) => parts.iter().all(|part| part.are_met(free)),
            Self::Any(parts) => parts.iter().any(|part| part.are_met(free)),
        }
    }

    /// A rank that is needed but not free; other than `own`, if a wildcard leaves a choice.
    fn obstacle(&self, own: Index, free: &[bool]) -> Option<Index> {
        match self {
            _ if self.are_met(free) => None,
            Self::Nothing => None,
            Self::EachOf(ranks) => ranks.iter().copied().find(|rank| !free[*rank]),
            Self::OneOf(ranks) => ranks.iter().copied().min_by_key(|rank| *rank == own),
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|p| p.obstacle(own, free)),
        }
    }

    fn visit_named(&self, visit: &mut impl FnMut(Index)) {
        match self {
            Self::Nothing | Self::OneOf(_) => {}
            Self::EachOf(ranks) => ranks.iter().copied().for_each(visit),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|p| p.visit_named(visit)),
        }
    }
}

pub struct Graph {
    /// By context and number.
    pub gatherings: BTreeMap<(u64, u64), Gathering>,
    /// `None` for a rank that is not blocked.
    needs: Vec<Option<Needs>>,
}

impl Graph {
    pub fn new(job: &Job<'_>) -> Self {
        let mut graph = Self { gatherings: gatherings(job), needs: Vec::new() };
        let late = |stage: fn(&str) -> bool| -> BTreeMap<_, Rc<[_]>> {
            let is_late = |rank| job.note(rank).is_some_and(|n| stage(job.function(n.call)));
            let of = |world| job.indices().filter(move |r| job.ranks[*r].world == world);
            job.worlds.iter().map(|w| (*w, of(*w).filter(|r| is_late(*r)).collect())).collect()
        };
        let unstarted = late(|function| !function.starts_with("MPI_"));
        let unfinished = late(|function| function != "MPI_Finalize");
        let needs = job.indices().map(|rank| {
            let (call, world) = (job.note(rank)?.call, &*job.ranks[rank].world);
            if job.is_stopped(rank) {
                return None;
            } else if call.is_inside() && job.function(call).starts_with("MPI_Init") {
                return Some(Needs::EachOf(unstarted[world].clone()));
            }
            let blocking = job.waits(rank).filter(|(detail, wait)| {
                wait.need != Need::Polling && detail.quiet >= QUIET && job.is_fresh(rank)
            });
            let threads = blocking.map(|(detail, wait)| match wait.need {
                Need::Unknown if job.function(wait.call) == "MPI_Finalize" => {
                    Needs::EachOf(unfinished[world].clone())
                }
                _ => graph.needs_of_wait(job, rank, detail, wait),
            });
            Some(threads.collect::<Vec<_>>()).filter(|threads| !threads.is_empty()).map(Needs::Any)
        });
        graph.needs = needs.collect();
        graph
    }

    fn needs_of_wait(&self, job: &Job<'_>, rank: Index, detail: &Detail, wait: &Wait) -> Needs {
        let parts = wait.operations.iter().map(|operation| match operation {
            Operation::Send(message) | Operation::Receive(message) | Operation::Probe(message) => {
                let sends = matches!(operation, Operation::Send(_));
                needs_of_message(job, rank, detail, message, sends).unwrap_or(Needs::Nothing)
            }
            Operation::Collective { context, number, .. } => {
                let gathering = self.gatherings.get(&(*context, *number));
                gathering.map_or(Needs::Nothing, |all| Needs::EachOf(all.absent.clone()))
            }
            Operation::Other { .. } => Needs::Nothing,
        });
        match wait.need {
            Need::All => Needs::All(parts.collect()),
            Need::Any if wait.more == 0 && !wait.operations.is_empty() => {
                Needs::Any(parts.collect())
            }
            _ => Needs::Nothing,
        }
    }

    /// Cycles of ranks that each wait for the next, and that no other rank can release.
    pub fn deadlocks(&self, job: &Job<'_>) -> Vec<Vec<Index>> {
        let has_exited = |rank: Index| matches!(job.ranks[rank].state, State::Exited { .. });
        let mut free = vec![false; self.needs.len()];
        let mut frees = |rank: Index| {
            let met = || self.needs[rank].as_ref().is_none_or(|needs| needs.are_met(&free));
            let freed = !free[rank] && !has_exited(rank) && met();
            free[rank] |= freed;
            freed
        };
        // Chains of neighbours run either way.
        while job.indices().chain(job.indices().rev()).filter(|rank| frees(*rank)).count() > 0 {}

        let (mut cycles, mut seen) = (Vec::new(), free.clone());
        for start in job.indices() {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(rank) = next.filter(|rank| !std::mem::replace(&mut seen[*rank], true)) {
                path.push(rank);
                next = self.needs[rank].as_ref().and_then(|needs| needs.obstacle(rank, &free));
            }
            let closes = path.iter().position(|rank| Some(*rank) == next);
            cycles.extend(closes.map(|at| path.split_off(at)));
        }
        cycles
    }

    /// The ranks that are waited for by name, yet wait for nobody; and those that wait for them.
    pub fn laggards(&self) -> (Vec<Index>, Vec<Index>) {
        let (mut laggards, mut waiting) = (BTreeSet::new(), BTreeSet::new());
        for (rank, needs) in self.needs.iter().enumerate() {
            let Some(needs) = needs else { continue };
            needs.visit_named(&mut |other| {
                if self.needs[other].is_none() {
                    laggards.insert(other);
                    waiting.insert(rank);
                }
            });
        }
        (laggards.into_iter().collect(), waiting.into_iter().collect())
    }
}

/// `None` if the other side is unknown, or already does its part.
fn needs_of_message(
    job: &Job<'_>,
    rank: Index,
    detail: &Detail,
    message: &Message,
    sends: bool,
) -> Option<Needs> {
    let comm = detail.comms.get(message.comm)?;
    let Some(peer) = message.peer else {
        let anyone: Vec<_> = job.members(detail, targets(comm)).collect::<Option<_>>()?;
        return (!anyone.is_empty()).then_some(Needs::OneOf(anyone));
    };
    let peer = job.target(detail, message.comm, peer)?;
    let answers = |theirs: &Detail, operation: &Operation| match (operation, sends) {
        (Operation::Receive(other), true) | (Operation::Send(other), false) => {
            theirs.comms.get(other.comm).is_some_and(|other| other.context == comm.context)
                && other.tag.zip(message.tag).is_none_or(|(a, b)| a == b)
                && other.peer.is_none_or(|to| job.target(theirs, other.comm, to) == Some(rank))
        }
        _ => false,
    };
    let under_way = !job.is_stopped(peer)
        && job.waits(peer).any(|(theirs, wait)| wait.operations.iter().any(|o| answers(theirs, o)));
    (!under_way).then(|| Needs::EachOf([peer].into()))
}

fn gatherings(job: &Job<'_>) -> BTreeMap<(u64, u64), Gathering> {
    let mut all = BTreeMap::new();
    for rank in job.indices() {
        let operations =
            job.waits(rank).flat_map(|(d, w)| w.operations.iter().map(move |o| (d, o)));
        for (detail, operation) in operations {
            let Operation::Collective { comm, name, context, number } = operation else { continue };
            // These need only some of the ranks.
            if name.starts_with("neighbor") {
                continue;
            }
            let first_sight = || roll_call(job, detail, *comm, (*context, *number));
            let gathering = all.entry((*context, *number)).or_insert_with(first_sight);
            let waiting = gathering.waiting.entry(name.clone()).or_default();
            if waiting.last() != Some(&rank) {
                waiting.push(rank);
            }
        }
    }
    all
}

fn roll_call(
    job: &Job<'_>,
    detail: &Detail,
    comm: usize,
    (context, number): (u64, u64),
) -> Gathering {
    let groups = detail.comms.get(comm).into_iter().flat_map(|comm| [&comm.local, &comm.remote]);
    let members: BTreeSet<_> =
        groups.flat_map(|group| job.members(detail, group)).flatten().collect();
    let entered = |rank: &Index| job.note(*rank).and_then(|note| note.tallies.entered(context));
    Gathering {
        comm: comm_name(detail, comm),
        absent: members
            .iter()
            .copied()
            .filter(|r| entered(r).is_some_and(|n| n < number))
            .collect(),
        doubtful: members.iter().copied().filter(|rank| entered(rank).is_none()).collect(),
        ..Gathering::default()
    }
}
