//! Large simulations.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::Bench;
use crate::workspace::output;

const MOST_SECONDS: f64 = 120.0;
const MOST_GIB: f64 = 8.0;

pub fn large_jobs(bench: &Bench) -> Result<()> {
    for words in [
        "-n 65536 allreduce 1KiB",
        "-n 4096 -N 1 --network torus:64x64 --no-payloads allreduce 32MiB",
    ] {
        let mut timed = bench.command("time", "-o usage -f %U+%S+%M");
        output(timed.arg(bench.mortise()).arg("simulate").args(words.split(' ')))?;
        let usage = std::fs::read_to_string(bench.folder.path().join("usage"))?;
        let figures: Vec<f64> =
            usage.trim().split('+').map(str::parse).collect::<Result<_, _>>()?;
        let &[user, system, kib] = figures.first_chunk().context("`time` is not GNU's")?;
        let (seconds, gib) = (user + system, kib / f64::from(1 << 20));
        println!("{words}: {seconds:.1} s of processor time, {gib:.2} GiB");
        ensure!(
            seconds < MOST_SECONDS && gib < MOST_GIB,
            "that is more than {MOST_SECONDS} s or {MOST_GIB} GiB"
        );
    }
    Ok(())
}

/// Each with the most rounds that it may take on 4,096 ranks.
pub const NEWER: [(&str, &str, u64); 18] = [
    ("allreduce", "recursive_multiplying", 6),
    ("allreduce", "swing", 24),
    ("allreduce", "bine", 24),
    ("allreduce", "circulant", 24),
    ("barrier", "k_dissemination", 6),
    ("bcast", "bine", 12),
    ("bcast", "circulant", 14),
    ("gather", "bine", 12),
    ("scatter", "bine", 12),
    ("reduce", "bine", 12),
    ("reduce", "circulant", 14),
    ("allgather", "bine", 12),
    ("allgather", "circulant", 12),
    ("reduce_scatter", "bine", 12),
    ("reduce_scatter", "circulant", 12),
    ("alltoall", "k_bruck", 6),
    ("alltoallv", "forwarding", 6),
    // At most 32 of a rank's sends are in flight.
    ("alltoallv", "sparse", 128),
];

pub fn newer(bench: &Bench, operations: &[String]) -> Result<()> {
    let is_wanted =
        |operation: &str| operations.is_empty() || operations.iter().any(|it| it == operation);
    ensure!(NEWER.iter().any(|each| is_wanted(each.0)), "those have no newer algorithm");
    for (operation, name, most) in NEWER.into_iter().filter(|each| is_wanted(each.0)) {
        let uneven = if name == "sparse" { "--uneven" } else { "" };
        let forced = format!("--mca coll_tuned_{operation}_algorithm {name}");
        let start = Instant::now();
        let run = &bench
            .simulate(&format!("-n 4096 -N 1 --root 1234 {forced} {uneven} {operation} 16KiB"))?[0];
        let rounds = run["rounds"].as_u64().context("there are no rounds")?;
        println!("{operation:16}{name:23}right in {rounds:3} rounds ({:.0?})", start.elapsed());
        ensure!(run["algorithm"] == format!("tuned:{name}"), "{} ran instead", run["algorithm"]);
        ensure!(rounds <= most, "it may take {most} rounds");
    }
    Ok(())
}
