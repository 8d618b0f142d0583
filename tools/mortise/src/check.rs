//! `mortise check`: the conformance kit.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, value_parser};
use mortise_check::{Grade, Kit, Report, Setup};
use mortise_launcher::{Error, Result};

use crate::arguments::{pairs, parse};
use crate::settings::failure;

const STATUSES: &str = "The exit status is 0 if every component passed, 1 if one failed, and 3 if one \
                        declined too much to be proven.";

/// Holds each component of a plugin to the contract of its framework.
#[derive(Parser)]
#[command(bin_name = "mortise check", after_help = STATUSES)]
pub struct Arguments {
    /// The plugin
    file: PathBuf,
    /// Check only this one of its components
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Set a parameter, as for mpirun
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<String>,
    /// How many cases of each contract to run [default: as many as take some seconds in all]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1_000_000))]
    cases: Option<u32>,
    /// Chooses the cases
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Run just this case, such as allreduce:ring,ranks=7,count=1MiB,element=double
    #[arg(long, conflicts_with_all = ["cases", "seed"])]
    case: Option<String>,
    /// Run that case in this process, with backtraces and the component's events, as under gdb
    #[arg(long, requires = "case")]
    debug: bool,
    /// By what part of its size a real result may be off [default: the component's `tolerance`]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    tolerance: Option<f64>,
    /// A case that takes longer has hung
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = time_limit)]
    timeout: Duration,
    /// Start ranks with `COMMAND -n RANKS`, in place of mpirun
    #[arg(long, value_name = "COMMAND")]
    launcher: Option<String>,
}

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    if let [option, order] = &arguments[..]
        && option == "--child"
    {
        mortise_check::serve(order.as_ref());
    }
    let Arguments { file, component, mca, cases, seed, case, debug, tolerance, timeout, launcher } =
        parse(arguments, &[]);
    let kit = Kit {
        setup: Setup { file, prefix: crate::prefix()?, settings: pairs(&mca), tolerance, timeout },
        program: crate::own_file()?,
        launcher: shlex::split(&launcher.unwrap_or_default())
            .ok_or_else(|| Error::usage("--launcher has a quote that is not closed"))?,
        component,
        case,
        cases: cases.map(|count| count as usize),
        seed,
    };
    let mut printed = Ok(0);
    let mut show = |report: &Report| printed = crate::print(&report.to_string());
    let grade = match kit.case.as_ref().filter(|_| debug) {
        Some(case) => kit.debug(case).inspect(&mut show).map(|report| report.grade()),
        None => kit.run(show),
    };
    let grade = grade.map_err(failure)?;
    printed.and(Ok(match grade {
        Grade::Passed => 0,
        Grade::Failed => 1,
        Grade::Unproven => 3,
    }))
}

fn time_limit(text: &str) -> Result<Duration, &'static str> {
    let time = mortise_mca::parse_duration(text).filter(|time| !time.is_zero());
    time.ok_or("give a time above 0, such as 90 or 5min")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    Setup::parse_tolerance(text).ok_or("give a number from 0 to below 1, such as 1e-3")
}
