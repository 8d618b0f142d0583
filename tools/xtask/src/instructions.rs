//! `cargo xtask instructions`: what small operations cost, in a unit that a busy machine leaves alone.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::c_program::CProgram;
use crate::workspace::{Workspace, execute};

const OPERATIONS: [&str; 7] =
    ["send", "recv", "irecv+waitall", "barrier", "allreduce", "put+flush", "fetch_and_op+flush"];

/// The least count of these is taken, since one that had to wait for the peer has more.
const CALLS: u64 = 200;

/// The peer must not fall asleep, or the count would include waking it.
const JOB: &str = "--timeout 120 --mca mpi_spin_time 10s -n 1";
const CALLGRIND: &str = "valgrind -q --tool=callgrind --toggle-collect=counted \
                         --dump-after=counted --combine-dumps=yes";

pub fn run(workspace: &Workspace, prefix: Option<PathBuf>) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "instructions")?;
    let counts = workspace.target.join("instructions.callgrind");
    println!("Instructions in one call with 8 bytes, between two ranks of a node");
    for operation in OPERATIONS {
        let rank = [program.clone().into_os_string(), operation.into(), CALLS.to_string().into()];
        let mut job = Command::new(&mpirun);
        job.args(JOB.split(' ')).args(CALLGRIND.split(' '));
        job.arg(format!("--callgrind-out-file={}", counts.display())).args(&rank);
        execute(job.args([":", "-n", "1"]).args(&rank))?;
        let text = fs::read_to_string(&counts)?;
        let totals =
            text.lines().filter_map(|line| line.strip_prefix("totals:")?.trim().parse().ok());
        // The dump at the program's end holds no call.
        let least: u64 =
            totals.filter(|total| *total > 0).min().context("callgrind wrote no total")?;
        println!("{operation:20}{least:6}");
    }
    Ok(())
}
