//! `mortise tune` as a rank of the jobs that it starts.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use mortise_bench::{Benchmark, Effort};
use mortise_mpi::prelude::*;
use mortise_mpi::{Builder, Error, Operation, Result};
use serde::Serialize;

use super::formats;
use super::protocol::{ANSWER, Choice, Layout, Request, Search, SearchResult, Workload};
use super::search::{self, Stopwatch};

/// Bounds for the batch of calls that makes one timing.
const SHORTEST_BATCH: Duration = Duration::from_micros(300);
const LONGEST_BATCH: Duration = Duration::from_millis(3);
/// About how many batches' time a search spends on one choice at one size.
const BATCHES_PER_CHOICE: usize = 12;

/// Serves a request in JSON, and gives what this rank has to print.
pub fn serve(prefix: &Path, request: &str) -> Result<String> {
    let request = serde_json::from_str(request).map_err(|cause| {
        Error::other("`--as-rank` is for `mortise tune` to give").because(cause)
    })?;
    Builder::new().installation(prefix).run(|mpi| {
        let answer = match request {
            Request::Layout => encoded(layout(mpi.world())?),
            Request::Time(workloads) => encoded(time(mpi.world(), &workloads)?),
            Request::Search(search) => encoded(find_the_fastest(mpi, &search)?),
        };
        Ok(if mpi.world().rank() == 0 { answer } else { String::new() })
    })
}

fn encoded(answer: impl Serialize) -> String {
    format!("\n{ANSWER}{}\n", serde_json::to_string(&answer).expect("it is plain data"))
}

fn layout(world: &Comm<'_>) -> Result<Layout> {
    let node = world.split_by_node()?;
    let leaders = world.allgather_one(usize::from(node.rank() == 0))?;
    let local_ranks = node.allgather_one(world.rank())?;
    let mut transports = Vec::new();
    if world.rank() == 0 {
        let remote = (1..world.size()).find(|rank| leaders[*rank] == 1);
        for partner in local_ranks.get(1).copied().into_iter().chain(remote) {
            transports.push((world.transport_to(partner)?, partner));
        }
    }
    // Where one btl serves both, its thresholds matter most between nodes.
    transports.reverse();
    transports.dedup_by(|a, b| a.0 == b.0);
    // A rank that has left could not be asked for its btl address.
    world.barrier()?;
    Ok(Layout { ranks: world.size(), nodes: leaders.iter().sum(), transports })
}

fn time(world: &Comm<'_>, workloads: &[Workload]) -> Result<Vec<f64>> {
    let effort = Effort { time: LONGEST_BATCH, samples: 3, ..Effort::default() };
    let time_one = |Workload { benchmark, bytes, partner }: &Workload| {
        let benchmark = Benchmark::named(benchmark)?[0];
        // On a new communicator the ranks agree on the size at once.
        if matches!(benchmark, Benchmark::Collective(operation, _) if operation.has_local_size()) {
            return seconds(benchmark, &world.duplicate(), *bytes, &effort);
        }
        let Some(partner) = *partner else { return seconds(benchmark, world, *bytes, &effort) };
        let pair = world.split_some([0, partner].contains(&world.rank()).then_some(0), 0)?;
        pair.map_or(Ok(0.0), |pair| seconds(benchmark, &pair, *bytes, &effort))
    };
    workloads.iter().map(time_one).collect()
}

/// For a collective, `bytes` are as rules count them.
fn seconds(benchmark: Benchmark, comm: &Comm<'_>, bytes: usize, effort: &Effort) -> Result<f64> {
    const ITEM: usize = size_of::<f64>();
    let blocks = (benchmark.rule_bytes(ITEM, comm.size()) / ITEM).max(1);
    Ok(benchmark.measure(comm, bytes / blocks, effort)?.seconds)
}

fn find_the_fastest(mpi: &Mpi<'_>, search: &Search) -> Result<SearchResult> {
    let batches = search.buckets.len() * search.choices.len().max(1) * BATCHES_PER_CHOICE;
    let time = (search.time / batches as u32).clamp(SHORTEST_BATCH, LONGEST_BATCH);
    let mut stopwatch = JobStopwatch {
        mpi,
        benchmark: Benchmark::named(&search.operation)?[0],
        serving: mpi.world().coll_components(),
        comms: BTreeMap::new(),
        effort: Effort { time, samples: 1, ..Effort::default() },
        started: Instant::now(),
        faults: BTreeMap::new(),
    };
    let mut found = search::run(search, &mut stopwatch)?;
    // What went wrong at one size is not to be trusted at any.
    let is_faulty = |choice: &Choice| stopwatch.faults.contains_key(&choice.name());
    for finding in &mut found.findings {
        finding.best.take_if(|(choice, _)| is_faulty(choice));
        finding.proposal.take_if(|proposal| is_faulty(&proposal.choice));
    }
    let faults = stopwatch.faults.iter().map(|(name, why)| format!("`{name}` is left out: {why}"));
    Ok(SearchResult { faults: faults.collect(), ..found })
}

/// A duplicate under a rule for `choice`, so that what is timed is what would be written.
fn duplicate_with_rule<'m>(world: &Comm<'m>, operation: &str, choice: &Choice) -> Result<Comm<'m>> {
    let unwritable = |cause| Error::other("cannot write a temporary file").because(cause);
    let file = tempfile::NamedTempFile::with_prefix("mortise-tune-").map_err(unwritable)?;
    std::fs::write(&file, formats::only_rule(operation, choice)).map_err(unwritable)?;
    world.duplicate_with(&[(formats::RULES, &file.path().to_string_lossy())])
}

/// The [`Stopwatch`] of a real job.
struct JobStopwatch<'a> {
    mpi: &'a Mpi<'a>,
    benchmark: Benchmark,
    /// The coll components of the world.
    serving: Vec<String>,
    comms: BTreeMap<Choice, Comm<'a>>,
    effort: Effort,
    started: Instant,
    faults: BTreeMap<String, Error>,
}

impl JobStopwatch<'_> {
    fn calls_of(&self, name: &str) -> u64 {
        let operation = Operation::from_name(&self.benchmark.to_string());
        let all = operation.into_iter().flat_map(|operation| self.mpi.algorithms_run(operation));
        all.filter(|ran| ran.name == name).map(|ran| ran.calls).sum()
    }
}

impl Stopwatch for JobStopwatch<'_> {
    fn baseline(&mut self, bytes: usize) -> Result<f64> {
        seconds(self.benchmark, self.mpi.world(), bytes, &self.effort)
    }

    fn choice(&mut self, choice: &Choice, bytes: usize) -> Result<Option<f64>> {
        let name = choice.name();
        if !self.serving.contains(&choice.component) || self.faults.contains_key(&name) {
            return Ok(None);
        }
        if !self.comms.contains_key(choice) {
            let comm = duplicate_with_rule(self.mpi.world(), &self.benchmark.to_string(), choice)?;
            self.comms.insert(choice.clone(), comm);
        }
        let before = self.calls_of(&name);
        Ok(match seconds(self.benchmark, &self.comms[choice], bytes, &self.effort) {
            // A rule whose algorithm cannot serve a call is passed over.
            Ok(seconds) => (self.calls_of(&name) > before).then_some(seconds),
            Err(why) => {
                self.faults.insert(name, why);
                None
            }
        })
    }

    fn elapsed(&mut self) -> Result<Duration> {
        let own = self.started.elapsed().as_nanos() as u64;
        self.mpi.world().bcast_one(own, 0).map(Duration::from_nanos)
    }
}
