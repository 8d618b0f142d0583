//! Who waits for whom, and which ranks can never go on.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use mortise_link::detail::{Detail, Message, Need, Operation, Wait};

use super::{Index, Job, State, comm_name, targets};

/// After this long without traffic, no message is assumed to be in flight.
const QUIET_MS: u64 = 200;

/// A collective that some ranks wait in.
#[derive(Default)]
pub struct PendingCollective {
    pub comm: String,
    /// By the operation that each has called.
    pub waiting: BTreeMap<String, Vec<Index>>,
    /// Members that have not entered it.
    pub absent: Rc<[Index]>,
    /// Members whose count of collectives has been overwritten, or cannot be read.
    pub unknown: Vec<Index>,
}

/// The ranks that must act before a blocked rank can go on.
enum Dependency {
    /// None, as far as is known.
    Nothing,
    EachOf(Rc<[Index]>),
    OneOf(Vec<Index>),
    All(Vec<Dependency>),
    Any(Vec<Dependency>),
}

impl Dependency {
    fn is_met(&self, free: &[bool]) -> bool {
        match self {
            Self::Nothing => true,
            Self::EachOf(ranks) => ranks.iter().all(|rank| free[*rank]),
            Self::OneOf(ranks) => ranks.iter().any(|rank| free[*rank]),
            Self::All(parts) => parts.iter().all(|part| part.is_met(free)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met(free)),
        }
    }

    /// A needed rank that is itself blocked. For a wildcard, it prefers one other than `own`.
    fn blocker(&self, own: Index, free: &[bool]) -> Option<Index> {
        match self {
            _ if self.is_met(free) => None,
            Self::Nothing => None,
            Self::EachOf(ranks) => ranks.iter().copied().find(|rank| !free[*rank]),
            Self::OneOf(ranks) => ranks.iter().copied().min_by_key(|rank| *rank == own),
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|p| p.blocker(own, free)),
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
    pub collectives: BTreeMap<(u64, u64), PendingCollective>,
    /// `None` for a rank that is not blocked.
    dependencies: Vec<Option<Dependency>>,
}

impl Graph {
    pub fn new(job: &Job<'_>) -> Self {
        let mut graph = Self { collectives: collectives(job), dependencies: Vec::new() };
        let late = |stage: fn(&str) -> bool| -> BTreeMap<_, Rc<[_]>> {
            let is_late = |rank| job.snapshot(rank).is_some_and(|n| stage(job.function(n.call)));
            let of = |world| job.indices().filter(move |r| job.ranks[*r].world == world);
            job.worlds.iter().map(|w| (*w, of(*w).filter(|r| is_late(*r)).collect())).collect()
        };
        let unstarted = late(|function| !function.starts_with("MPI_"));
        let unfinished = late(|function| function != "MPI_Finalize");
        let dependencies = job.indices().map(|rank| {
            let (call, world) = (job.snapshot(rank)?.call, &*job.ranks[rank].world);
            if job.is_stopped(rank) {
                return None;
            } else if call.is_inside() && job.function(call).starts_with("MPI_Init") {
                return Some(Dependency::EachOf(unstarted[world].clone()));
            }
            let blocking = job.waits(rank).filter(|(detail, wait)| {
                wait.need != Need::Polling && detail.quiet >= QUIET_MS && job.is_fresh(rank)
            });
            let threads = blocking.map(|(detail, wait)| match wait.need {
                Need::Unknown if job.function(wait.call) == "MPI_Finalize" => {
                    Dependency::EachOf(unfinished[world].clone())
                }
                _ => graph.wait_dependency(job, rank, detail, wait),
            });
            Some(threads.collect::<Vec<_>>())
                .filter(|threads| !threads.is_empty())
                .map(Dependency::Any)
        });
        graph.dependencies = dependencies.collect();
        graph
    }

    fn wait_dependency(
        &self,
        job: &Job<'_>,
        rank: Index,
        detail: &Detail,
        wait: &Wait,
    ) -> Dependency {
        let parts = wait.operations.iter().map(|operation| match operation {
            Operation::Send(message) | Operation::Receive(message) | Operation::Probe(message) => {
                let sends = matches!(operation, Operation::Send(_));
                message_dependency(job, rank, detail, message, sends).unwrap_or(Dependency::Nothing)
            }
            Operation::Collective { context, number, .. } => {
                let pending = self.collectives.get(&(*context, *number));
                pending.map_or(Dependency::Nothing, |all| Dependency::EachOf(all.absent.clone()))
            }
            Operation::Other { .. } => Dependency::Nothing,
        });
        match wait.need {
            Need::All => Dependency::All(parts.collect()),
            Need::Any if wait.more == 0 && !wait.operations.is_empty() => {
                Dependency::Any(parts.collect())
            }
            _ => Dependency::Nothing,
        }
    }

    /// Cycles of ranks that each wait for the next, and that no other rank can release.
    pub fn deadlocks(&self, job: &Job<'_>) -> Vec<Vec<Index>> {
        let has_exited = |rank: Index| matches!(job.ranks[rank].state, State::Exited { .. });
        let mut free = vec![false; self.dependencies.len()];
        let mut frees = |rank: Index| {
            let met = || {
                self.dependencies[rank]
                    .as_ref()
                    .is_none_or(|dependencies| dependencies.is_met(&free))
            };
            let freed = !free[rank] && !has_exited(rank) && met();
            free[rank] |= freed;
            freed
        };
        // Sweeps both ways, so that a chain of neighbours resolves in one pass.
        while job.indices().chain(job.indices().rev()).filter(|rank| frees(*rank)).count() > 0 {}

        let (mut cycles, mut seen) = (Vec::new(), free.clone());
        for start in job.indices() {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(rank) = next.filter(|rank| !std::mem::replace(&mut seen[*rank], true)) {
                path.push(rank);
                next = self.dependencies[rank]
                    .as_ref()
                    .and_then(|dependencies| dependencies.blocker(rank, &free));
            }
            let closes = path.iter().position(|rank| Some(*rank) == next);
            cycles.extend(closes.map(|at| path.split_off(at)));
        }
        cycles
    }

    /// The ranks that are waited for by name, yet wait for nobody; and those that wait for them.
    pub fn stragglers(&self) -> (Vec<Index>, Vec<Index>) {
        let (mut stragglers, mut waiting) = (BTreeSet::new(), BTreeSet::new());
        for (rank, dependencies) in self.dependencies.iter().enumerate() {
            let Some(dependencies) = dependencies else { continue };
            dependencies.visit_named(&mut |other| {
                if self.dependencies[other].is_none() {
                    stragglers.insert(other);
                    waiting.insert(rank);
                }
            });
        }
        (stragglers.into_iter().collect(), waiting.into_iter().collect())
    }
}

/// `None` if the peer is unknown, or has already posted the matching operation.
fn message_dependency(
    job: &Job<'_>,
    rank: Index,
    detail: &Detail,
    message: &Message,
    sends: bool,
) -> Option<Dependency> {
    let comm = detail.comms.get(message.comm)?;
    let Some(peer) = message.peer else {
        let anyone: Vec<_> = job.members(detail, targets(comm)).collect::<Option<_>>()?;
        return (!anyone.is_empty()).then_some(Dependency::OneOf(anyone));
    };
    let peer = job.target(detail, message.comm, peer)?;
    let matches = |theirs: &Detail, operation: &Operation| match (operation, sends) {
        (Operation::Receive(other), true) | (Operation::Send(other), false) => {
            theirs.comms.get(other.comm).is_some_and(|other| other.context == comm.context)
                && other.tag.zip(message.tag).is_none_or(|(a, b)| a == b)
                && other.peer.is_none_or(|to| job.target(theirs, other.comm, to) == Some(rank))
        }
        _ => false,
    };
    let under_way = !job.is_stopped(peer)
        && job.waits(peer).any(|(theirs, wait)| wait.operations.iter().any(|o| matches(theirs, o)));
    (!under_way).then(|| Dependency::EachOf([peer].into()))
}

fn collectives(job: &Job<'_>) -> BTreeMap<(u64, u64), PendingCollective> {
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
            let new_entry = || find_absent(job, detail, *comm, (*context, *number));
            let pending = all.entry((*context, *number)).or_insert_with(new_entry);
            let waiting = pending.waiting.entry(name.clone()).or_default();
            if waiting.last() != Some(&rank) {
                waiting.push(rank);
            }
        }
    }
    all
}

fn find_absent(
    job: &Job<'_>,
    detail: &Detail,
    comm: usize,
    (context, number): (u64, u64),
) -> PendingCollective {
    let groups = detail.comms.get(comm).into_iter().flat_map(|comm| [&comm.local, &comm.remote]);
    let members: BTreeSet<_> =
        groups.flat_map(|group| job.members(detail, group)).flatten().collect();
    let entered =
        |rank: &Index| job.snapshot(*rank).and_then(|snapshot| snapshot.tallies.entered(context));
    PendingCollective {
        comm: comm_name(detail, comm),
        absent: members
            .iter()
            .copied()
            .filter(|r| entered(r).is_some_and(|n| n < number))
            .collect(),
        unknown: members.iter().copied().filter(|rank| entered(rank).is_none()).collect(),
        ..PendingCollective::default()
    }
}
