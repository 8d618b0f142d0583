//! `cargo xtask scaling`: how a job's time and each rank's memory grow with ten times the ranks.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::c_program::CProgram;
use crate::workspace::{Workspace, output};

const SIZES: [usize; 2] = [32, 320];
const RANKS_PER_NODE: usize = 8;
const MOST_TIME_GROWTH: f64 = 15.0;
const MOST_MEMORY_GROWTH: f64 = 1.25;

/// The job's seconds, and the private and shared KiB of its largest rank.
type Sample = [f64; 3];

pub fn run(workspace: &Workspace, prefix: Option<PathBuf>, runs: usize) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "scaling")?;

    // The sizes take turns, so that a change in the machine's load falls on both.
    let mut samples = SIZES.map(|_| Vec::new());
    for _ in 0..runs {
        for (ranks, samples) in SIZES.into_iter().zip(&mut samples) {
            samples.push(measure(&mpirun, &program, ranks)?);
        }
    }
    let [small, large] = samples.map(|samples| medians(&samples));
    println!("ranks  job time  private KiB  shared KiB   (medians of {runs} runs, largest rank)");
    for (ranks, [seconds, private, shared]) in SIZES.into_iter().zip([small, large]) {
        println!("{ranks:5}  {seconds:6.3} s  {private:11}  {shared:10}");
    }
    let (time, memory) = (large[0] / small[0], (large[1] + large[2]) / (small[1] + small[2]));
    println!("time grows {time:.1} times (at most {MOST_TIME_GROWTH})");
    println!("memory grows {memory:.3} times (below {MOST_MEMORY_GROWTH})");
    ensure!(time <= MOST_TIME_GROWTH && memory < MOST_MEMORY_GROWTH, "the job does not scale");
    Ok(())
}

fn measure(mpirun: &Path, program: &Path, ranks: usize) -> Result<Sample> {
    let options = format!("--timeout 300 -n {ranks} --virtual-nodes {}", ranks / RANKS_PER_NODE);
    let start = Instant::now();
    let printed = output(Command::new(mpirun).args(options.split(' ')).arg(program))?;
    let seconds = start.elapsed().as_secs_f64();
    let (private, shared) = printed.trim().split_once(' ').context("the job printed no figures")?;
    Ok([seconds, private.parse()?, shared.parse()?])
}

fn medians(samples: &[Sample]) -> Sample {
    std::array::from_fn(|figure| {
        let mut values: Vec<_> = samples.iter().map(|sample| sample[figure]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}
