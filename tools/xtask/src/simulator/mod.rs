//! `cargo xtask simulator`: the checks of the simulator that need other programs, a quiet machine or minutes.

mod prediction;
mod rules;
mod scale;
mod simgrid;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::c_program::CProgram;
use crate::workspace::{Workspace, output};

#[derive(clap::Subcommand)]
pub enum Check {
    /// Compare modelled times with SimGrid's, on a fat tree and a torus
    Simgrid,
    /// As root: predict real runs over links that tbf limits
    Prediction,
    /// Simulate 65,536 ranks, and 4,096 with 32 MiB each
    Scale,
    /// Check the results and the rounds of the newer algorithms on 4,096 ranks
    Newer {
        /// Only those of these collectives
        operations: Vec<String>,
    },
    /// Look for calls on 2 to 33 and on 4,096 ranks where the default rules pass over a newer algorithm
    Rules {
        /// Only these collectives
        operations: Vec<String>,
    },
    /// Record a prebuilt LAMMPS on 64 ranks, and replay it under two placements
    Lammps {
        /// Such as the `lmp` of conda-forge's package
        program: PathBuf,
    },
}

pub fn run(workspace: &Workspace, prefix: Option<PathBuf>, check: Check) -> Result<()> {
    let bench = Bench { prefix: CProgram::tree(workspace, prefix)?, folder: TempDir::new()? };
    match check {
        Check::Simgrid => simgrid::run(workspace, &bench),
        Check::Prediction => prediction::run(workspace, &bench),
        Check::Scale => scale::large_jobs(&bench),
        Check::Newer { operations } => scale::newer(&bench, &operations),
        Check::Rules { operations } => rules::run(&bench, &operations),
        Check::Lammps { program } => lammps(&bench, &std::path::absolute(program)?),
    }
}

/// An installed tree, and a folder to work in.
struct Bench {
    prefix: PathBuf,
    folder: TempDir,
}

impl Bench {
    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).args(words.split_whitespace());
        command
    }

    fn mortise(&self) -> PathBuf {
        self.prefix.join("bin/mortise")
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), text)?)
    }

    /// The runs that `mortise simulate` reports.
    fn simulate(&self, words: &str) -> Result<Vec<Value>> {
        let json = output(&mut self.command(self.mortise(), &format!("simulate --json {words}")))?;
        serde_json::from_str::<Value>(&json)?["runs"]
            .as_array()
            .cloned()
            .context("there are no runs")
    }
}

fn seconds(run: &Value) -> f64 {
    run["modelled_nanoseconds"].as_f64().unwrap_or(f64::NAN) / 1e9
}

/// A Lennard-Jones liquid of 32,000 atoms.
const LAMMPS_INPUT: &str = "units lj
lattice fcc 0.85
region all block 0 20 0 20 0 20
create_box 1 all
create_atoms 1 box
mass 1 1
velocity all create 1.5 1
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix motion all nve
run 50
";

fn lammps(bench: &Bench, program: &Path) -> Result<()> {
    bench.write("in.liquid", LAMMPS_INPUT)?;
    let mut record = bench.command(bench.mortise(), "record -n 64 -o trace --");
    output(record.arg(program).args(["-in", "in.liquid", "-log", "none"]))?;
    let mut loads = Vec::new();
    for placement in ["slot", "random"] {
        let words = format!("--replay trace -N 8 --network torus:4x2 --map-by {placement}");
        let run = &bench.simulate(&words)?[0];
        let share = 100.0 * run["share_in_mpi"].as_f64().unwrap_or(f64::NAN);
        println!("--map-by {placement:7}{:8.2} ms, {share:.0}% in MPI", 1e3 * seconds(run));
        loads.push(run["busiest_links"][0]["bytes"].as_u64());
    }
    ensure!(loads[0] < loads[1], "keeping neighbours on one node spares no link");
    Ok(())
}
