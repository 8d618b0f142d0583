//! Whether the default rules use the newer algorithms where those win.

use anyhow::{Context, Result, ensure};

use super::scale::NEWER;
use super::{Bench, seconds};

/// A smaller lead may be due to the model's jitter.
const MARGIN: f64 = 1.1;

const VECTORS: [usize; 9] = [8, 512, 2048, 8192, 16384, 65536, 262_144, 1 << 20, 4 << 20];
const BLOCKS: [usize; 7] = [8, 128, 512, 2048, 8192, 32768, 524_288];

/// Fewer for 4,096 ranks, where each run takes seconds.
const VECTORS_OF_MANY: [usize; 2] = [8, 1 << 20];
const BLOCKS_OF_MANY: [usize; 1] = [8];

pub fn run(bench: &Bench, operations: &[String]) -> Result<()> {
    let (mut points, mut losses) = (0, 0);
    let mut all: Vec<_> = NEWER.iter().map(|each| each.0).collect();
    all.dedup();
    // What is best for alltoallv depends on its counts.
    all.retain(|it| {
        *it != "alltoallv" && (operations.is_empty() || operations.iter().any(|given| given == it))
    });
    for (operation, ranks) in
        all.into_iter().flat_map(|it| (2..=33).chain([4096]).map(move |n| (it, n)))
    {
        let sizes: Vec<_> = sizes(operation, ranks).iter().map(usize::to_string).collect();
        let simulate = |algorithm: &str| {
            let forced = format!("--mca coll_tuned_{operation}_algorithm {algorithm}");
            let sizes = sizes.join(" ");
            bench.simulate(&format!("-n {ranks} -N 1 --no-payloads {forced} {operation} {sizes}"))
        };
        let names: Vec<_> = NEWER.iter().filter(|it| it.0 == operation).map(|it| it.1).collect();
        let newer = names.iter().map(|name| simulate(name)).collect::<Result<Vec<_>>>()?;
        for (index, default) in simulate("ignore")?.iter().enumerate() {
            let runs = newer.iter().map(|runs| &runs[index]);
            let best = runs.min_by(|one, other| seconds(one).total_cmp(&seconds(other)));
            let best = best.context("there is no newer algorithm")?;
            let is_newer = names.iter().any(|name| default["algorithm"] == format!("tuned:{name}"));
            let lead = seconds(default) / seconds(best);
            points += 1;
            if !is_newer && lead > MARGIN {
                losses += 1;
                let (ran, winner, bytes) =
                    (&default["algorithm"], &best["algorithm"], &sizes[index]);
                println!(
                    "{operation} of {bytes} bytes on {ranks} ranks: {winner} is {lead:.2} times as fast as {ran}"
                );
            }
        }
    }
    ensure!(points > 0, "those have no newer algorithm");
    ensure!(losses == 0, "at {losses} of {points} points the rules pass a newer algorithm over");
    println!("At none of {points} points do the rules pass over a newer algorithm that wins");
    Ok(())
}

fn sizes(operation: &str, ranks: usize) -> Vec<usize> {
    let all_blocks = |blocks: &[usize]| blocks.iter().map(|block| block * ranks).collect();
    match (operation, ranks > 33) {
        ("barrier", _) => vec![0],
        ("allreduce" | "bcast" | "reduce", false) => VECTORS.into(),
        ("allreduce" | "bcast" | "reduce", true) => VECTORS_OF_MANY.into(),
        (_, false) => all_blocks(&BLOCKS),
        (_, true) => all_blocks(&BLOCKS_OF_MANY),
    }
}
