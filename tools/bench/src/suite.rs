//! Many benchmarks over a range of sizes.

use std::collections::BTreeMap;
use std::io::Write;

use mortise_mpi::{Error, Mpi, Result};

use crate::report::Report;
use crate::{Benchmark, Effort, Format};

/// Larger blocks than this could overflow a size, and no machine holds one for each rank.
const LARGEST: usize = 1 << 40;

/// What `mortise bench` runs.
#[derive(Clone, Debug)]
pub struct Suite {
    pub benchmarks: Vec<Benchmark>,
    pub sizes: Vec<usize>,
    pub effort: Effort,
    pub format: Format,
    /// Stands beside the results, to tell runs apart.
    pub label: String,
}

impl Suite {
    /// Measures all on the world. Rank 0 writes each result to `out` as soon as the format allows.
    pub fn run(&self, mpi: &Mpi<'_>, out: &mut dyn Write) -> Result<()> {
        let world = mpi.world();
        self.benchmarks.iter().try_for_each(|benchmark| benchmark.require_ranks(world.size()))?;
        let mut report = Report::new(self.format, &self.label, world.size(), mpi.node_name());
        let mut emit = |text: String| match world.rank() {
            0 => (out.write_all(text.as_bytes()).and_then(|()| out.flush()))
                .map_err(|cause| Error::other("cannot write the results").because(cause)),
            _ => Ok(()),
        };
        for &benchmark in &self.benchmarks {
            let mut sizes: Vec<_> = self.sizes.iter().map(|size| benchmark.fit(*size)).collect();
            sizes.dedup();
            for bytes in sizes {
                let before = algorithm_calls(mpi, benchmark);
                let mut measurement = benchmark.measure(world, bytes, &self.effort)?;
                let mut ran = algorithm_calls(mpi, benchmark);
                ran.retain(|name, calls| before.get(name) != Some(calls));
                measurement.via += &ran.into_keys().collect::<Vec<_>>().join(" ");
                emit(report.add(measurement))?;
            }
        }
        emit(report.finish())
    }
}

/// How often each algorithm has run the collective of `benchmark`.
fn algorithm_calls(mpi: &Mpi<'_>, benchmark: Benchmark) -> BTreeMap<String, u64> {
    let mut calls = BTreeMap::new();
    if let Benchmark::Collective(operation, _) = benchmark {
        for ran in mpi.algorithms_run(operation) {
            *calls.entry(ran.name).or_default() += ran.calls;
        }
    }
    calls
}

/// Reads sizes such as `8,1k,64k..4M`. A range doubles, or with `..4M*8` grows by that factor.
pub fn parse_sizes(text: &str) -> Result<Vec<usize>> {
    let mut sizes = Vec::new();
    for item in text.split(',') {
        sizes.extend(parse_range(item).ok_or_else(|| {
            Error::other(format!("`{item}` is not a size or a range of sizes, up to 1TiB"))
                .help("write sizes as in `8,1k,64k..4M`, or `8..1M*4` for steps of four")
        })?);
    }
    sizes.sort_unstable();
    sizes.dedup();
    Ok(sizes)
}

fn parse_range(text: &str) -> Option<Vec<usize>> {
    let size = |text| mortise_mca::parse_size(text).filter(|size| *size <= LARGEST);
    let Some((first, rest)) = text.split_once("..") else { return Some(vec![size(text)?]) };
    let (last, factor) = rest.split_once('*').unwrap_or((rest, "2"));
    let (first, last) = (size(first)?, size(last)?);
    let factor = factor.trim().parse::<usize>().ok().filter(|f| *f > 1 && first <= last)?;
    let next = |size: &usize| (*size < last).then(|| size.saturating_mul(factor).clamp(1, last));
    Some(std::iter::successors(Some(first), next).collect())
}
