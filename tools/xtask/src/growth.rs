//! Checks that resources stay bounded as work grows: `cargo xtask cycles`, `flood`, `many` and `scaling`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::c_program::CProgram;
use crate::workspace::{Workspace, execute, output};

const KINDS: [(&str, usize); 7] = [
    ("communicators", 1_000_000),
    ("datatypes", 1_000_000),
    ("requests", 1_000_000),
    ("groups", 1_000_000),
    ("partitions", 1_000_000),
    ("windows", 10_000),
    ("files", 10_000),
];

const TRANSPORTS: [&str; 2] = ["sm", "tcp"];

/// What rings and the allocator may still touch for the first time. It is less than a byte for each
/// of a million cycles.
const SLACK_KIB: u64 = 256;

/// Whether making and freeing objects leaks. It runs one in `fraction` of the cycles.
pub fn cycles(workspace: &Workspace, prefix: Option<PathBuf>, fraction: usize) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "cycles")?;
    println!("The larger of two ranks, after a tenth of the cycles and after all:\n");
    println!(
        "| Objects | Cycles | btl | KiB | Descriptors | Mappings |\n|---|---|---|---|---|---|"
    );
    let mut flat = true;
    for ((kind, count), btl) in KINDS.iter().flat_map(|kind| TRANSPORTS.map(|btl| (kind, btl))) {
        let count = (count / fraction).max(20);
        let options =
            format!("--timeout 900 -n 2 --mca btl {btl},self --mca btl_tcp_if_include lo");
        let mut job = Command::new(&mpirun);
        job.args(options.split(' ')).arg(&program).args([kind, &*count.to_string()]);
        let printed = output(job.current_dir(&workspace.target))?;
        let numbers =
            printed.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
        let [kib, fds, maps, last_kib, last_fds, last_maps] =
            numbers.try_into().ok().context("the program printed something else")?;
        println!(
            "| {kind} | {count} | {btl} | {kib}, {last_kib} | {fds}, {last_fds} | {maps}, {last_maps} |"
        );
        flat &= last_kib <= kib + SLACK_KIB && last_fds <= fds && last_maps <= maps + 2;
    }
    ensure!(flat, "something grows with the number of cycles");
    Ok(())
}

const MAX_FLOOD_GROWTH: f64 = 1.1;

/// The time for each request or object, with few and with many alive.
pub fn many(workspace: &Workspace, prefix: Option<PathBuf>) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "many")?;
    let mut job = Command::new(mpirun);
    execute(job.current_dir(&workspace.target).args(["--timeout", "300", "-n", "2"]).arg(program))
}

/// A rank's memory with one and with ten million accumulates in one epoch.
pub fn flood(workspace: &Workspace, prefix: Option<PathBuf>) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "window_flood")?;
    println!(
        "osc     KiB at 1 million  KiB at 10 million  growth   (peak of the larger rank, over tcp)"
    );
    for osc in ["rdma", "pt2pt"] {
        let options = format!("--timeout 300 -n 2 --mca btl tcp,self --mca osc {osc}");
        let peak = |count: &str| -> Result<f64> {
            let printed =
                output(Command::new(&mpirun).args(options.split(' ')).arg(&program).arg(count))?;
            Ok(printed.trim().parse()?)
        };
        let (few, many) = (peak("1000000")?, peak("10000000")?);
        println!("{osc:6}  {few:16}  {many:17}  {:6.3}", many / few);
        ensure!(many / few <= MAX_FLOOD_GROWTH, "memory grows with the number of accumulates");
    }
    Ok(())
}

const SIZES: [usize; 2] = [32, 320];
const RANKS_PER_NODE: usize = 8;
const MAX_TIME_GROWTH: f64 = 15.0;
const MAX_MEMORY_GROWTH: f64 = 1.25;

/// The job's seconds, and the private and shared KiB of its largest rank.
type Sample = [f64; 3];

/// How a job's time and each rank's memory grow with ten times the ranks.
pub fn scaling(workspace: &Workspace, prefix: Option<PathBuf>, runs: usize) -> Result<()> {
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
    println!("time grows {time:.1} times (at most {MAX_TIME_GROWTH})");
    println!("memory grows {memory:.3} times (below {MAX_MEMORY_GROWTH})");
    ensure!(time <= MAX_TIME_GROWTH && memory < MAX_MEMORY_GROWTH, "the job does not scale");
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
        mortise_statistics::median(samples.iter().map(|sample| sample[figure])).unwrap_or(f64::NAN)
    })
}
