//! `cargo xtask soak`: many jobs of mixed traffic, every other one with a kill at a random moment.
//!
//! A job's seed fixes its ranks, transport, traffic, victim and moment. The kernel still chooses
//! where in the job that moment falls.

mod processes;
mod stopwatch;
mod trial;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;

use self::trial::{Trial, Victim};
use crate::c_program::CProgram;
use crate::workspace::Workspace;

/// Stands in for ssh, and runs the daemon of any host here.
const LOCAL_AGENT: &str = "sh -c 'eval \"exec $1\"'";

/// The only transport whose job has several hosts.
const TWO_DAEMONS: &str = "two daemons";

/// A name, and the options of `mpirun`.
const TRANSPORTS: [(&str, &str); 7] = [
    ("sm", "--mca btl sm,self"),
    ("sm with cma", "--mca btl sm,self --mca btl_sm_single_copy cma_both"),
    ("sm without lanes", "--mca btl sm,self --mca btl_sm_node_budget 0"),
    ("tcp", "--mca btl tcp,self"),
    ("sm and tcp", "--virtual-nodes 2"),
    (TWO_DAEMONS, "-H a:3,b:3 --map-by node"),
    ("ofi", "--mca btl ofi,self --mca btl_ofi_provider_include tcp"),
];

#[derive(Default)]
struct Tally {
    jobs: usize,
    /// The job had ended, or ended well, in spite of the kill.
    too_late: usize,
    slowest_end: Duration,
}

pub fn run(workspace: &Workspace, prefix: Option<PathBuf>, jobs: u64, first: u64) -> Result<()> {
    let soak = CProgram::build(workspace, prefix, "soak")?;
    let folder = workspace.target.join(format!("soak-{}", std::process::id()));
    processes::adopt_orphans()?;
    let (mut tallies, mut faults) = (BTreeMap::<_, Tally>::new(), 0);
    // How long a whole job takes on each transport, so that kills fall anywhere within one.
    let mut lengths = [Duration::from_millis(100); TRANSPORTS.len()];
    for seed in (0..jobs).map(|job| first.wrapping_add(job)) {
        let (mut random, index) =
            (Rng::with_seed(seed).fork(), (seed / 2) as usize % TRANSPORTS.len());
        let (transport, options) = TRANSPORTS[index];
        let victims = match transport {
            TWO_DAEMONS => &[Victim::Rank, Victim::Daemon, Victim::Launcher, Victim::Daemon][..],
            _ => &[Victim::Rank, Victim::Rank, Victim::Rank, Victim::Launcher, Victim::Reader],
        };
        let victim = (seed % 2 == 1).then(|| victims[random.usize(..victims.len())]);
        let moment = lengths[index].mul_f64(random.f64());
        // A clean job and the killed one after it have the same size, and so about the same length.
        let ranks = Rng::with_seed(seed / 2).fork().usize(2..=6);
        let options = format!("-n {ranks} {options} --mca btl_tcp_if_include lo");
        let kill = victim.map(|victim| (victim, moment, random.usize(..ranks)));
        // The promise is for one host, and a lost reader is noticed only at the job's next line.
        let must_end_promptly = transport != TWO_DAEMONS && victim != Some(Victim::Reader);
        let trial = Trial {
            soak: &soak,
            folder: &folder,
            options: &options,
            seed,
            autotunes: seed / 2 % 4 == 3,
            kill,
            must_end_promptly,
        };
        match trial.run() {
            Ok(outcome) => {
                let tally = tallies.entry(victim).or_default();
                tally.jobs += 1;
                match outcome.after_kill {
                    Some(time) => tally.slowest_end = tally.slowest_end.max(time),
                    None if victim.is_some() => tally.too_late += 1,
                    None => lengths[index] = outcome.length,
                }
            }
            Err(fault) => {
                println!("seed {seed} ({transport}, {ranks} ranks, {kill:?}): {fault:#}");
                faults += 1;
            }
        }
    }
    std::fs::remove_dir_all(folder).ok();
    println!("| Killed | Jobs | Kill came too late | Longest from kill to last process's end |");
    println!("|---|---|---|---|");
    for (victim, Tally { jobs, too_late, slowest_end }) in tallies {
        match victim {
            Some(victim) => println!("| {victim:?} | {jobs} | {too_late} | {slowest_end:.0?} |"),
            None => println!("| Nothing | {jobs} | | |"),
        }
    }
    ensure!(faults == 0, "{faults} of {jobs} jobs went wrong; `--seed N --jobs 1` runs one again");
    println!("\nNo hang, wrong result or leftover in {jobs} jobs.");
    Ok(())
}
