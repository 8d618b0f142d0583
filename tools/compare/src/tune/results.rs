//! What a tuning found, as a table and as files.

use std::io::stdout;

use mortise_launcher::table::{bold, columns, counted};
use mortise_launcher::{Error, Result};
use mortise_plugin::ByteSize;
use mortise_rules::FORMAT_VERSION;

use super::arguments::Arguments;
use super::collectives::Change;
use super::formats;
use super::gain::Gain;
use super::protocol::{Layout, Span};
use super::thresholds::Threshold;
use crate::files;
use crate::machine::Machine;
use crate::units::Unit;

pub struct Results {
    pub layout: Layout,
    /// What the command line's tune files set, which the new one repeats.
    pub inherited: Vec<(String, String)>,
    pub thresholds: Vec<Threshold>,
    /// Confirmed or not.
    pub changes: Vec<Change>,
}

impl Results {
    pub fn is_empty(&self) -> bool {
        self.thresholds.is_empty() && self.confirmed().is_empty()
    }

    fn confirmed(&self) -> Vec<&Change> {
        self.changes.iter().filter(|change| change.gain.is_confirmed()).collect()
    }

    fn scope(&self) -> String {
        let Layout { ranks, nodes, .. } = self.layout;
        format!("{} on {}", counted(ranks as u64, "rank"), counted(nodes as u64, "node"))
    }

    pub fn table(&self) -> String {
        let confirmed = self.confirmed();
        let head = |first: [&str; 4]| {
            row(first.map(String::from), ["before", "after", "ratio"].map(String::from))
        };
        let mut text = String::new();
        if !self.thresholds.is_empty() {
            let rows = [head(["parameter", "from", "to", ""])].into_iter();
            let rows = columns(rows.chain(self.thresholds.iter().map(threshold_row)));
            text += &format!("{}\n{rows}\n", bold("Transports", &stdout()));
        }
        if !confirmed.is_empty() {
            let rows = [head(["operation", "sizes", "now runs", "best at"])].into_iter();
            let rows = columns(rows.chain(formats::by_rule(&confirmed).map(rule_row)));
            text += &format!("{}\n{rows}\n", bold("Collectives", &stdout()));
        }
        let dropped = self.changes.len() - confirmed.len();
        let kept = match self.thresholds.len() + confirmed.len() {
            0 => "no change".into(),
            count => counted(count as u64, "change"),
        };
        let dropped = (dropped > 0).then(|| format!(", and left {dropped} unconfirmed"));
        let (scope, dropped) = (self.scope(), dropped.unwrap_or_default());
        text + &format!("For {scope}, fresh jobs confirmed {kept}{dropped}.\n")
    }

    /// Writes the files, and says how to use them if they gain anything.
    pub fn write(&self, arguments: &Arguments) -> Result<String> {
        let (confirmed, machine) = (self.confirmed(), Machine::this_one());
        let origin = format!("# Written by `mortise tune` for {}.\n# {machine}\n", self.scope());
        let rules_file = std::path::absolute(arguments.rules_file())
            .map_err(|cause| Error::new("cannot find the working directory").because(cause))?;
        // The rules come first, so that the settings never name a file that is missing.
        files::write(&rules_file, &(origin.clone() + &formats::rules(&self.layout, &confirmed)))?;
        let settings = formats::settings(&self.inherited, &self.thresholds, &rules_file);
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

fn threshold_row(Threshold { name, old, new, gain }: &Threshold) -> [String; 7] {
    row([name.clone(), old.to_string(), new.to_string(), String::new()], figures(gain))
}

/// Its figures are those of the size that gains the most.
fn rule_row((span, joined): (Span, &[&Change])) -> [String; 7] {
    let best = joined.iter().max_by(|a, b| a.gain.factor().total_cmp(&b.gain.factor()));
    let Change { operation, proposal, gain } = best.expect("a rule has a change");
    let sizes = Some(span.to_string()).filter(|span| !span.is_empty()).unwrap_or("all".into());
    let at = ByteSize(proposal.bucket.bytes).to_string();
    row([operation.to_string(), sizes, proposal.choice.to_string(), at], figures(gain))
}
