//! Programs are recorded on one node, replayed on a calibrated model of three nodes with slow links, and
//! then really run there. The nodes are the tests' namespaces.

use anyhow::{Context, Result, ensure};
use mortise_tests::Cluster;

use super::{Bench, seconds};
use crate::c_program::CProgram;
use crate::workspace::{Workspace, output};

const TOLERANCE: f64 = 0.2;
/// Each time is the median of so many runs, or of so many seeds.
const RUNS: usize = 3;
/// A predicted difference below this picks no algorithm.
const TIE: f64 = 0.05;
const NODES: [&str; 3] = ["node1", "node2", "node3"];
/// The model gives each rank a core. Here the nodes share theirs, so a waiting rank must not keep one.
const OPTIONS: &str =
    "--bind-to none --mca btl_tcp_if_include eth0 --mca mpi_spin_time 0us --mca mpi_yield_time 0us";

/// Limits each node's link in both directions.
const SLOW_LINKS: &str = "set -e; PATH=$PATH:/usr/sbin
    limit='root tbf rate 200mbit burst 16kb latency 200ms'
    for node in node1 node2 node3; do
        tc qdisc add dev $node $limit
        tc -n $node qdisc add dev eth0 $limit
    done";

/// A mode of the program, the collective that it calls, and two algorithms for that.
const PROGRAMS: [(&str, &str, [&str; 2]); 2] = [
    ("halo", "allreduce", ["recursive_doubling", "ring"]),
    ("transpose", "alltoall", ["modified_bruck", "pairwise"]),
];

pub fn run(workspace: &Workspace, bench: &Bench) -> Result<()> {
    let program = CProgram::build(workspace, Some(bench.prefix.clone()), "recorded")?.program;
    let cluster = Cluster::start().context("it needs root, iproute2 and OpenSSH")?;
    cluster.job("sh").args(["-c", SLOW_LINKS]).run().success();
    let mortise = |command: &str, per_node: usize| {
        let hosts = NODES.map(|node| format!("{node}:{per_node}")).join(",");
        let ranks = per_node * NODES.len();
        cluster
            .job(bench.mortise())
            .words(&format!("{command} --host {hosts} -n {ranks} {OPTIONS}"))
    };
    let model = bench.folder.path().join("slow.toml");
    print!("{}", mortise("calibrate", 2).arg("-o").arg(model).run().success().stdout);

    let mut is_right = true;
    for (per_node, (mode, operation, algorithms)) in
        [1, 2].into_iter().flat_map(|n| PROGRAMS.map(|it| (n, it)))
    {
        let (trace, ranks) = (format!("{mode}-{per_node}"), per_node * NODES.len());
        let mut record =
            bench.command(bench.mortise(), &format!("record -n {ranks} -o {trace} --"));
        output(record.arg(&program).arg(mode))?;
        let mut times = Vec::new();
        for algorithm in algorithms {
            let settings = format!("--mca coll_tuned_{operation}_algorithm {algorithm}");
            let words = format!("--replay {trace} -N {per_node} --network slow.toml {settings}");
            let predicted =
                median(|seed| Ok(seconds(&bench.simulate(&format!("{words} --seed {seed}"))?[0])))?;
            let real = median(|_| {
                let job = mortise("run", per_node).words(&settings).arg(&program).arg(mode).run();
                Ok(job.success().stdout.trim().parse()?)
            })?;
            let error = predicted / real - 1.0;
            println!(
                "-N {per_node} {mode:10}{algorithm:19}{predicted:.3} s predicted, {real:.3} s real: {:+.0}%",
                100.0 * error
            );
            is_right &= error.abs() <= TOLERANCE;
            times.push([predicted, real]);
        }
        let [predicted, real] = [0, 1].map(|kind| times[0][kind] / times[1][kind]);
        is_right &= (predicted - 1.0).abs() < TIE || (predicted < 1.0) == (real < 1.0);
    }
    ensure!(is_right, "a prediction is too far off, or picks the slower algorithm");
    Ok(())
}

fn median(time: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    let times = (0..RUNS).map(time).collect::<Result<Vec<_>>>()?;
    mortise_statistics::median(times).context("there was no run")
}
