//! The measuring: rounds in which each variant runs once, in random order.

use std::time::Instant;

use fastrand::Rng;
use mortise_launcher::Interrupts;
use mortise_statistics::{Estimate, Pairs, Risk, Verdict};

use super::arguments::Arguments;
use super::benchmark::Benchmark;
use super::metric::{Metric, Reading};
use super::output_check::OutputCheck;
use super::usage::Usage;
use super::variant::Variant;
use crate::Installation;
use crate::job::{Run, Stop};
use crate::progress::Progress;

/// Runs beyond the fewest that can give an interval, before an answer counts as clear.
const SPARE_RUNS: usize = 4;

/// A variant, and what is known of it so far.
pub struct Candidate {
    pub variant: Variant,
    /// One for each round, from the first until it stopped.
    pub samples: Vec<Sample>,
    pub ran: Option<Usage>,
    pub failure: Option<String>,
    /// The first way in which its output was not the baseline's.
    pub other_output: Option<String>,
    is_decided: bool,
}

pub struct Sample {
    /// In seconds from the start of the trial.
    pub started: f64,
    pub wall: f64,
    pub reading: Reading,
}

pub struct Trial<'a> {
    installation: &'a dyn Installation,
    pub arguments: &'a Arguments,
    /// The baseline comes first.
    pub candidates: Vec<Candidate>,
    pub interrupted: bool,
    pub started: Instant,
    output_check: Option<OutputCheck<'a>>,
}

impl Candidate {
    fn is_running(&self) -> bool {
        self.failure.is_none() && !self.is_decided
    }

    /// Its samples beside the baseline's of the same rounds, as far as `value` finds a number.
    pub fn paired(&self, baseline: &Self, value: impl Fn(&Reading) -> Option<f64>) -> Pairs {
        let rounds = baseline.samples.iter().zip(&self.samples);
        rounds.filter_map(|(base, own)| value(&base.reading).zip(value(&own.reading))).collect()
    }
}

impl<'a> Trial<'a> {
    pub fn new(
        installation: &'a dyn Installation,
        arguments: &'a Arguments,
        variants: Vec<Variant>,
    ) -> Self {
        let candidate = |variant| Candidate {
            variant,
            samples: Vec::new(),
            ran: None,
            failure: None,
            other_output: None,
            is_decided: false,
        };
        let measured =
            if let Metric::Printed(pattern) = &arguments.metric { Some(pattern) } else { None };
        let ignored = arguments.ignored.iter().chain(measured);
        Self {
            installation,
            arguments,
            candidates: variants.into_iter().map(candidate).collect(),
            interrupted: false,
            started: Instant::now(),
            output_check: arguments.check_output.then(|| OutputCheck::new(ignored)),
        }
    }

    /// The error probability for each variant's interval (Bonferroni).
    pub fn risk(&self) -> Risk {
        self.arguments.risk.among(self.candidates.len() - 1)
    }

    /// The error probability for the interval of one function or size of one variant.
    pub fn risk_of_part(&self) -> Risk {
        let samples = &self.candidates[0].samples;
        self.risk().among(samples.first().map_or(1, |sample| sample.reading.parts.len()))
    }

    /// Goes on until every answer is clear, the budget is spent or the user interrupts.
    pub fn run(&mut self, interrupts: &mut Interrupts) {
        let (progress, mut random) = (Progress::new(), Rng::with_seed(self.arguments.seed));
        let warmups = (0..self.arguments.warmup).map(|_| None);
        for round in warmups.chain((0..self.arguments.runs()).map(Some)) {
            let mut order: Vec<_> = (0..self.candidates.len()).collect();
            order.retain(|&index| self.candidates[index].is_running());
            // Warming up starts with the baseline, whose output is the reference.
            if round.is_some() {
                random.shuffle(&mut order);
            }
            if order.is_empty() {
                return;
            }
            for index in order {
                if self.interrupted || self.time_spent() >= 1.0 {
                    return;
                }
                self.show_progress(&progress, round, index);
                self.run_once(index, round.is_some(), interrupts);
                if self.candidates[index].failure.is_some() {
                    progress.say(&format!("`{}` failed", self.candidates[index].variant.label));
                }
            }
            self.retire_decided();
        }
    }

    /// As a share of `--time`.
    fn time_spent(&self) -> f64 {
        self.arguments.time.map_or(0.0, |limit| self.started.elapsed().div_duration_f64(limit))
    }

    fn show_progress(&self, progress: &Progress, round: Option<usize>, index: usize) {
        let runs_spent = round.unwrap_or(0) as f64 / self.arguments.runs() as f64;
        let open = self.candidates[1..].iter().filter(|candidate| candidate.is_running()).count();
        let stage = round.map_or("warming up".into(), |round| format!("round {}", round + 1));
        let doing = format!("{stage}, {open} undecided: {}", self.candidates[index].variant.label);
        progress.show(runs_spent.max(self.time_spent()), doing);
    }

    fn run_once(&mut self, index: usize, counts: bool, interrupts: &mut Interrupts) {
        let started = self.started.elapsed().as_secs_f64();
        let sampled = self.candidates[index].variant.runner.run(interrupts).and_then(|run| {
            self.inspect(index, &run);
            let reading = self.arguments.metric.read(&run).map_err(Stop::Failed)?;
            Ok(Sample { started, wall: run.seconds, reading })
        });
        self.arguments.benchmark.iter().for_each(Benchmark::remove_file);
        match sampled {
            Ok(sample) => self.candidates[index].samples.extend(counts.then_some(sample)),
            Err(Stop::Failed(why)) => self.candidates[index].failure = Some(why),
            Err(Stop::Interrupted) => self.interrupted = true,
        }
    }

    fn inspect(&mut self, index: usize, run: &Run) {
        let has_reference = index == 0 || self.candidates[0].ran.is_some();
        let candidate = &mut self.candidates[index];
        candidate.ran.get_or_insert_with(|| candidate.variant.runner.usage(self.installation, run));
        if let Some(check) = self.output_check.as_mut().filter(|_| has_reference) {
            candidate.other_output =
                candidate.other_output.take().or(check.difference(&run.stdout));
        }
    }

    /// Retires the variants whose answer is clear, and the baseline with the last of them.
    fn retire_decided(&mut self) {
        let (risk, tolerance) = (self.risk(), self.arguments.tolerance);
        // Each pair can at best double the evidence.
        let fewest = (2.0 / self.risk_of_part().chance()).log2().ceil() as usize + SPARE_RUNS;
        let Some((baseline, others)) = self.candidates.split_first_mut() else { return };
        for candidate in others.iter_mut().filter(|candidate| candidate.is_running()) {
            let runs = candidate.samples.len();
            // Looking costs time in proportion to the runs, so look less often as they grow.
            if runs < fewest || runs % (1 + runs / 100) != 0 {
                continue;
            }
            let estimate = candidate.paired(baseline, |reading| Some(reading.value)).estimate(risk);
            candidate.is_decided =
                baseline.failure.is_some() || estimate.is_some_and(|it| is_clear(&it, tolerance));
        }
        baseline.is_decided = !others.iter().any(Candidate::is_running);
    }
}

/// The difference is within `tolerance`, or is significant and known to within half its size.
fn is_clear(estimate: &Estimate, tolerance: f64) -> bool {
    let width = (estimate.high / estimate.low).ln();
    let is_sized = width <= estimate.ratio.ln().abs().max(2.0 * tolerance);
    estimate.is_within(tolerance) || (estimate.verdict() != Verdict::Unclear && is_sized)
}
