//! `cargo xtask false-alarms`: how often `mortise compare` tells two identical variants apart.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::c_program::CProgram;
use crate::workspace::Workspace;

/// The share of false alarms that `mortise compare` promises to stay below.
const PROMISED: f64 = 0.05;
/// The benchmark fails if keeping that promise would give so many alarms this rarely.
const UNLIKELY: f64 = 0.01;

pub fn run(workspace: &Workspace, prefix: Option<PathBuf>, trials: u32, runs: u32) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "allreduces")?;
    let results = workspace.target.join("false-alarms.json");
    let mut alarms = 0;
    for trial in 1..=trials {
        let mut compare = Command::new(mpirun.with_file_name("mortise"));
        compare.args(["compare", "-n", "2", "--variant", "", "--variant", "", "--tolerance", "0"]);
        compare.args(["--runs", &runs.to_string(), "--json"]).arg(&results);
        // It warns each time that the two are the same.
        let ended = compare.arg(&program).args(["2000", "8", "4096"]).output()?;
        ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        let report: Value = serde_json::from_slice(&std::fs::read(&results)?)?;
        let twin = &report["variants"][1];
        ensure!(twin["verdict"] != "failed", "{}", twin["failure"]);
        alarms += u32::from(twin["verdict"] != "unclear");
        println!("trial {trial}: {}", twin["summary"].as_str().context("no summary")?);
    }
    let percent = 100.0 * f64::from(alarms) / f64::from(trials);
    println!("{alarms} false alarms in {trials} trials of up to {runs} runs each: {percent:.1}%");
    ensure!(chance_of_at_least(alarms, trials) > UNLIKELY, "that is too many for 5%");
    Ok(())
}

/// The upper tail of the binomial distribution.
fn chance_of_at_least(alarms: u32, trials: u32) -> f64 {
    let mut exactly = (1.0 - PROMISED).powf(trials.into());
    let mut fewer = 0.0;
    for count in 0..alarms {
        fewer += exactly;
        exactly *= f64::from(trials - count) / f64::from(count + 1) * PROMISED / (1.0 - PROMISED);
    }
    1.0 - fewer
}
