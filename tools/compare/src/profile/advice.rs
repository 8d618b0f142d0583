//! What to try next. Each piece of advice can gain at most the time that it aims at.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use mortise_launcher::Options;
use mortise_link::profile::Traffic;
use serde::Serialize;

use super::report::{Calls, Report};
use crate::job::{AUTOTUNE_FILE, quoted};
use crate::units::percentage;

/// Advice that cannot gain this share of the run is left out, unless it is the best there is.
const WORTHWHILE: f64 = 0.01;

const MOST: usize = 5;

/// With fewer calls of one size on a rank, `--autotune` would not get through its screening.
const ENOUGH_TO_RACE: u64 = 100;

/// The functions in which messages move, without `MPI_` and `_c`.
const MESSAGE_FUNCTIONS: [&str; 6] = ["send", "recv", "wait", "test", "probe", "start"];

#[derive(Serialize)]
pub struct Advice {
    pub finding: String,
    pub command: String,
    /// The most that it could gain, in seconds and as a share of the run.
    pub seconds: f64,
    pub share: f64,
}

struct Adviser<'a> {
    report: &'a Report,
    options: &'a Options,
    /// What `mpirun` would be given for this job.
    words: &'a [OsString],
}

/// With the largest possible gain first.
pub fn all(report: &Report, options: &Options, words: &[OsString]) -> Vec<Advice> {
    let adviser = Adviser { report, options, words };
    let single = [
        adviser.fewer_ranks(),
        adviser.repeated_collectives(),
        adviser.collectives(),
        adviser.messages(),
        adviser.placement(),
        adviser.progress(),
        adviser.files(),
        adviser.computing(),
    ];
    let mut all: Vec<_> = adviser.late_ranks().chain(single.into_iter().flatten()).collect();
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let worthwhile = all.iter().take_while(|advice| advice.share >= WORTHWHILE).count();
    all.truncate(worthwhile.clamp(1, MOST));
    all
}

impl Adviser<'_> {
    fn advice(&self, seconds: f64, finding: String, command: String) -> Option<Advice> {
        let seconds = seconds.min(self.report.run.seconds);
        let share = self.report.run.share(seconds);
        (seconds > 0.0).then_some(Advice { finding, command, seconds, share })
    }

    /// `start`, followed by this job's options and program.
    fn command(&self, start: &str) -> String {
        format!("{start} {}", quoted(self.words))
    }

    fn compare(&self, variant: &str) -> String {
        self.command(&format!("mortise compare --variant '' --variant '{variant}'"))
    }

    /// Runs one rank under `perf`. `None` for a job of several programs.
    fn sample(&self, rank: usize) -> Option<String> {
        let [app] = &self.options.apps[..] else { return None };
        let options = quoted(self.words.strip_suffix(&app.command[..])?);
        let script = format!(r#"[ $PMI_RANK != {rank} ] || set -- perf record -g "$@"; exec "$@""#);
        Some(format!("mpirun {options} sh -c '{script}' sh {}", quoted(&app.command)))
    }

    fn functions(&self, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = &Calls> {
        self.report.functions.iter().filter(move |calls| fits(&calls.function.to_lowercase()))
    }

    fn message_transfer(&self) -> f64 {
        let moves_messages = |name: &str| MESSAGE_FUNCTIONS.iter().any(|it| name.contains(it));
        self.functions(moves_messages).map(|calls| calls.longest_transfer).sum()
    }

    /// Sharing a late rank's work out gains the mean wait, and doing without it the longest.
    fn late_ranks(&self) -> impl Iterator<Item = Advice> {
        let mut by_rank = BTreeMap::<usize, Vec<&Calls>>::new();
        // The rank that writes the learnt rules is late to the end through no fault of the program.
        let is_autotuned = self.is_autotuned();
        let is_the_programs = |site: &&Calls| !(is_autotuned && site.function == "MPI_Finalize");
        for site in self.report.sites.iter().filter(is_the_programs) {
            site.late_rank.inspect(|rank| by_rank.entry(*rank).or_default().push(site));
        }
        by_rank.into_iter().filter_map(|(rank, sites)| {
            let worst = sites.iter().max_by(|a, b| a.longest_wait.total_cmp(&b.longest_wait))?;
            let finding = format!(
                "Rank {rank} comes late to {} in {}. See what it computes, and share that out.",
                worst.function,
                worst.caller.as_ref()?
            );
            let waits: f64 = sites.iter().map(|site| site.longest_wait).sum();
            let longest = self.report.ranks.iter().map(|it| it.run.inside.waiting);
            self.advice(waits.min(longest.fold(0.0, f64::max)), finding, self.sample(rank)?)
        })
    }

    fn fewer_ranks(&self) -> Option<Advice> {
        let Report { ranks, machine, run, .. } = self.report;
        let is_here = self.options.virtual_nodes.is_some()
            || ranks.iter().all(|rank| rank.node == machine.host);
        let (count, cpus) = (ranks.len(), machine.cpus);
        let finding = format!("{count} ranks take turns on {cpus} CPUs. Try one rank for each.");
        (is_here && count > cpus && self.options.apps.len() == 1).then_some(())?;
        self.advice(run.inside.mpi, finding, self.compare(&format!("-n {cpus}")))
    }

    fn is_autotuned(&self) -> bool {
        self.options.mca.iter().any(|(name, _)| name == AUTOTUNE_FILE)
    }

    fn repeated_collectives(&self) -> Option<Advice> {
        if self.is_autotuned() {
            return None;
        }
        let enough = ENOUGH_TO_RACE * self.report.ranks.len() as u64;
        let all = self.report.collectives.iter();
        let repeated = all.filter(|calls| calls.ranks > 1 && calls.calls >= enough);
        let seconds = repeated.map(|calls| calls.time.transfer).sum();
        let finding = "The same collectives come again and again. Let the job learn their fastest algorithms.";
        self.advice(seconds, finding.into(), self.command("mpirun --autotune learnt.toml"))
    }

    fn collectives(&self) -> Option<Advice> {
        let shared = || self.report.collectives.iter().filter(|calls| calls.ranks > 1);
        let worst = shared().max_by(|a, b| a.time.transfer.total_cmp(&b.time.transfer))?;
        let seconds = shared().map(|calls| calls.time.transfer).sum();
        let finding = format!(
            "Collectives take time even when no rank is late, most of all {} with {}. Search for \
             faster algorithms.",
            worst.operation, worst.algorithm
        );
        self.advice(seconds, finding, self.command("mortise tune"))
    }

    fn messages(&self) -> Option<Advice> {
        let is_message = |kind| kind == Traffic::PointToPoint;
        self.report.traffic.iter().find(|flow| is_message(flow.kind) && flow.from != flow.to)?;
        let finding = "Messages take time to move. Try other thresholds for the transports.".into();
        self.advice(
            self.message_transfer(),
            finding,
            self.command("mortise tune --only transports"),
        )
    }

    fn placement(&self) -> Option<Advice> {
        let nodes: BTreeMap<_, _> =
            self.report.ranks.iter().map(|rank| (rank.rank as u32, &rank.node)).collect();
        let (mut all, mut crossing) = (0.0, 0.0);
        for flow in self.report.traffic.iter().filter(|it| it.kind == Traffic::PointToPoint) {
            all += flow.bytes as f64;
            if nodes.get(&flow.from) != nodes.get(&flow.to) {
                crossing += flow.bytes as f64;
            }
        }
        let has_choice = BTreeSet::from_iter(nodes.values()).len() < nodes.len();
        (has_choice && crossing > all / 2.0).then_some(())?;
        let other = if nodes.get(&0) == nodes.get(&1) { "node" } else { "slot" };
        let share = percentage(crossing / all);
        let finding =
            format!("{share} of the messages' bytes cross nodes. Place the ranks otherwise.");
        self.advice(self.message_transfer(), finding, self.compare(&format!("--map-by {other}")))
    }

    /// A large message moves only while both of its ranks are in MPI.
    fn progress(&self) -> Option<Advice> {
        const LARGE: u64 = 64 << 10;
        self.report.traffic.iter().find(|flow| flow.bytes / flow.transfers.max(1) >= LARGE)?;
        let waits = self.functions(|name| name.starts_with("mpi_wait"));
        let finding = "Nonblocking calls are waited for. Let a thread move their data meanwhile.";
        let seconds = waits.map(|calls| calls.time.mpi).sum();
        self.advice(seconds, finding.into(), self.compare("mpi_async_progress=true"))
    }

    fn files(&self) -> Option<Advice> {
        let collective =
            self.functions(|name| name.starts_with("mpi_file") && name.contains("_all"));
        let finding = "Collective file access takes time. Let each rank access its own part.";
        let seconds = collective.map(|calls| calls.longest_transfer).sum();
        self.advice(seconds, finding.into(), self.compare("fcoll=individual"))
    }

    fn computing(&self) -> Option<Advice> {
        let Report { ranks, run, .. } = self.report;
        let busiest = ranks.iter().max_by(|a, b| a.run.outside.total_cmp(&b.run.outside))?;
        let least = ranks.iter().map(|rank| rank.run.outside).fold(f64::INFINITY, f64::min);
        (run.share(least) > 0.5).then_some(())?;
        let finding = format!(
            "Most of the time is the program's own: MPI takes {}. See what rank {} computes.",
            percentage(run.share(run.inside.mpi)),
            busiest.rank
        );
        self.advice(least, finding, self.sample(busiest.rank)?)
    }
}
