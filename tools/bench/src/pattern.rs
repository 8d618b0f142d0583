//! Test data that any rank can compute from its position.

use mortise_mpi::{Error, Result};

/// An endless run of bytes. Different seeds give unrelated patterns.
#[derive(Clone, Copy)]
pub struct Pattern(u64);

impl Pattern {
    pub fn of(seeds: &[usize]) -> Self {
        Self(seeds.iter().fold(1, |bits, seed| mix(bits ^ *seed as u64)))
    }

    /// A number below 1024, so that sums of them are exact in any order.
    pub fn small(self, index: usize) -> u64 {
        mix(self.0.wrapping_add(index as u64)) >> 54
    }

    /// Its bytes from `start` on.
    pub fn bytes(self, start: usize) -> impl Iterator<Item = u8> {
        (start..).map(move |index| self.small(index) as u8)
    }

    pub fn fill(self, start: usize, block: &mut [u8]) {
        block.iter_mut().zip(self.bytes(start)).for_each(|(byte, right)| *byte = right);
    }

    /// Makes every byte wrong.
    pub fn poison(self, start: usize, block: &mut [u8]) {
        block.iter_mut().zip(self.bytes(start)).for_each(|(byte, right)| *byte = !right);
    }

    /// The first byte that is wrong.
    pub fn check(self, start: usize, block: &[u8]) -> Option<usize> {
        block.iter().zip(self.bytes(start)).position(|(byte, right)| *byte != right)
    }
}

fn mix(bits: u64) -> u64 {
    fastrand::Rng::with_seed(bits).u64(..)
}

/// `blocks` blocks of `len` zeros, or an error if the memory is not there.
pub fn buffer<T: Clone + Default>(blocks: usize, len: usize) -> Result<Vec<T>> {
    let (mut items, total) = (Vec::new(), blocks.saturating_mul(len));
    items.try_reserve_exact(total).map_err(|_| {
        let bytes = total.saturating_mul(size_of::<T>());
        Error::other(format!("cannot allocate {bytes} bytes")).help("give smaller `--sizes`")
    })?;
    items.resize(total, T::default());
    Ok(items)
}

/// The first `count` blocks of `len` items, even if they are empty.
pub fn blocks<T>(mut rest: &mut [T], count: usize, len: usize) -> impl Iterator<Item = &mut [T]> {
    (0..count).map_while(move |_| rest.split_off_mut(..len))
}
