//! The same collectives on the same networks in SimGrid, with its own implementations of the algorithms.

use anyhow::{Result, ensure};

use super::{Bench, seconds};
use crate::workspace::{Workspace, output};

const TOLERANCE: f64 = 0.15;
const NODES: usize = 64;
const SIZES: [usize; 3] = [4 << 10, 128 << 10, 2 << 20];

/// The size of a call that does not count: in its first, SimGrid's k-nomial tree makes communicators.
const WARM_UP: usize = 256;

/// Our shape; our latency beside that of the hops; and SimGrid's topology. It counts a node's own
/// link as a hop too.
const NETWORKS: [(&str, &str, &str); 2] = [
    (
        "fat-tree:8x8,oversubscription=2",
        "400ns",
        r#"topology="FAT_TREE" topo_parameters="2;8,8;1,4;1,1""#,
    ),
    ("torus:8x8", "0", r#"topology="TORUS" topo_parameters="8,8""#),
];

/// Each algorithm under our name and SimGrid's.
const ALGORITHMS: [(&str, [(&str, &str); 3]); 3] = [
    ("allreduce", [("recursive_doubling", "rdb"), ("rabenseifner", "rab_rdb"), ("ring", "lr")]),
    (
        "bcast",
        [
            ("basic_linear", "flattree"),
            ("binomial", "binomial_tree"),
            ("knomial", "mvapich2_knomial_intra_node"),
        ],
    ),
    ("alltoall", [("linear", "basic_linear"), ("pairwise", "ring"), ("modified_bruck", "bruck")]),
];

/// Plain flows: no factors, no acknowledgements, no window and no computation.
const PLAIN: &str = "--cfg=network/model:CM02 --cfg=network/crosstraffic:0 --cfg=network/TCP-gamma:0 \
    --cfg=smpi/simulate-computation:no --cfg=smpi/wtime:0 --log=root.threshold:error";

/// The same in both simulators. Sends are eager, since some of SimGrid's algorithms wait for a send where
/// ours go on. But an eager pairwise exchange falls out of step, and its time is then chaotic: SimGrid's own
/// moves by 24% with its numerical precision. So those sends wait for their receives.
fn eager_limit(algorithm: &str) -> usize {
    if algorithm == "pairwise" { 0 } else { 4 << 20 }
}

pub fn run(workspace: &Workspace, bench: &Bench) -> Result<()> {
    let source = workspace.root.join("tools/xtask/src/simulator/simgrid.c");
    output(bench.command("smpicc", "-O2 -o collective").arg(source))?;
    bench.write("hosts", &String::from_iter((0..NODES).map(|node| format!("n{node}\n"))))?;
    let (mut worst, mut wrong_winners) = (0.0f64, 0);
    for (shape, latency, topology) in NETWORKS {
        bench.write("platform.xml", &platform(topology))?;
        println!("{shape}: µs here / in SimGrid, for {SIZES:?} bytes");
        for (operation, algorithms) in ALGORITHMS {
            let mut all = Vec::new();
            for names in algorithms {
                bench.write("model.toml", &model(shape, latency, eager_limit(names.0)))?;
                let pairs = times(bench, operation, names)?;
                let cell = |&[ours, theirs]: &[f64; 2]| {
                    worst = worst.max((ours / theirs - 1.0).abs());
                    format!(
                        "{:10.1} /{:9.1} {:+4.0}%",
                        1e6 * ours,
                        1e6 * theirs,
                        100.0 * (ours / theirs - 1.0)
                    )
                };
                println!(
                    "  {operation:10}{:23}{}",
                    names.0,
                    String::from_iter(pairs.iter().map(cell))
                );
                all.push(pairs);
            }
            let disagree =
                |size: &usize| !has_same_winner(Vec::from_iter(all.iter().map(|it| it[*size])));
            wrong_winners += (0..SIZES.len()).filter(disagree).count();
        }
    }
    println!(
        "The largest difference is {:.1}%, and {wrong_winners} clear winners differ.",
        100.0 * worst
    );
    ensure!(worst <= TOLERANCE && wrong_winners == 0, "the simulators disagree");
    Ok(())
}

/// Ours and SimGrid's, for each size.
fn times(
    bench: &Bench,
    operation: &str,
    (our_name, their_name): (&str, &str),
) -> Result<Vec<[f64; 2]>> {
    let sizes = SIZES.map(|size| size.to_string()).join(" ");
    let ours = bench.simulate(&format!(
        "-n {NODES} -N 1 --network model.toml --jitter 0 --no-payloads --mca pml_ob1_eager_credit 1GiB \
         --mca coll_tuned_{operation}_algorithm {our_name} {operation} {sizes}"
    ))?;
    let eager = eager_limit(our_name);
    let words = format!(
        "-np {NODES} -platform platform.xml -hostfile hosts {PLAIN} --cfg=smpi/{operation}:{their_name} \
         --cfg=smpi/send-is-detached-thresh:{eager} --cfg=smpi/async-small-thresh:{eager} \
         ./collective {operation} {WARM_UP} {sizes}"
    );
    let printed = output(&mut bench.command("smpirun", &words))?;
    let theirs: Vec<f64> = printed.lines().skip(1).map(str::parse).collect::<Result<_, _>>()?;
    ensure!(theirs.len() == SIZES.len(), "SimGrid printed: {printed}");
    Ok(ours.iter().zip(theirs).map(|(run, theirs)| [seconds(run), theirs]).collect())
}

/// Whether an algorithm that leads by more than the tolerance in either simulator wins in the other too.
fn has_same_winner(times: Vec<[f64; 2]>) -> bool {
    let [ours, theirs] = [0, 1].map(|simulator| {
        let mut order = times.clone();
        order.sort_by(|one, other| one[simulator].total_cmp(&other[simulator]));
        (order[0], order[1][simulator] / order[0][simulator] - 1.0)
    });
    ours.0 == theirs.0 || ours.1.max(theirs.1) <= TOLERANCE
}

fn platform(topology: &str) -> String {
    format!(
        r#"<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="all" prefix="n" suffix="" radical="0-{}" speed="1Gf" bw="1.25GBps" lat="200ns"
    sharing_policy="SPLITDUPLEX" loopback_bw="1000TBps" loopback_lat="0" {topology}/>
</platform>
"#,
        NODES - 1
    )
}

fn model(shape: &str, latency: &str, eager_limit: usize) -> String {
    format!(
        r#"version = 1
shape = "{shape}"
hop = "200ns"
eager_limit = {eager_limit}
plain_flows = true
copy = "1000TB/s"
reduce = "1000TB/s"
between = {{ latency = "{latency}", bandwidth = "1.25GB/s", overhead = "0" }}
"#
    )
}
