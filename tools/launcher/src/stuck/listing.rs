//! What each rank is doing, with ranks that are alike as one entry.

use std::collections::{HashMap, HashSet};

use mortise_link::detail::{Detail, Message, Need, Operation, Wait};
use mortise_link::page::Call;

use super::{Index, Job, State, comm_name, targets};

/// The most operations of one wait, and the most near matches of one rank, that are listed.
const SHOWN: usize = 8;

/// Fewer ranks than this are clearer with their peers' own numbers.
const PATTERN: usize = 4;

/// A placeholder in headings, so that ranks that differ only in duration are grouped.
const DURATION: &str = "\0";

#[derive(Clone, Copy)]
enum Peers {
    ByNumber,
    /// By their distance from the rank's own number, so that a whole ring looks alike.
    ByDistance,
}

pub fn ranks(job: &Job<'_>) -> Vec<String> {
    let entry = |peers| move |rank| Lister { job, rank, peers }.entry();
    let (mut groups, alone): (Vec<_>, Vec<_>) =
        group(job.indices(), entry(Peers::ByNumber)).partition(|(_, ranks)| ranks.len() > 1);
    for (lines, ranks) in group(alone.iter().map(|(_, ranks)| ranks[0]), entry(Peers::ByDistance)) {
        match ranks.len() {
            PATTERN.. => groups.push((lines, ranks)),
            _ => groups.extend(group(ranks.into_iter(), entry(Peers::ByNumber))),
        }
    }
    groups.sort_by_key(|(_, ranks)| ranks[0]);
    let mut all = Vec::new();
    for (lines, ranks) in groups {
        let heading = lines[0].replace(DURATION, &duration(job, &ranks));
        all.push(format!("{}: {heading}", who(job, &ranks)));
        all.extend(lines[1..].iter().map(|line| format!("  {line}")));
    }
    all
}

pub fn stacks(job: &Job<'_>) -> Vec<String> {
    let stack = |rank| job.alive(rank).and_then(|state| state.stack.as_deref());
    let traced = job.indices().filter(|rank| stack(*rank).is_some());
    let frames = |rank| {
        let frames = stack(rank).unwrap_or_default().lines().filter(|line| !line.is_empty());
        frames.map(|frame| format!("  {frame}")).collect()
    };
    let mut all = Vec::new();
    for (frames, ranks) in group(traced, frames) {
        all.push(format!("stack of {}:", who(job, &ranks)));
        all.extend(frames);
    }
    all
}

/// Each different text with its ranks, in the order of their first.
fn group(
    ranks: impl Iterator<Item = Index>,
    text: impl Fn(Index) -> Vec<String>,
) -> impl Iterator<Item = (Vec<String>, Vec<Index>)> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    ranks.for_each(|rank| groups.entry(text(rank)).or_default().push(rank));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, ranks)| ranks[0]);
    groups.into_iter()
}

fn who(job: &Job<'_>, ranks: &[Index]) -> String {
    let nodes = crate::text::nodes(ranks.iter().map(|rank| &*job.ranks[*rank].node));
    let pid = match (&job.ranks[ranks[0]].state, ranks.len()) {
        (State::Alive(state), 1) => format!(" (pid {})", state.pid),
        (State::Exited { pid, .. }, 1) => format!(" (pid {pid})"),
        _ => String::new(),
    };
    format!("{} on {nodes}{pid}", job.name(ranks))
}

/// A wait knows when it began. Anything else is timed by the daemon, which looks once a second.
fn duration(job: &Job<'_>, ranks: &[Index]) -> String {
    let millis =
        ranks.iter().filter_map(|rank| {
            let snapshot = job.snapshot(*rank)?;
            let wait = job.waits(*rank).next();
            Some(wait.map_or(snapshot.unchanged_for, |(_, wait)| {
                snapshot.now.saturating_sub(wait.since)
            }))
        });
    let (least, most) = (millis.clone().min().unwrap_or(0), millis.max().unwrap_or(0));
    match (seconds(least), seconds(most)) {
        _ if most < 100 => "less than a second".into(),
        (least, most) if least == most => format!("{most} s"),
        (least, most) => format!("{least} to {most} s"),
    }
}

fn seconds(millis: u64) -> String {
    format!("{:.*}", usize::from(millis < 10_000), millis as f64 / 1000.0)
}

struct Lister<'a> {
    job: &'a Job<'a>,
    rank: Index,
    peers: Peers,
}

impl Lister<'_> {
    /// A heading, and the lines below it.
    fn entry(&self) -> Vec<String> {
        let (job, rank) = (self.job, self.rank);
        let state = match &job.ranks[rank].state {
            State::Alive(state) => &state.state,
            State::Exited { exit, .. } => return vec![exit.to_string()],
            State::Unknown => return vec!["no answer".into()],
        };
        let call = job.snapshot(rank).map_or(Call::default(), |snapshot| snapshot.call);
        let stopped = if job.is_stopped(rank) { "stopped, " } else { "" };
        let mut lines = Vec::new();
        for (detail, wait) in job.waits(rank) {
            let verb = if wait.need == Need::Polling { "polling with" } else { "in" };
            let function = job.function(wait.call);
            lines.push(match (lines.is_empty(), job.snapshot(rank)) {
                (false, Some(snapshot)) => {
                    let seconds = seconds(snapshot.now.saturating_sub(wait.since));
                    format!("another thread is {verb} {function} for {seconds} s")
                }
                _ => format!("{stopped}{verb} {function} for {DURATION}"),
            });
            lines.extend(self.operations(detail, wait));
        }
        if lines.is_empty() {
            lines.push(match job.function(call) {
                _ if call == Call::default() => state.clone(),
                function if call.is_inside() => format!("{stopped}in {function} for {DURATION}"),
                function => format!("{state}, outside MPI for {DURATION}, after {function}"),
            });
        }
        lines.extend(self.near_matches().into_iter().take(SHOWN));
        lines
    }

    fn operations(&self, detail: &Detail, wait: &Wait) -> Vec<String> {
        let lead = match wait.need {
            Need::All => "waits for",
            Need::Any => "waits for one of several:",
            Need::Unknown | Need::Polling => "has under way:",
        };
        let describe = |operation: &Operation| match operation {
            Operation::Send(m) => {
                format!("a send of {} bytes to {}", m.bytes, self.address(detail, m))
            }
            Operation::Receive(m) | Operation::Probe(m) => {
                format!("a message from {}", self.address(detail, m))
            }
            Operation::Collective { comm, name, number, .. } => {
                format!(
                    "the {name} that is collective number {number} on {}",
                    comm_name(detail, *comm)
                )
            }
            Operation::Other { comm } => format!("an operation on {}", comm_name(detail, *comm)),
        };
        let shown = wait.operations.iter().take(SHOWN);
        let mut lines: Vec<_> = shown.map(|each| format!("{lead} {}", describe(each))).collect();
        let more = wait.more.saturating_add(wait.operations.len() - lines.len());
        lines.extend((more > 0).then(|| format!("and {more} more")));
        lines
    }

    /// The unmatched messages that differ from an awaited one in just one respect.
    fn near_matches(&self) -> Vec<String> {
        let job = self.job;
        let Some(detail) = job.detail(self.rank) else { return Vec::new() };
        let operations = job.waits(self.rank).flat_map(|(_, wait)| &wait.operations);
        let patterns: Vec<_> = operations
            .filter_map(|operation| match operation {
                Operation::Receive(pattern) | Operation::Probe(pattern) => Some(pattern),
                _ => None,
            })
            .collect();
        let sender = |message: &Message| job.target(detail, message.comm, message.peer?);
        let difference = |message: &Message, pattern: &Message| {
            let same_comm = message.comm == pattern.comm;
            let same_sender = pattern.peer.is_none()
                || if same_comm {
                    pattern.peer == message.peer
                } else {
                    sender(pattern) == sender(message)
                };
            match (same_comm, same_sender, pattern.tag.is_none() || pattern.tag == message.tag) {
                (true, true, false) => Some("tag"),
                (true, false, true) => Some("source"),
                (false, true, true) => Some("communicator"),
                _ => None,
            }
        };
        let mut seen = HashSet::new();
        let lines = detail.unmatched.iter().filter_map(|message| {
            let what = patterns.iter().find_map(|pattern| difference(message, pattern))?;
            let (bytes, address) = (message.bytes, self.address(detail, message));
            Some(format!("has {bytes} unmatched bytes from {address}: only the {what} differs"))
        });
        lines.filter(|line| seen.insert(line.clone())).collect()
    }

    /// As in `rank 1 with tag 7 on MPI_COMM_WORLD`.
    fn address(&self, detail: &Detail, message: &Message) -> String {
        let peer =
            message.peer.map_or("any rank".into(), |peer| self.peer(detail, message.comm, peer));
        let tag = message.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
        format!("{peer} with {tag} on {}", comm_name(detail, message.comm))
    }

    fn peer(&self, detail: &Detail, comm: usize, peer: u32) -> String {
        let job = self.job;
        if let (Peers::ByDistance, Some(comm)) = (self.peers, detail.comms.get(comm))
            && let Some(own) = job.members(detail, targets(comm)).position(|r| r == Some(self.rank))
        {
            let size = job.members(detail, targets(comm)).count();
            return match (peer as usize + size - own) % size {
                0 => "itself".into(),
                above if above <= size / 2 => format!("its own rank + {above}"),
                above => format!("its own rank - {}", size - above),
            };
        }
        let plain = format!("rank {peer}");
        match job.target(detail, comm, peer).map(|rank| job.name(&[rank])) {
            Some(name) if name != plain => format!("{plain} (the job's {name})"),
            _ => plain,
        }
    }
}
