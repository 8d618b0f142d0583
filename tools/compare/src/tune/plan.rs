//! Which algorithms are tried, and at which sizes.

use std::collections::BTreeSet;
use std::rc::Rc;

use mortise_bench::{Benchmark, Form};
use mortise_launcher::Result;
use mortise_mca::Mca;
use mortise_mpi::Operation;
use mortise_runtime::local::{Job, Plan};

use super::protocol::{Bucket, Choice, Span};
use crate::job::failure;

/// The powers of two that stand for all sizes: 8 B to 4 MiB.
const ALL_SIZES: std::ops::RangeInclusive<u32> = 3..=22;

/// Every algorithm of every component, as its parameter for forcing one lists them.
pub fn choices(mca: &Rc<Mca>, operation: Operation) -> Result<Vec<Choice>> {
    let frameworks = mca.load_all().map_err(failure)?.into_iter();
    let components = frameworks.filter(|each| each.name == "coll").flat_map(|coll| coll.components);
    let job = Job::start(&Plan::new(mca.clone(), vec![0])).map_err(failure)?;
    let (world, mut choices) = (job.ranks()[0].world(), Vec::new());
    for component in components.filter(|component| component.admitted).map(|each| each.name) {
        let forcing = format!("coll_{component}_{operation}_algorithm");
        let Some(parameter) = mca.parameter(&forcing) else { continue };
        for listed in parameter.spec.choices.iter().filter(|listed| listed.number > 0) {
            let (algorithm, number) = (listed.name.to_string(), listed.number);
            let knobs = world.knobs(operation, &component, &algorithm).names();
            let knobs = knobs.map(|name| (name.to_owned(), 0)).collect();
            choices.push(Choice { component: component.clone(), algorithm, number, knobs });
        }
    }
    Ok(choices)
}

/// The bytes by which the sizes of an operation's benchmark can differ; zero if it has no size.
pub fn step(operation: Operation, ranks: usize) -> usize {
    Benchmark::Collective(operation, Form::Blocking).rule_bytes(1, ranks)
}

/// Buckets around `sizes`, or else buckets that cover all sizes.
pub fn buckets(sizes: Option<&[usize]>, step: usize) -> Vec<Bucket> {
    if step == 0 {
        return vec![Bucket { bytes: 0, span: Span { from: 0, below: None } }];
    }
    let wanted = sizes.map_or_else(|| ALL_SIZES.map(|power| 1 << power).collect(), Vec::from);
    let fitted: BTreeSet<_> =
        wanted.into_iter().map(|bytes| (bytes / step).max(1) * step).collect();
    let around = |bytes: usize| Bucket {
        bytes,
        span: Span { from: bytes * 2 / 3, below: Some((bytes * 3).div_ceil(2)) },
    };
    let mut buckets: Vec<_> = fitted.into_iter().map(around).collect();
    for upper in 1..buckets.len() {
        if sizes.is_none() || buckets[upper - 1].span.below >= Some(buckets[upper].span.from) {
            let border = (buckets[upper - 1].bytes + buckets[upper].bytes).div_ceil(2);
            (buckets[upper - 1].span.below, buckets[upper].span.from) = (Some(border), border);
        }
    }
    if let Some(first) = buckets.first_mut().filter(|first| sizes.is_none() || first.bytes == step)
    {
        first.span.from = 0;
    }
    if let Some(last) = buckets.last_mut().filter(|_| sizes.is_none()) {
        last.span.below = None;
    }
    buckets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_sizes_are_covered_whatever_the_step() {
        for step in [1, 8, 24, 56, 8000] {
            let buckets = buckets(None, step);
            assert_eq!((buckets[0].span.from, buckets[buckets.len() - 1].span.below), (0, None));
            assert!(buckets.windows(2).all(|two| two[0].span.below == Some(two[1].span.from)));
            assert!(buckets.iter().all(|it| it.bytes % step == 0 && it.span.from <= it.bytes));
        }
    }

    #[test]
    fn a_programs_sizes_stand_only_for_those_near_them() {
        let buckets = buckets(Some(&[4, 3072, 4096, 3 << 20]), 8);
        let spans: Vec<_> = buckets.iter().map(|bucket| bucket.span.to_string()).collect();
        assert_eq!(spans, ["..12B", "2KiB..3584B", "3584B..6KiB", "2MiB..4608KiB"]);
    }
}
