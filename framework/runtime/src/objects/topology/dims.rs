//! Factors a number of processes into a grid that is as square as can be.

#![forbid(unsafe_code)]

use mortise_abi::Class;
use mortise_plugin::{Error, Result};

/// `MPI_Dims_create`: replaces the zeros in `dims`, largest first, so that the product is `nodes`.
pub fn fill_dims(nodes: usize, dims: &mut [usize]) -> Result<()> {
    let given =
        dims.iter().filter(|&&dim| dim > 0).fold(1usize, |all, &dim| all.saturating_mul(dim));
    let open = dims.iter().filter(|&&dim| dim == 0).count();
    if nodes == 0 || !nodes.is_multiple_of(given) || (open == 0 && given != nodes) {
        let message = format!("nnodes is {nodes}, but no grid of that size has the dims {dims:?}");
        return Err(Error::new(Class::DIMS, message));
    }
    let factors = balanced_factors(nodes / given, open).into_iter().chain(std::iter::repeat(1));
    dims.iter_mut().filter(|dim| **dim == 0).zip(factors).for_each(|(dim, factor)| *dim = factor);
    Ok(())
}

/// At most `count` factors of `number`, descending, with the least gap from largest to smallest.
/// Among equals, the smallest factors are as large as can be.
fn balanced_factors(number: usize, count: usize) -> Vec<usize> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut divisors: Vec<usize> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search =
        Search { divisors, chosen: Vec::new(), best: Vec::new(), best_gap: usize::MAX };
    // No more factors than this can exceed 1.
    search.extend(number, count.min(number.ilog2() as usize + 1) as u32);
    search.best
}

struct Search {
    divisors: Vec<usize>,
    chosen: Vec<usize>,
    best: Vec<usize>,
    best_gap: usize,
}

impl Search {
    fn beats_best(&self, gap: usize) -> bool {
        gap < self.best_gap
            || (gap == self.best_gap && self.chosen.iter().rev().gt(self.best.iter().rev()))
    }

    fn extend(&mut self, rest: usize, places: u32) {
        if places == 0 {
            if let (1, Some(first), Some(last)) = (rest, self.chosen.first(), self.chosen.last())
                && self.beats_best(first - last)
            {
                self.best_gap = first - last;
                self.best.clone_from(&self.chosen);
            }
            return;
        }
        let limit = self.chosen.last().map_or(rest, |&last| last.min(rest));
        for index in 0..self.divisors.partition_point(|&divisor| divisor <= limit) {
            let factor = self.divisors[index];
            if !rest.is_multiple_of(factor) || factor.saturating_pow(places) < rest {
                continue;
            }
            // To match the best, every later factor must reach `floor`; larger ones here leave less.
            let floor = self.chosen.first().unwrap_or(&factor).saturating_sub(self.best_gap);
            if floor.saturating_pow(places - 1) > rest / factor {
                break;
            }
            self.chosen.push(factor);
            self.extend(rest / factor, places - 1);
            self.chosen.pop();
        }
    }
}
