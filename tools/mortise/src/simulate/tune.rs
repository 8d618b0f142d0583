//! `mortise tune --replay`. For each costly kind of collective in turn, `tune`'s search replays the whole
//! program with the algorithms and their knobs. The best becomes a rule.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use clap::Parser;
use mortise_compare::files;
use mortise_compare::tune::{Choice, RULES, fastest, settings, using};
use mortise_compare::units::Unit;
use mortise_launcher::{Error, Result};
use mortise_mca::Source;
use mortise_plugin::ByteSize;
use mortise_simulator::{Operation, Replayed};

use super::setup::{Setup, SetupOptions};
use super::verdict::{Judgement, Times, percent};
use crate::record::{open, warn_of_omissions};
use crate::table::columns;

/// A rule covers sizes up to a power of this, and above the power before.
const SPAN: u64 = 8;

/// Writes the rules that make a recorded program fastest on a modelled cluster.
#[derive(Parser)]
#[command(bin_name = "mortise tune")]
struct Arguments {
    /// The folder that `mortise record` has written
    #[arg(long, value_name = "DIR")]
    replay: PathBuf,
    /// The file for `mpirun --tune`. The rules go beside it
    #[arg(short = 'o', value_name = "FILE", default_value = "tuned.toml")]
    settings_file: PathBuf,
    /// Tune only these collectives
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = operation)]
    only: Vec<Operation>,
    /// The least by which a rule must speed up the whole program
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = percent)]
    min_gain: f64,
    #[command(flatten)]
    setup: SetupOptions,
}

fn operation(typed: &str) -> Result<Operation, &'static str> {
    let name = typed.trim().to_lowercase().replace("mpi_", "");
    Operation::from_name(&name).ok_or("name collectives such as allreduce or bcast")
}

/// The calls that one rule covers: an operation, and the most bytes.
type Target = (Operation, u64);

type Choices = BTreeMap<Target, Choice>;

pub fn main(arguments: Vec<OsString>) -> Result<u8> {
    let arguments: Arguments = crate::arguments::parse(arguments, &super::ONE_DASH);
    let (common, settings_file) = (Setup::new(&arguments.setup)?, &arguments.settings_file);
    let mca = Rc::new(common.mca()?);
    if mca.assignments().iter().any(|given| given.name == RULES) {
        return Err(Error::usage(format!(
            "`{RULES}` is set, and the new rules would replace those"
        ))
        .help("leave it out, or name that file in `coll_tuned_dynamic_rules_filename`"));
    }
    let rules_file = std::path::absolute(settings_file.with_extension("rules.toml"))
        .map_err(|cause| Error::new("cannot find the working directory").because(cause))?;
    [settings_file, &rules_file].into_iter().try_for_each(|file| files::check_writable(file))?;
    let trace = open(&arguments.replay)?;
    warn_of_omissions(&trace);

    let draft = tempfile::NamedTempFile::new()
        .map_err(|cause| Error::new("cannot make a temporary file").because(cause))?;
    let drafts = Drafts { common: &common, draft: draft.path() };
    let baseline = common.replay(&trace, &mut |_| {})?;
    let (mut best, mut choices, mut rows) =
        (baseline.outcome.time.as_secs_f64(), Choices::new(), Vec::new());
    for target in targets(&baseline, trace.ranks(), &arguments) {
        let mut time = |choice: &Choice| {
            let mut tried = choices.clone();
            tried.insert(target, choice.clone());
            drafts.setup(&tried)?.time(&trace).map_err(|error| error.at(choice.to_string()))
        };
        let calls = (target.0, target.1 as usize, trace.ranks());
        let found = fastest(&mca, calls, best, arguments.min_gain, &mut time)?;
        let [choice, shown] = match &found {
            Some((choice, time)) => [choice.to_string(), Unit::Seconds.show(*time)],
            None => ["as it is".into(), String::new()],
        };
        rows.push([
            target.0.to_string(),
            sizes(target).unwrap_or("any size".into()),
            choice,
            shown,
        ]);
        if let Some((choice, time)) = found {
            best = time;
            choices.insert(target, choice);
        }
    }

    let mut text = format!(
        "{} on {}\n{}",
        arguments.replay.display(),
        common.describe(trace.ranks())?,
        columns(rows)
    );
    if choices.is_empty() {
        return crate::print(
            &(text + "No rule makes it faster by `--min-gain`, so nothing is written.\n"),
        );
    }
    let (before, after) =
        (Times::of(&common, &trace)?, Times::of(&drafts.setup(&choices)?, &trace)?);
    let judgement = Judgement::new(&before, &after, arguments.min_gain);
    files::write(&rules_file, &rules(&choices))?;
    let inherited = mca.assignments().into_iter().filter(|it| it.origin.source == Source::TuneFile);
    let inherited = Vec::from_iter(inherited.map(|it| (it.name, it.text)));
    files::write(settings_file, &settings(inherited, &rules_file))?;
    text += &format!(
        "From {} to {}: {}. With latency and bandwidth halved and doubled, that {}.\nUse the rules with `--tune {}`.\n",
        Unit::Seconds.show(before.given),
        Unit::Seconds.show(after.given),
        judgement.given.text(),
        judgement.robustness(),
        settings_file.display()
    );
    crate::print(&text)
}

/// Those that take long enough for a rule to be worthwhile, the costliest first.
fn targets(baseline: &Replayed, ranks: usize, arguments: &Arguments) -> Vec<Target> {
    let mut costs = BTreeMap::<Target, f64>::new();
    for (&(operation, bytes), cost) in &baseline.collectives {
        let powers = std::iter::successors(Some(SPAN), |power| power.checked_mul(SPAN));
        let most = powers.into_iter().find(|power| *power >= bytes).unwrap_or(u64::MAX);
        *costs.entry((operation, most)).or_default() += cost.time.as_secs_f64() / ranks as f64;
    }
    let least = baseline.outcome.time.as_secs_f64() * arguments.min_gain;
    let is_wanted = |operation| arguments.only.is_empty() || arguments.only.contains(&operation);
    let mut costs = Vec::from_iter(
        costs.into_iter().filter(|(target, cost)| is_wanted(target.0) && *cost >= least),
    );
    costs.sort_by(|one, other| other.1.total_cmp(&one.1));
    costs.into_iter().map(|(target, _)| target).collect()
}

/// Setups under rules that are being tried.
struct Drafts<'a> {
    common: &'a Setup,
    draft: &'a Path,
}

impl Drafts<'_> {
    /// It holds until the next call.
    fn setup(&self, choices: &Choices) -> Result<Setup> {
        std::fs::write(self.draft, rules(choices))
            .map_err(|cause| Error::new("cannot write a temporary file").because(cause))?;
        Ok(self.common.with(RULES, &self.draft.to_string_lossy()))
    }
}

/// As a rule writes them; `None` if rules see no size in such calls.
fn sizes((operation, most): Target) -> Option<String> {
    let least = if most > SPAN { (most / SPAN + 1).to_string() } else { String::new() };
    let has_size = operation != Operation::BARRIER && !operation.has_local_size();
    has_size.then(|| format!("{least}..={}", ByteSize(most as usize)))
}

fn rules(choices: &Choices) -> String {
    let mut text = format!("version = {}\n", mortise_rules::FORMAT_VERSION);
    for own in Vec::from_iter(choices).chunk_by(|(one, _), (next, _)| one.0 == next.0) {
        text += &format!("\n{} = [\n", own[0].0.0);
        for (target, choice) in own {
            let bytes =
                sizes(**target).map(|sizes| format!("bytes = \"{sizes}\", ")).unwrap_or_default();
            text += &format!("    {{ level = \"global\", {bytes}{} }},\n", using(choice));
        }
        text += "]\n";
    }
    text
}
