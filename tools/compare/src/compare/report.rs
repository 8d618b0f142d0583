//! What a trial found. The JSON file is this, and the other formats are made from it.

use std::collections::BTreeSet;

use mortise_launcher::table::counted;
use mortise_statistics::{self as statistics, Estimate, Risk, median};
use serde::{Serialize, Serializer};

use super::metric::{Part, Reading};
use super::trial::{Candidate, Trial};
use super::usage::Usage;
use crate::job;
use crate::machine::Machine;
use crate::units::{Unit, percentage, rounded};

/// Raise it when a JSON field or a CSV column is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub program: String,
    /// The whole command line.
    pub command: Vec<String>,
    pub machine: Machine,
    pub metric: String,
    pub unit: Unit,
    pub higher_is_better: bool,
    pub confidence: f64,
    pub tolerance: f64,
    pub seed: u64,
    pub seconds: f64,
    pub interrupted: bool,
    pub warnings: Vec<String>,
    /// The baseline comes first.
    pub variants: Vec<VariantResult>,
}

#[derive(Serialize)]
pub struct VariantResult {
    pub settings: String,
    pub label: String,
    #[serde(flatten)]
    pub comparison: Comparison,
    /// The verdict in plain words.
    pub summary: String,
    pub failure: Option<String>,
    #[serde(skip)]
    changed_output: bool,
    pub ran: Usage,
    /// One for each round.
    pub samples: Vec<f64>,
    /// When each run began, in seconds from the start, and how long it took.
    pub started: Vec<f64>,
    pub wall: Vec<f64>,
    pub parts: Vec<PartResult>,
}

#[derive(Serialize)]
pub struct PartResult {
    #[serde(flatten)]
    pub part: Part,
    #[serde(flatten)]
    pub comparison: Comparison,
    pub samples: Vec<Option<f64>>,
}

/// Samples, compared with the baseline's.
#[derive(Serialize)]
pub struct Comparison {
    pub median: Option<f64>,
    #[serde(flatten, serialize_with = "ratio_and_interval")]
    pub estimate: Option<Estimate>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Baseline,
    Faster,
    Slower,
    Unclear,
    Failed,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Unclear => "unclear",
            Self::Failed => "failed",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.word())
    }
}

/// JSON has `null` for what is missing or infinite.
fn ratio_and_interval<S: Serializer>(of: &Option<Estimate>, to: S) -> Result<S::Ok, S::Error> {
    let values = of.map_or([None; 3], |of| [of.ratio, of.low, of.high].map(Some));
    to.collect_map(["ratio", "low", "high"].into_iter().zip(values))
}

impl Report {
    pub fn new(trial: &Trial<'_>) -> Self {
        let arguments = trial.arguments;
        let variants: Vec<_> =
            (0..trial.candidates.len()).map(|at| variant_result(trial, at)).collect();
        Self {
            version: FORMAT_VERSION,
            program: arguments.program.clone(),
            command: job::own_command_line(),
            machine: Machine::this_one(),
            metric: arguments.metric.to_string(),
            unit: arguments.metric.unit(),
            higher_is_better: arguments.higher_is_better,
            confidence: 1.0 - arguments.risk.chance(),
            tolerance: arguments.tolerance,
            seed: arguments.seed,
            seconds: trial.started.elapsed().as_secs_f64(),
            interrupted: trial.interrupted,
            warnings: warnings(trial, &variants),
            variants,
        }
    }

    /// The reasons to exit with a failure. `limit` is that of `--fail-if-slower`.
    pub fn errors(&self, limit: Option<f64>) -> Vec<String> {
        let complaint = |(index, variant_result): (usize, &VariantResult)| {
            let VariantResult { label, comparison, summary, .. } = variant_result;
            match comparison.verdict {
                Verdict::Failed if index == 0 => Some(format!("the baseline `{label}` failed")),
                Verdict::Failed if variant_result.changed_output => {
                    Some(format!("`{label}` changed the output"))
                }
                Verdict::Failed => limit.map(|_| format!("`{label}` failed")),
                Verdict::Slower if factor(comparison.estimate?.ratio) > 1.0 + limit? => {
                    Some(format!("`{label}` is {summary}, and {} is allowed", percentage(limit?)))
                }
                _ => None,
            }
        };
        self.variants.iter().enumerate().filter_map(complaint).collect()
    }

    /// Zero for a program that does not use Mortise, and if the variants differ in it.
    pub fn ranks(&self) -> usize {
        let mut counts = self.variants.iter().map(|variant| variant.ran.ranks).filter(|it| *it > 0);
        counts.next().filter(|first| counts.all(|other| other == *first)).unwrap_or(0)
    }

    /// The functions or sizes that any variant has.
    pub fn parts(&self) -> BTreeSet<&Part> {
        self.variants.iter().flat_map(|variant| &variant.parts).map(|each| &each.part).collect()
    }

    /// Whether every variant that ran anything ran this component or algorithm.
    pub fn all_ran(&self, item: &String) -> bool {
        let mut all = self.variants.iter().map(|variant| &variant.ran);
        all.all(|ran| {
            ran.items().any(|own| own == item) || (ran.ranks == 0 && ran.launcher.is_none())
        })
    }
}

impl VariantResult {
    pub fn part(&self, part: &Part) -> Option<&PartResult> {
        self.parts.iter().find(|own| own.part == *part)
    }
}

fn variant_result(trial: &Trial<'_>, index: usize) -> VariantResult {
    let candidate = &trial.candidates[index];
    let baseline_is_steady = trial.candidates[0].other_output.is_none();
    let other_output = candidate.other_output.as_ref().filter(|_| baseline_is_steady);
    let other_output = other_output.map(|how| format!("its output is not the baseline's: {how}"));
    let changed_output = other_output.is_some();
    let failure = candidate.failure.clone().or(other_output);
    let compare = |risk, value: &dyn Fn(&Reading) -> Option<f64>| {
        let comparison = comparison(trial, index, risk, value);
        match failure {
            Some(_) => Comparison { estimate: None, verdict: Verdict::Failed, ..comparison },
            None => comparison,
        }
    };
    let readings = || candidate.samples.iter().map(|sample| &sample.reading);
    let part = |part: &Part| {
        let value = |reading: &Reading| reading.parts.get(part).copied();
        let comparison = compare(trial.risk_of_part(), &value);
        PartResult { part: part.clone(), comparison, samples: readings().map(value).collect() }
    };
    let parts: BTreeSet<_> = readings().flat_map(|reading| reading.parts.keys()).collect();
    let comparison = compare(trial.risk(), &|reading| Some(reading.value));
    VariantResult {
        settings: candidate.variant.settings.clone(),
        label: candidate.variant.label.clone(),
        summary: summary(trial, candidate, &comparison),
        ran: candidate.ran.clone().unwrap_or_default(),
        samples: readings().map(|reading| reading.value).collect(),
        started: candidate.samples.iter().map(|sample| sample.started).collect(),
        wall: candidate.samples.iter().map(|sample| sample.wall).collect(),
        parts: parts.into_iter().map(part).collect(),
        comparison,
        failure,
        changed_output,
    }
}

fn comparison(
    trial: &Trial<'_>,
    index: usize,
    risk: Risk,
    value: &dyn Fn(&Reading) -> Option<f64>,
) -> Comparison {
    let candidate = &trial.candidates[index];
    let median = median(candidate.samples.iter().filter_map(|sample| value(&sample.reading)));
    if index == 0 {
        let estimate = Some(Estimate { ratio: 1.0, low: 1.0, high: 1.0 });
        return Comparison { median, estimate, verdict: Verdict::Baseline };
    }
    let estimate = candidate.paired(&trial.candidates[0], value).estimate(risk);
    let verdict = match (estimate.map(|it| it.verdict()), trial.arguments.higher_is_better) {
        (None | Some(statistics::Verdict::Unclear), _) => Verdict::Unclear,
        (Some(statistics::Verdict::Faster), false) | (Some(statistics::Verdict::Slower), true) => {
            Verdict::Faster
        }
        _ => Verdict::Slower,
    };
    Comparison { median, estimate, verdict }
}

/// How many times as long the slower of the two takes.
fn factor(ratio: f64) -> f64 {
    ratio.max(ratio.recip())
}

fn summary(trial: &Trial<'_>, candidate: &Candidate, comparison: &Comparison) -> String {
    let word = comparison.verdict.word();
    let tolerance = trial.arguments.tolerance;
    match (comparison.verdict, comparison.estimate) {
        (Verdict::Baseline | Verdict::Failed, _) => word.into(),
        (Verdict::Faster | Verdict::Slower, Some(estimate)) => match factor(estimate.ratio) {
            factor if factor < 2.0 => format!("{} {word}", percentage(factor - 1.0)),
            factor => format!("{} times {word}", rounded(factor)),
        },
        _ if trial.candidates[0].failure.is_some() => format!("{word}: the baseline failed"),
        (_, Some(estimate)) if estimate.is_within(tolerance) => {
            format!("{word}: the same to within {}", percentage(tolerance))
        }
        (_, Some(estimate)) if estimate.is_within(1.0) => {
            let most = percentage(factor(estimate.low).max(factor(estimate.high)) - 1.0);
            format!("{word}: less than {most} apart")
        }
        (_, Some(Estimate { low, high, .. })) if low > 0.0 || high.is_finite() => {
            format!("{word}: too noisy to tell")
        }
        _ => format!("{word}: only {}", counted(candidate.samples.len() as u64, "run")),
    }
}

fn warnings(trial: &Trial<'_>, variants: &[VariantResult]) -> Vec<String> {
    let duplicates = variants.iter().enumerate().filter_map(|(index, later)| {
        let earlier =
            variants[..index].iter().find(|earlier| earlier.ran.is_same_as(&later.ran))?;
        Some(format!(
            "`{}` and `{}` ran the same components and algorithms with the same parameters",
            earlier.label, later.label
        ))
    });
    let unsteady = trial.candidates[0].other_output.iter().map(|how| {
        format!(
            "outputs were not checked, since the baseline's own varies: {how}; \
             leave that out with `--ignore REGEX`"
        )
    });
    let own = trial.candidates.iter().zip(variants).flat_map(|(candidate, result)| {
        let warnings = candidate.variant.warning.iter().chain(&result.ran.warning);
        warnings.map(|warning| format!("`{}` {warning}", result.label))
    });
    own.chain(duplicates).chain(unsteady).collect()
}
