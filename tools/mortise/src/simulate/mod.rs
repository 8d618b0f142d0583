//! `mortise simulate`: a collective or a recorded program on a modelled cluster. `mortise compare` and
//! `mortise tune` come here for a replay.

mod arguments;
mod cluster;
pub mod compare;
mod replay;
mod report;
mod setup;
pub mod tune;
mod verdict;

use std::ffi::OsString;

pub use arguments::Arguments;
use mortise_launcher::{Error, Result};
use mortise_simulator::{Case, ELEMENT, Machine, Outcome};

use self::report::Row;
use self::setup::Setup;
use crate::settings::failure;

/// As in Open MPI, these may be written with one dash.
const ONE_DASH: [&str; 3] = ["-mca", "-np", "-map-by"];

/// Whether the options of `compare` or `tune`, which end at any `--`, hold `--replay`.
pub fn asks_for_replay(arguments: &[OsString]) -> bool {
    let mut options =
        arguments.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    options.any(|word| word == "--replay" || word.starts_with("--replay="))
}

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    let arguments: Arguments = crate::arguments::parse(arguments, &ONE_DASH);
    let common = Setup::new(&arguments.setup)?;
    let variants = variants(&common, &arguments.sweep)?;
    if let Some(folder) = &arguments.replay {
        return replay::main(&arguments, folder, &common, &variants);
    }
    let (cases, ranks) = (arguments.cases()?, arguments.ranks());
    let largest = cases.iter().map(|case| size(case, ranks)).max().unwrap_or(0);
    require_memory(ranks, if arguments.no_payloads { 0.0 } else { largest as f64 })?;

    let mut rows = Vec::new();
    for (value, setup) in &variants {
        let machine = setup.machine(ranks)?;
        if !arguments.no_payloads {
            run(setup, &machine, &cases)?;
        }
        let outcomes = run(setup, &machine.without_payloads(), &cases)?;
        let row = |(case, outcome)| Row::new(size(case, ranks), value.clone(), outcome);
        rows.extend(cases.iter().zip(&outcomes).map(row));
    }
    rows.sort_by_key(|row| row.bytes);
    let show = if arguments.json { report::json } else { report::table };
    crate::print(&show(cases[0].operation, &arguments, &common, &rows)?)
}

/// The setup of each run, with its swept value.
fn variants(common: &Setup, typed: &[String]) -> Result<Vec<(Option<String>, Setup)>> {
    if typed.is_empty() {
        return Ok(vec![(None, common.clone())]);
    }
    let variant = |words: &String| {
        let value = words.split_once('=').filter(|_| typed.len() == 1).map_or(&**words, |it| it.1);
        Ok((Some(value.to_owned()), common.variant(words)?))
    };
    common.sweeps(typed)?.0.iter().map(variant).collect()
}

fn run(setup: &Setup, machine: &Machine, cases: &[Case]) -> Result<Vec<Outcome>> {
    setup.simulate(machine, |simulation| {
        let run = |case: &Case| {
            let place = format!("{} of {} bytes", case.operation, size(case, machine.nodes.len()));
            simulation.run(case).map_err(|error| failure(error.context(place)))
        };
        cases.iter().map(run).collect()
    })
}

fn size(case: &Case, ranks: usize) -> usize {
    case.count * ELEMENT * case.blocks(ranks)
}

/// Refuses a run whose ranks, and buffers of so many `bytes`, alone would not fit.
fn require_memory(ranks: usize, bytes: f64) -> Result<()> {
    /// About what a rank's runtime and components take.
    const PER_RANK: f64 = 50e3;
    const GIB: f64 = (1 << 30) as f64;
    let needed = ranks as f64 * (2.0 * bytes + PER_RANK);
    let present = mortise_hardware::limits::memory().ram as f64;
    if needed <= present {
        return Ok(());
    }
    let advice = if bytes > 0.0 { ", a smaller size or `--no-payloads`" } else { "" };
    Err(Error::new(format!("cannot simulate {ranks} ranks with {bytes} bytes each"))
        .because(format!(
            "that takes {:.0} GiB, and this machine allows {:.0}",
            needed / GIB,
            present / GIB
        ))
        .help(format!("use fewer ranks{advice}")))
}
