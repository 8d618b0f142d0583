//! Parts of multidimensional arrays: subarrays and distributed arrays.

use crate::error::check_length;
use crate::geometry::{Geometry, GeometryBuilder};
use crate::{Datatype, Distribution, Order, TypeError};

const NOT_POSITIVE: &str = "it must be positive";

/// The indices taken from one dimension: `block` of them from `start`, and again every `period`,
/// as far as `size` allows.
pub(crate) struct Axis {
    size: i128,
    start: i128,
    block: i128,
    period: i128,
}

impl Axis {
    /// Takes this axis's indices from copies of `inner` that lie `step` bytes apart.
    fn select(&self, inner: &Geometry, step: i128) -> Option<Geometry> {
        let capacity = self.size - self.start - self.block;
        let whole = if capacity < 0 { 0 } else { capacity / self.period + 1 };
        let tail_start = self.start + whole * self.period;
        let mut parts = GeometryBuilder::default();
        if whole > 0 {
            let mut blocks = inner.clone();
            blocks.repeat(self.block as usize, step)?;
            blocks.repeat(whole as usize, self.period.saturating_mul(step))?;
            parts.push(&blocks, self.start * step)?;
        }
        if tail_start < self.size {
            let mut tail = inner.clone();
            tail.repeat((self.size - tail_start) as usize, step)?;
            parts.push(&tail, tail_start * step)?;
        }
        Some(parts.finish())
    }
}

fn fastest_first(dimensions: usize, order: Order) -> impl Iterator<Item = usize> {
    (0..dimensions).map(move |nth| if order == Order::C { dimensions - 1 - nth } else { nth })
}

/// Makes `part`, which is that of `old`, one process's part of a distributed array, with the bounds of the whole.
pub(crate) fn darray(
    part: &mut Geometry,
    axes: &[Axis],
    order: Order,
    old: &Datatype,
) -> Result<(), TypeError> {
    let mut step = old.extent() as i128;
    for index in fastest_first(axes.len(), order) {
        let axis = &axes[index];
        let overflow =
            || TypeError::overflow(format!("array_of_gsizes[{index}]"), axis.size as i64);
        *part = axis.select(part, step).ok_or_else(overflow)?;
        step *= axis.size;
        part.resize(0, step).ok_or_else(overflow)?;
    }
    Ok(())
}

fn check_sizes(array: &str, sizes: &[i64]) -> Result<(), TypeError> {
    if sizes.is_empty() {
        return Err(TypeError::new("ndims", 0, NOT_POSITIVE));
    }
    match sizes.iter().position(|&size| size < 1) {
        Some(index) => Err(TypeError::at(array, index, sizes[index], NOT_POSITIVE)),
        None => Ok(()),
    }
}

/// Makes `part`, which is that of `old`, a box within an array, with the bounds of the whole.
pub(crate) fn subarray(
    part: &mut Geometry,
    sizes: &[i64],
    subsizes: &[i64],
    starts: &[i64],
    order: Order,
    old: &Datatype,
) -> Result<(), TypeError> {
    check_box(sizes, subsizes, starts)?;
    let overflow = |index| TypeError::overflow(format!("array_of_sizes[{index}]"), sizes[index]);
    part.drop_markers();
    let (mut step, mut corner, mut last) = (old.extent() as i128, 0, 0);
    for index in fastest_first(sizes.len(), order) {
        let whole = step * i128::from(sizes[index]);
        let repeated = isize::try_from(whole).ok().and(part.repeat(subsizes[index] as usize, step));
        repeated.ok_or_else(|| overflow(index))?;
        (step, corner, last) = (whole, corner + step * i128::from(starts[index]), index);
    }
    part.shift(corner).and_then(|()| part.resize(0, step)).ok_or_else(|| overflow(last))
}

fn check_box(sizes: &[i64], subsizes: &[i64], starts: &[i64]) -> Result<(), TypeError> {
    check_sizes("array_of_sizes", sizes)?;
    check_length("array_of_subsizes", subsizes.len(), sizes.len())?;
    check_length("array_of_starts", starts.len(), sizes.len())?;
    for index in 0..sizes.len() {
        let (size, subsize, start) = (sizes[index], subsizes[index], starts[index]);
        // The standard asks for at least 1, but programs describe an idle rank's share with 0.
        if !(0..=size).contains(&subsize) {
            let reason = format!("it must be between 0 and the array's size, {size}");
            return Err(TypeError::at("array_of_subsizes", index, subsize, reason));
        }
        if !(0..=size - subsize).contains(&start) {
            let last = size - subsize;
            let reason = format!("{subsize} of {size} elements must start between 0 and {last}");
            return Err(TypeError::at("array_of_starts", index, start, reason));
        }
    }
    Ok(())
}

pub(crate) fn darray_axes(
    size: i64,
    rank: i64,
    gsizes: &[i64],
    distribs: &[Distribution],
    dargs: &[Option<i64>],
    psizes: &[i64],
) -> Result<Vec<Axis>, TypeError> {
    check_sizes("array_of_gsizes", gsizes)?;
    check_length("array_of_distribs", distribs.len(), gsizes.len())?;
    check_length("array_of_dargs", dargs.len(), gsizes.len())?;
    check_length("array_of_psizes", psizes.len(), gsizes.len())?;
    check_sizes("array_of_psizes", psizes)?;
    if psizes.iter().try_fold(1, |product: i64, &next| product.checked_mul(next)) != Some(size) {
        let reason = format!("it must be the product of `array_of_psizes`, {psizes:?}");
        return Err(TypeError::new("size", size, reason));
    }
    if !(0..size).contains(&rank) {
        return Err(TypeError::new("rank", rank, format!("it must be between 0 and {}", size - 1)));
    }
    // The grid of processes is in row-major order, whatever the order of the array.
    let mut ranks_per_step = size;
    let axis = |index: usize| {
        let (gsize, psize) = (gsizes[index], psizes[index]);
        let least = (gsize - 1) / psize + 1;
        let refuse = |darg, reason| Err(TypeError::at("array_of_dargs", index, darg, reason));
        let block = i128::from(match (distribs[index], dargs[index]) {
            (Distribution::None, _) => gsize,
            (Distribution::Block, None) => least,
            (Distribution::Cyclic, None) => 1,
            (_, Some(darg @ ..1)) => return refuse(darg, NOT_POSITIVE.to_owned()),
            (Distribution::Block, Some(darg)) if darg < least => {
                return refuse(darg, format!("{psize} such blocks do not cover {gsize} elements"));
            }
            (_, Some(darg)) => darg,
        });
        ranks_per_step /= psize;
        let start = block * i128::from(rank / ranks_per_step % psize);
        Ok(Axis { size: gsize.into(), start, block, period: block * i128::from(psize) })
    };
    (0..gsizes.len()).map(axis).collect()
}
