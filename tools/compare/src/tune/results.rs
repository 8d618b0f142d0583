//! What a tuning found, as a table and as files.

use std::collections::BTreeSet;
use std::io::stdout;
use std::time::Duration;

use mortise_launcher::table::{bold, columns, counted};
use mortise_launcher::{Error, Result};
use mortise_plugin::ByteSize;
use mortise_rules::FORMAT_VERSION;

use super::arguments::Arguments;
use super::collectives::{Change, Collectives, Subject};
use super::formats;
use super::gain::Gain;
use super::parameters::Tunable;
use super::program::{Program, sizes_text};
use super::protocol::{Choice, Layout, Span};
use crate::files;
use crate::machine::Machine;
use crate::units::{Unit, percentage};

pub struct Results {
    pub layout: Layout,
    /// What the command line's tune files set, which the new one repeats.
    pub inherited: Vec<(String, String)>,
    pub program: Option<Program>,
    pub parameters: Vec<Tunable>,
    pub collectives: Collectives,
    pub spent: Duration,
}

impl Results {
    pub fn is_empty(&self) -> bool {
        self.changed_parameters() == 0 && self.confirmed().is_empty()
    }

    fn changed_parameters(&self) -> usize {
        self.parameters.iter().filter_map(Tunable::kept).count()
    }

    fn confirmed(&self) -> Vec<&Change> {
        self.collectives.changes().filter(|change| change.gain.is_confirmed()).collect()
    }

    fn scope(&self) -> String {
        let Layout { ranks, nodes, .. } = self.layout;
        format!("{} on {}", counted(ranks as u64, "rank"), counted(nodes as u64, "node"))
    }

    pub fn text(&self, arguments: &Arguments) -> String {
        let (confirmed, subjects) = (self.confirmed(), &self.collectives.subjects);
        let head = |first: [&str; 4]| {
            row(first.map(String::from), ["before", "after", "ratio"].map(String::from))
        };
        let sections = [
            (
                "What the program calls",
                self.program.as_ref().map(Program::table).unwrap_or_default(),
            ),
            (
                "Algorithms that were tried",
                table(
                    [
                        "operation",
                        "sizes",
                        "algorithms",
                        "with knobs",
                        "the best",
                        "at",
                        "its ratio",
                    ]
                    .map(String::from),
                    subjects.iter().filter_map(subject_row),
                ),
            ),
            (
                "Parameters that were tried",
                table(
                    ["parameter", "was", "values, with their ratios"].map(String::from),
                    self.parameters.iter().filter_map(screened_row),
                ),
            ),
            (
                "Confirmed parameters",
                table(
                    head(["parameter", "from", "to", ""]),
                    self.parameters.iter().flat_map(step_rows),
                ),
            ),
            (
                "Confirmed rules",
                table(
                    head(["operation", "sizes", "now runs", "best at"]),
                    formats::by_rule(&confirmed).map(rule_row),
                ),
            ),
        ];
        let filled = sections.iter().filter(|(_, rows)| !rows.is_empty());
        let text: String =
            filled.map(|(title, rows)| format!("{}\n{rows}\n", bold(title, &stdout()))).collect();
        let dropped = self.collectives.changes().count() - confirmed.len();
        let kept = match self.changed_parameters() + confirmed.len() {
            0 => "no change".into(),
            count => counted(count as u64, "change"),
        };
        let dropped = (dropped > 0).then(|| format!(", and left {dropped} unconfirmed"));
        let (scope, dropped) = (self.scope(), dropped.unwrap_or_default());
        let (possible, time) = (self.possible_gain(), self.use_of_time(arguments.time));
        text + &format!("{possible}{time}For {scope}, fresh jobs confirmed {kept}{dropped}.\n")
    }

    /// For each operation it takes the size that gains most, and the search's hopeful ratio.
    fn possible_gain(&self) -> String {
        let subjects = self.collectives.subjects.iter();
        let gains = subjects.filter_map(|it| Some((it.operation, (1.0 - best_of(it)?.2).max(0.0))));
        let gains = Vec::from_iter(gains);
        let Some(program) = &self.program else {
            let most = gains.iter().map(|(_, gain)| *gain).reduce(f64::max).map(percentage);
            let line = |most| {
                format!("No algorithm that was tried shortened a call by more than {most}.\n")
            };
            return most.map(line).unwrap_or_default();
        };
        let shares =
            gains.iter().map(|(operation, gain)| gain * program.share_of(|it| it == *operation));
        let most = percentage(shares.sum::<f64>().min(program.share_of(|_| true)));
        let tried = format!("Those that were tried could shorten it by {most} at most.\n");
        program.bounds() + if gains.is_empty() { "" } else { &tried }
    }

    fn use_of_time(&self, budget: Duration) -> String {
        let unsearched = self.collectives.subjects.iter().flat_map(|subject| &subject.sizes);
        let left = [
            (unsearched.filter(|size| size.searches == 0).count(), "size", "to search"),
            (
                self.collectives.changes().filter(|it| it.gain.is_undecided()).count(),
                "rule",
                "to confirm",
            ),
            (self.parameters.iter().filter(|it| !it.is_done()).count(), "parameter", "to try"),
        ];
        let left = left.into_iter().filter(|(count, ..)| *count > 0);
        let left = Vec::from_iter(
            left.map(|(count, noun, to)| format!("{} {to}", counted(count as u64, noun))),
        );
        let [spent, allowed] =
            [self.spent, budget].map(|time| Unit::Seconds.show(time.as_secs_f64()));
        match left.join(", ") {
            left if left.is_empty() => {
                format!("All was tried, in {spent} of the {allowed} allowed.\n")
            }
            left if self.spent < budget => format!("It stopped after {spent}, with {left}.\n"),
            left => format!("Time ran out after {spent}, with {left}; raise `--time`.\n"),
        }
    }

    /// Writes the files, and says how to use them if they gain anything.
    pub fn write(&self, arguments: &Arguments) -> Result<String> {
        let (confirmed, machine) = (self.confirmed(), Machine::this_one());
        let origin = format!("# Written by `mortise tune` for {}.\n# {machine}\n", self.scope());
        let rules_file = std::path::absolute(arguments.rules_file())
            .map_err(|cause| Error::new("cannot find the working directory").because(cause))?;
        // The rules come first, so that the settings never name a file that is missing.
        files::write(&rules_file, &(origin.clone() + &formats::rules(&self.layout, &confirmed)))?;
        let tuned =
            self.parameters.iter().filter_map(|it| Some((it.name.clone(), it.kept()?.into())));
        let settings = formats::settings(self.inherited.iter().cloned().chain(tuned), &rules_file);
        let settings = format!("{origin}# Format version {FORMAT_VERSION}\n{settings}");
        files::write(&arguments.settings_file, &settings)?;

        let plugins = arguments.common.plugins.iter();
        let plugins: String = plugins.map(|file| format!(" --plugin {}", file.display())).collect();
        let (file, ranks) = (arguments.settings_file.display(), self.layout.ranks);
        let both = format!("{file} and {}", arguments.rules_file().display());
        let mut text = if self.is_empty() {
            let start = if self.inherited.is_empty() { "defaults" } else { "given settings" };
            format!("The {start} were not beaten, so {both} hold nothing new.\n")
        } else {
            format!(
                "Wrote {both}. Use them with:\n  mpirun -n {ranks}{plugins} --tune {file} PROGRAM\n"
            )
        };
        if let Some(file) = &arguments.open_mpi_file {
            files::write(file, &(origin + &formats::open_mpi_rules(&self.layout, &confirmed)))?;
            let exported = confirmed.iter().filter_map(|change| formats::exported(change)).count();
            let (file, all) = (file.display(), counted(confirmed.len() as u64, "change"));
            text += &format!("Wrote {file} for Open MPI, which can express {exported} of {all}.\n");
        }
        Ok(text)
    }
}

fn row([a, b, c, d]: [String; 4], [before, after, ratio]: [String; 3]) -> [String; 7] {
    [a, b, c, d, before, after, ratio]
}

fn figures(gain: &Gain) -> [String; 3] {
    let [before, after] = gain.times().map(|seconds| Unit::Seconds.show(seconds));
    [before, after, gain.ratio_text()]
}

/// Nothing without rows.
fn table<const N: usize>(head: [String; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut rows = rows.peekable();
    if rows.peek().is_some() { columns([head].into_iter().chain(rows)) } else { String::new() }
}

/// The choice that gained most in the search, with its size and ratio.
fn best_of(subject: &Subject) -> Option<(&Choice, usize, f64)> {
    let bests = subject.sizes.iter().filter_map(|size| {
        size.best.as_ref().map(|(choice, ratio)| (choice, size.bucket.bytes, *ratio))
    });
    bests.min_by(|a, b| a.2.total_cmp(&b.2))
}

fn subject_row(subject: &Subject) -> Option<[String; 7]> {
    let (choice, bytes, ratio) = best_of(subject)?;
    let searched = || subject.sizes.iter().filter(|it| it.searches > 0).map(|it| it.bucket.bytes);
    Some([
        subject.operation.to_string(),
        sizes_text([searched().min()?, searched().max()?]),
        BTreeSet::from_iter(subject.tried.iter().map(Choice::name)).len().to_string(),
        subject.tried.len().to_string(),
        choice.to_string(),
        sizes_text([bytes; 2]),
        format!("{ratio:.2}"),
    ])
}

fn screened_row(Tunable { name, old, screened, .. }: &Tunable) -> Option<[String; 3]> {
    let values =
        Vec::from_iter(screened.iter().map(|(value, ratio)| format!("{value} ({ratio:.2})")));
    (!values.is_empty()).then(|| [name.clone(), old.clone(), values.join(", ")])
}

fn step_rows(Tunable { name, old, steps, .. }: &Tunable) -> impl Iterator<Item = [String; 7]> {
    let earlier = [old].into_iter().chain(steps.iter().map(|(value, _)| value));
    earlier.zip(steps).map(move |(from, (to, gain))| {
        row([name.clone(), from.clone(), to.clone(), String::new()], figures(gain))
    })
}

/// Its figures are those of the size that gains the most.
fn rule_row((span, joined): (Span, &[&Change])) -> [String; 7] {
    let best = joined.iter().max_by(|a, b| a.gain.factor().total_cmp(&b.gain.factor()));
    let Change { operation, proposal, gain } = best.expect("a rule has a change");
    let sizes = Some(span.to_string()).filter(|span| !span.is_empty()).unwrap_or("all".into());
    let at = ByteSize(proposal.bucket.bytes).to_string();
    row([operation.to_string(), sizes, proposal.choice.to_string(), at], figures(gain))
}
