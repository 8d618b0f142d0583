//! `mortise compare --replay`. A replay always gives the same time, so each variant runs once on each network.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;
use mortise_compare::files;
use mortise_compare::units::Unit;
use mortise_launcher::{Error, Result};
use serde_json::json;

use super::setup::{Setup, SetupOptions};
use super::verdict::{Judgement, Times, percent};
use crate::record::{open, warn_of_omissions};
use crate::table::columns;

/// Finds out which settings or placements are faster for a recorded program, on a modelled cluster.
#[derive(Parser)]
#[command(bin_name = "mortise compare")]
struct Arguments {
    /// The folder that `mortise record` has written
    #[arg(long, value_name = "DIR")]
    replay: PathBuf,
    /// NAME=VALUE words, --plugin, --tune and options of the cluster; '' for none. The first is the baseline
    #[arg(long, value_name = "SETTINGS", allow_hyphen_values = true)]
    variant: Vec<String>,
    /// A variant for each value of a parameter; NAME=A,B,C lists them
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    sweep: Vec<String>,
    /// A smaller difference counts as none
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = percent)]
    tolerance: f64,
    /// Exit with status 1 if a variant is slower by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_if_slower: Option<f64>,
    /// Write the results to FILE too
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    setup: SetupOptions,
}

pub fn main(arguments: Vec<OsString>) -> Result<u8> {
    let arguments: Arguments = crate::arguments::parse(arguments, &super::ONE_DASH);
    let (common, mut written) = (Setup::new(&arguments.setup)?, arguments.variant);
    if !arguments.sweep.is_empty() {
        let (crossed, starts_unchanged) = common.sweeps(&arguments.sweep)?;
        written.extend((written.is_empty() && !starts_unchanged).then(String::new));
        written.extend(crossed);
    }
    if written.len() < 2 {
        return Err(Error::usage("there is nothing to compare")
            .help("give `--variant` twice, or `--sweep`; `--variant ''` means the defaults"));
    }
    let setups = written.iter().map(|words| common.variant(words)).collect::<Result<Vec<_>>>()?;
    arguments.json.iter().try_for_each(|file| files::check_writable(file))?;
    let trace = open(&arguments.replay)?;
    warn_of_omissions(&trace);
    let times = setups.iter().map(|setup| Times::of(setup, &trace)).collect::<Result<Vec<_>>>()?;

    let heading =
        ["variant", "modelled time", "verdict", "with latency and bandwidth halved and doubled"];
    let (mut rows, mut results, mut status) = (vec![heading.map(String::from)], Vec::new(), 0);
    for (index, (words, own)) in written.iter().zip(&times).enumerate() {
        let label = if words.trim().is_empty() { "defaults" } else { words.trim() };
        let judgement = (index > 0).then(|| Judgement::new(&times[0], own, arguments.tolerance));
        let [verdict, robustness] = match &judgement {
            Some(judgement) => [judgement.given.text(), judgement.robustness()],
            None => ["baseline".into(), String::new()],
        };
        let limit = arguments.fail_if_slower.map_or(f64::INFINITY, |share| 1.0 + share);
        if judgement.as_ref().is_some_and(|judgement| judgement.given.ratio > limit) {
            eprintln!("mortise: error: variant `{label}` is slower than `--fail-if-slower` allows");
            status = 1;
        }
        rows.push([label.into(), Unit::Seconds.show(own.given), verdict, robustness]);
        results.push(
            json!({"label": label, "modelled_seconds": own.given, "against_baseline": judgement}),
        );
    }
    if let Some(file) = &arguments.json {
        let all = json!({"version": 1, "ranks": trace.ranks(), "variants": results});
        files::write(file, &format!("{all:#}\n"))?;
    }
    let title = format!("{} on {}", arguments.replay.display(), common.describe(trace.ranks())?);
    crate::print(&format!("{title}\n{}", columns(rows))).map(|_| status)
}
