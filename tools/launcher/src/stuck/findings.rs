//! What is wrong, in sentences.

use std::collections::BTreeMap;

use super::graph::{Graph, PendingCollective};
use super::{Index, Job, State, verb_for};

/// The most findings of one kind that are spelt out.
const SHOWN: usize = 4;

/// The most ranks of one cycle that are named.
const CHAIN: usize = 6;

pub fn all(job: &Job<'_>) -> Vec<String> {
    let graph = Graph::new(job);
    let deadlocks = graph.deadlocks(job);
    let collectives = graph.collectives.iter().flat_map(|((_, n), all)| collective(job, *n, all));
    let mut lines = truncated(deadlocks.iter().map(|cycle| deadlock(job, cycle)), "deadlocks");
    lines.extend(truncated(collectives, "such collectives"));
    lines.extend(stragglers(job, &graph));
    lines
}

fn truncated(lines: impl Iterator<Item = String>, kind: &str) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    if lines.len() > SHOWN + 1 {
        let more = lines.drain(SHOWN..).count();
        lines.push(format!("and {more} more {kind}"));
    }
    lines
}

fn deadlock(job: &Job<'_>, cycle: &[Index]) -> String {
    let link = |rank: &Index| match job.waits(*rank).next() {
        Some((_, wait)) => {
            format!("{} waits in {} for ", job.name(&[*rank]), job.function(wait.call))
        }
        None => format!("{} waits for ", job.name(&[*rank])),
    };
    let mut chain = link(&cycle[0]);
    for rank in cycle.iter().take(CHAIN).skip(1) {
        chain += &link(rank).replacen(" waits", ", which waits", 1);
    }
    chain += &match cycle.len() {
        1 => "itself".into(),
        ..=CHAIN => job.name(&cycle[..1]),
        all => format!("{}, and so on round a cycle of {all} ranks", job.name(&[cycle[CHAIN]])),
    };
    let threads = cycle.iter().any(|rank| job.detail(*rank).is_some_and(|detail| detail.threads));
    format!("deadlock{}: {chain}", if threads { ", unless another thread acts" } else { "" })
}

fn collective(job: &Job<'_>, number: u64, pending: &PendingCollective) -> Vec<String> {
    let PendingCollective { comm, waiting, absent, unknown } = pending;
    let place = format!("collective number {number} on {comm}");
    let mut lines = Vec::new();
    if waiting.len() > 1 {
        let calls = waiting.iter().map(|(name, ranks)| format!("{name} on {}", job.name(ranks)));
        lines.push(format!("mismatch: {place} is {}", calls.collect::<Vec<_>>().join(", but ")));
    }
    let name = waiting.keys().next().map_or("collective", |name| name);
    if !absent.is_empty() {
        let (who, verb) = (job.name(absent), verb_for(absent, "has", "have"));
        lines.push(format!("{who} {verb} not entered the {name} that is {place}"));
    }
    let is_waiting = |rank: &Index| waiting.values().any(|all| all.binary_search(rank).is_ok());
    let unknown: Vec<_> = unknown.iter().copied().filter(|rank| !is_waiting(rank)).collect();
    if !unknown.is_empty() {
        lines.push(format!(
            "{} may not have entered the {name} that is {place}",
            job.name(&unknown)
        ));
    }
    lines
}

fn stragglers(job: &Job<'_>, graph: &Graph) -> Option<String> {
    let (stragglers, waiting) = graph.stragglers();
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for rank in stragglers {
        let call = job.snapshot(rank).map(|snapshot| snapshot.call);
        let reason = match job.ranks[rank].state {
            State::Exited { .. } => "exited",
            State::Unknown => "no answer",
            _ if job.is_stopped(rank) => "stopped",
            _ if call == Some(Default::default()) => "before MPI_Init",
            _ if job.waits(rank).next().is_some() => "in MPI",
            _ if call.is_some_and(|call| call.is_inside()) => "in MPI",
            _ => "outside MPI",
        };
        by_reason.entry(reason).or_default().push(rank);
    }
    let parts: Vec<_> =
        by_reason.iter().map(|(why, all)| format!("{} ({why})", job.name(all))).collect();
    let verb = verb_for(&waiting, "waits", "wait");
    (!parts.is_empty())
        .then(|| format!("{} {verb} for {}", job.name(&waiting), parts.join(" and ")))
}
