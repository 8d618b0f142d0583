//! The ranks' profiles, added up. The JSON file is this, and the other formats are made from it.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use mortise_launcher::{Options, Outcome, RankProfile};
use mortise_link::profile::{Caller, Collective, Operation, RowId, Subject, Tally, Traffic};
use serde::Serialize;

use super::advice::Advice;
use super::places::{self, Place};
use super::waits::TransferTimes;
use crate::job;
use crate::machine::Machine;

/// Raise it when a JSON field is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

/// A wait that is a smaller share of the run is blamed on nobody.
const NOTABLE: f64 = 0.01;

/// All times are in seconds. Unless they are one rank's, they are means over all ranks.
#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub program: String,
    /// The whole command line.
    pub command: Vec<String>,
    pub machine: Machine,
    status: u8,
    pub failure: Option<String>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub run: Run,
    pub ranks: Vec<Rank>,
    /// These three are sorted by falling time.
    pub functions: Vec<Calls>,
    pub sites: Vec<Calls>,
    pub collectives: Vec<CollectiveCalls>,
    /// By falling bytes.
    pub traffic: Vec<Flow>,
    pub advice: Vec<Advice>,
}

/// Time inside MPI: `mpi = waiting + transfer`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Split {
    pub mpi: f64,
    pub waiting: f64,
    pub transfer: f64,
}

/// All the time that was recorded: `seconds = outside + mpi`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Run {
    pub seconds: f64,
    pub outside: f64,
    #[serde(flatten)]
    pub inside: Split,
}

#[derive(Default, Serialize)]
pub struct Rank {
    pub rank: usize,
    pub node: String,
    #[serde(flatten)]
    pub run: Run,
    /// The call that it never returned from.
    pub ended_in: Option<String>,
}

/// The calls of an MPI function: all, or those from one place.
#[derive(Serialize)]
pub struct Calls {
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Place>,
    /// On all ranks together.
    pub calls: u64,
    #[serde(flatten)]
    pub time: Split,
    /// The waiting of the rank that waited most, and likewise the transfer.
    pub longest_wait: f64,
    pub longest_transfer: f64,
    /// The rank that the others mostly waited for, if one stands out.
    pub late_rank: Option<usize>,
}

/// Collectives of one kind, whose sizes are within a factor of two.
#[derive(Serialize)]
pub struct CollectiveCalls {
    pub operation: String,
    /// Of the communicator.
    pub ranks: u32,
    /// The mean size.
    pub bytes: u64,
    pub algorithm: String,
    /// On all ranks together.
    pub calls: u64,
    /// That of the calls in which they ended.
    #[serde(flatten)]
    pub time: Split,
}

#[derive(Serialize)]
pub struct Flow {
    pub kind: Traffic,
    pub from: u32,
    pub to: u32,
    pub transfers: u64,
    pub bytes: u64,
}

impl Split {
    fn new(nanos: u64, waiting_nanos: u64) -> Self {
        let [mpi, waiting] = [nanos, waiting_nanos.min(nanos)].map(|nanos| nanos as f64 * 1e-9);
        Self { mpi, waiting, transfer: mpi - waiting }
    }

    fn per(self, ranks: usize) -> Self {
        let [mpi, waiting, transfer] =
            [self.mpi, self.waiting, self.transfer].map(|time| time / ranks as f64);
        Self { mpi, waiting, transfer }
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, more: Self) {
        self.mpi += more.mpi;
        self.waiting += more.waiting;
        self.transfer += more.transfer;
    }
}

impl Run {
    pub fn mean<'a>(ranks: impl ExactSizeIterator<Item = &'a Rank>) -> Self {
        let (mut mean, count) = (Self::default(), ranks.len());
        for Rank { run, .. } in ranks {
            mean.seconds += run.seconds / count as f64;
            mean.outside += run.outside / count as f64;
            mean.inside += run.inside.per(count);
        }
        mean
    }

    /// `seconds` as a share of it.
    pub fn share(&self, seconds: f64) -> f64 {
        if self.seconds > 0.0 { seconds / self.seconds } else { 0.0 }
    }
}

/// What the ranks recorded of a function or a site.
#[derive(Default)]
struct Records {
    calls: u64,
    by_rank: BTreeMap<usize, Split>,
    /// Idle seconds, by the rank whose message ended them.
    awaited: BTreeMap<usize, f64>,
}

/// The rows of all ranks, by what they are about.
#[derive(Default)]
struct Totals<'a> {
    ranks: BTreeMap<usize, Rank>,
    /// A function's own entry has no place.
    calls: BTreeMap<(&'a str, Option<&'a Place>), Records>,
    /// By kind and size class.
    collectives: BTreeMap<(&'a Collective, u8), (Tally, Split)>,
    traffic: BTreeMap<(Traffic, u32, u32), Tally>,
}

/// The operations that ended in the calls of one site on one rank.
#[derive(Default)]
struct SiteDetail<'a> {
    transfer_nanos: u64,
    awaited: Vec<(usize, f64)>,
    /// Each with its size class and the nanoseconds that were not transfer.
    collectives: Vec<(&'a Collective, u8, Tally, u64)>,
}

impl<'a> Totals<'a> {
    fn add(
        &mut self,
        RankProfile { rank, node, profile }: &'a RankProfile,
        places: &'a BTreeMap<&Caller, Place>,
        transfer_times: &TransferTimes,
    ) {
        let mut details = HashMap::<RowId, SiteDetail<'_>>::new();
        for (_, subject, tally) in &profile.rows {
            match subject {
                Subject::Site { .. } => {}
                Subject::Traffic { kind, from, to } => {
                    *self.traffic.entry((*kind, *from, *to)).or_default() += *tally;
                }
                Subject::Awaited { site, peer } => {
                    let awaited = (*peer as usize, tally.nanos as f64 * 1e-9);
                    details.entry(*site).or_default().awaited.push(awaited);
                }
                Subject::Ended { site, operation, size_class } => {
                    let detail = details.entry(*site).or_default();
                    let transfer = transfer_times.within(operation, *size_class, tally);
                    detail.transfer_nanos += transfer;
                    if let Operation::Collective(call) = operation {
                        detail.collectives.push((
                            call,
                            *size_class,
                            *tally,
                            tally.nanos - transfer,
                        ));
                    }
                }
            }
        }
        let new = || Rank { rank: *rank, node: node.clone(), ..Rank::default() };
        let own = self.ranks.entry(*rank).or_insert_with(new);
        for (id, subject, tally) in &profile.rows {
            let Subject::Site { function, caller } = subject else { continue };
            let (place, detail) = (&places[caller], details.remove(id).unwrap_or_default());
            let waiting = tally.idle_nanos.min(tally.nanos.saturating_sub(detail.transfer_nanos));
            let time = Split::new(tally.nanos, waiting);
            own.run.inside += time;
            if profile.ended_in == Some(*id) {
                own.ended_in = Some(format!("{function} in {place}"));
            }
            for place in [None, Some(place)] {
                let records = self.calls.entry((function, place)).or_default();
                records.calls += tally.count;
                *records.by_rank.entry(*rank).or_default() += time;
                for (peer, seconds) in &detail.awaited {
                    *records.awaited.entry(*peer).or_default() += seconds;
                }
            }
            // The site's waiting goes to its collectives, as far as they took longer than a transfer.
            let excess: u64 = detail.collectives.iter().map(|(.., excess)| excess).sum();
            let share = (waiting as f64 / excess.max(1) as f64).min(1.0);
            for (call, size_class, tally, excess) in detail.collectives {
                let (sum, time) = self.collectives.entry((call, size_class)).or_default();
                *sum += tally;
                *time += Split::new(tally.nanos, (excess as f64 * share) as u64);
            }
        }
        own.run.seconds += profile.nanos as f64 * 1e-9;
        own.run.outside = (own.run.seconds - own.run.inside.mpi).max(0.0);
    }
}

impl Records {
    fn most(&self, time: impl Fn(&Split) -> f64) -> f64 {
        self.by_rank.values().map(time).fold(0.0, f64::max)
    }

    /// The peer whose messages ended most of the waiting. If messages ended little of it, as in a
    /// collective, the busiest of the ranks that made these calls and hardly waited.
    fn late_rank(&self, ranks: &BTreeMap<usize, Rank>) -> Option<usize> {
        let waiting: f64 = self.by_rank.values().map(|time| time.waiting).sum();
        let awaited: f64 = self.awaited.values().sum();
        if awaited > waiting / 2.0 {
            return self.awaited.iter().find(|(_, time)| **time > 0.6 * awaited).map(|it| *it.0);
        }
        let longest = self.most(|time| time.waiting);
        let prompt = self.by_rank.iter().filter(|(_, time)| time.waiting < longest / 2.0);
        let outside = |rank: &usize| ranks[rank].run.outside;
        prompt.map(|(rank, _)| *rank).max_by(|a, b| outside(a).total_cmp(&outside(b)))
    }
}

impl Report {
    /// It has no advice yet.
    pub fn new(options: &Options, outcome: &Outcome) -> Self {
        let rows = outcome.profiles.iter().flat_map(|each| &each.profile.rows);
        let callers = rows.filter_map(|(_, subject, _)| match subject {
            Subject::Site { caller, .. } => Some(caller),
            _ => None,
        });
        let (places, mut totals) = (places::of(callers.collect()), Totals::default());
        let transfer_times = TransferTimes::of(&outcome.profiles);
        outcome.profiles.iter().for_each(|each| totals.add(each, &places, &transfer_times));

        let (run, size) = (Run::mean(totals.ranks.values()), totals.ranks.len());
        let calls = |(&(function, place), records): (&(&str, Option<&Place>), &Records)| {
            let mut time = Split::default();
            records.by_rank.values().for_each(|own| time += own.per(size));
            let longest_wait = records.most(|time| time.waiting);
            let is_notable = run.share(longest_wait) >= NOTABLE;
            Calls {
                function: function.into(),
                caller: place.cloned(),
                calls: records.calls,
                longest_transfer: records.most(|time| time.transfer),
                late_rank: records.late_rank(&totals.ranks).filter(|_| is_notable),
                longest_wait,
                time,
            }
        };
        let mut calls: Vec<_> = totals.calls.iter().map(calls).collect();
        calls.sort_by(|a, b| b.time.mpi.total_cmp(&a.time.mpi));
        let (sites, functions) = calls.into_iter().partition(|calls| calls.caller.is_some());
        Self {
            version: FORMAT_VERSION,
            program: job::program(options),
            command: job::own_command_line(),
            machine: Machine::this_one(),
            status: outcome.status,
            failure: outcome.failure.as_ref().map(|text| text.replace("mortise: error: ", "")),
            warnings: warnings(&outcome.profiles),
            collectives: collectives(&totals),
            traffic: traffic(&totals),
            ranks: totals.ranks.into_values().collect(),
            advice: Vec::new(),
            run,
            functions,
            sites,
        }
    }
}

fn collectives(totals: &Totals<'_>) -> Vec<CollectiveCalls> {
    let of_the_program = totals.collectives.iter().filter(|((call, _), _)| !call.is_internal);
    let mut all: Vec<_> = of_the_program
        .map(|((call, _), (tally, time))| CollectiveCalls {
            operation: call.operation.clone(),
            ranks: call.ranks,
            bytes: tally.bytes / tally.count.max(1),
            algorithm: call.algorithm.clone(),
            calls: tally.count,
            time: time.per(totals.ranks.len()),
        })
        .collect();
    all.sort_by(|a, b| b.time.mpi.total_cmp(&a.time.mpi));
    all
}

fn traffic(totals: &Totals<'_>) -> Vec<Flow> {
    let flow = |(&(kind, from, to), tally): (_, &Tally)| Flow {
        kind,
        from,
        to,
        transfers: tally.count,
        bytes: tally.bytes,
    };
    let mut all: Vec<_> = totals.traffic.iter().map(flow).collect();
    all.sort_by_key(|flow| std::cmp::Reverse(flow.bytes));
    all
}

fn warnings(profiles: &[RankProfile]) -> Vec<String> {
    let full = profiles.iter().find(|each| each.profile.is_incomplete).map(|each| {
        format!(
            "rank {} ran out of room for its profile, so the calls from its later sites count as \
             time outside MPI; record a part of the run with MPI_Pcontrol",
            each.rank
        )
    });
    full.into_iter().collect()
}
