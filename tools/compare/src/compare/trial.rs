//! The measuring: rounds in which each variant runs once, in random order.

use std::time::Instant;

use fastrand::Rng;
use mortise_launcher::Interrupts;
use mortise_statistics::{Estimate, Pairs, Risk, Verdict};

use super::arguments::Arguments;
use super::benchmark::Benchmark;
use super::metric::{Metric, Reading};
use super::output_check::OutputCheck;
use super::ran::Ran;
use super::variant::Variant;
use crate::Installation;
use crate::job::{Run, Stop};
use crate::progress::Progress;

/// Runs beyond the fewest that can give an interval, before an answer counts as clear.
const SPARE_RUNS: usize = 4;

/// A variant, and what is known of it so far.
pub struct Entrant {
    pub variant: Variant,
    /// One for each round, from the first until it stopped.
    pub samples: Vec<Sample>,
    pub ran: Option<Ran>,
    pub failure: Option<String>,
    /// The first way in which its output was not the baseline's.
    pub other_output: Option<String>,
    is_settled: bool,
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
    pub entrants: Vec<Entrant>,
    pub interrupted: bool,
    pub started: Instant,
    output_check: Option<OutputCheck<'a>>,
}

impl Entrant {
    fn is_running(&self) -> bool {
        self.failure.is_none() && !self.is_settled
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
        let entrant = |variant| Entrant {
            variant,
            samples: Vec::new(),
            ran: None,
            failure: None,
            other_output: None,
            is_settled: false,
        };
        let measured =
            if let Metric::Printed(pattern) = &arguments.metric { Some(pattern) } else { None };
        let ignored = arguments.ignored.iter().chain(measured);
        Self {
            installation,
            arguments,
            entrants: variants.into_iter().map(entrant).collect(),
            interrupted: false,
            started: Instant::now(),
            output_check: arguments.check_output.then(|| OutputCheck::new(ignored)),
        }
    }

    /// What each variant's interval may risk.
    pub fn risk(&self) -> Risk {
        self.arguments.risk.among(self.entrants.len() - 1)
    }

    /// What the interval for one function or size of one variant may risk.
    pub fn risk_of_part(&self) -> Risk {
        let samples = &self.entrants[0].samples;
        self.risk().among(samples.first().map_or(1, |sample| sample.reading.parts.len()))
    }

    /// Goes on until every answer is clear, the budget is spent or the user interrupts.
    pub fn run(&mut self, interrupts: &mut Interrupts) {
        let (progress, mut random) = (Progress::new(), Rng::with_seed(self.arguments.seed));
        let warmups = (0..self.arguments.warmup).map(|_| None);
        for round in warmups.chain((0..self.arguments.runs()).map(Some)) {
            let mut order: Vec<_> = (0..self.entrants.len()).collect();
            order.retain(|&index| self.entrants[index].is_running());
            // Warming up starts with the baseline, whose output the others are held against.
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
                if self.entrants[index].failure.is_some() {
                    progress.say(&format!("`{}` failed", self.entrants[index].variant.label));
                }
            }
            self.settle();
        }
    }

    /// As a share of `--time`.
    fn time_spent(&self) -> f64 {
        self.arguments.time.map_or(0.0, |limit| self.started.elapsed().div_duration_f64(limit))
    }

    fn show_progress(&self, progress: &Progress, round: Option<usize>, index: usize) {
        let runs_spent = round.unwrap_or(0) as f64 / self.arguments.runs() as f64;
        let open = self.entrants[1..].iter().filter(|entrant| entrant.is_running()).count();
        let stage = round.map_or("warming up".into(), |round| format!("round {}", round + 1));
        let doing = format!("{stage}, {open} undecided: {}", self.entrants[index].variant.label);
        progress.show(runs_spent.max(self.time_spent()), doing);
    }

    fn run_once(&mut self, index: usize, counts: bool, interrupts: &mut Interrupts) {
        let started = self.started.elapsed().as_secs_f64();
        let sampled = self.entrants[index].variant.job.run(interrupts).and_then(|run| {
            self.inspect(index, &run);
            let reading = self.arguments.metric.read(&run).map_err(Stop::Failed)?;
            Ok(Sample { started, wall: run.seconds, reading })
        });
        self.arguments.benchmark.iter().for_each(Benchmark::tidy_up);
        match sampled {
            Ok(sample) => self.entrants[index].samples.extend(counts.then_some(sample)),
            Err(Stop::Failed(why)) => self.entrants[index].failure = Some(why),
            Err(Stop::Interrupted) => self.interrupted = true,
        }
    }

    fn inspect(&mut self, index: usize, run: &Run) {
        let has_reference = index == 0 || self.entrants[0].ran.is_some();
        let entrant = &mut self.entrants[index];
        entrant.ran.get_or_insert_with(|| Ran::of(self.installation, &entrant.variant.job, run));
        if let Some(check) = self.output_check.as_mut().filter(|_| has_reference) {
            entrant.other_output = entrant.other_output.take().or(check.difference(&run.stdout));
        }
    }

    /// Retires the variants whose answer is clear, and the baseline with the last of them.
    fn settle(&mut self) {
        let (risk, tolerance) = (self.risk(), self.arguments.tolerance);
        // Each pair can at best double the evidence.
        let fewest = (2.0 / self.risk_of_part().chance()).log2().ceil() as usize + SPARE_RUNS;
        let Some((baseline, others)) = self.entrants.split_first_mut() else { return };
        for entrant in others.iter_mut().filter(|entrant| entrant.is_running()) {
            let runs = entrant.samples.len();
            // Looking costs time in proportion to the runs, so look less often as they grow.
            if runs < fewest || runs % (1 + runs / 100) != 0 {
                continue;
            }
            let estimate = entrant.paired(baseline, |reading| Some(reading.value)).estimate(risk);
            entrant.is_settled =
                baseline.failure.is_some() || estimate.is_some_and(|it| is_clear(&it, tolerance));
        }
        baseline.is_settled = !others.iter().any(Entrant::is_running);
    }
}

/// There is no difference to speak of, or there is one and its size is known to within a half.
fn is_clear(estimate: &Estimate, tolerance: f64) -> bool {
    let width = (estimate.high / estimate.low).ln();
    let is_sized = width <= estimate.ratio.ln().abs().max(2.0 * tolerance);
    estimate.is_within(tolerance) || (estimate.verdict() != Verdict::Unclear && is_sized)
}
