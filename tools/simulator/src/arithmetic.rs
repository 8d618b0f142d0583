//! The operations of reductions, on words.

/// The operation of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// `MPI_SUM` of integers.
    Sum,
    /// `MPI_SUM` of floats, whose bits depend on the order. An allreduce's must agree on all ranks.
    FloatSum,
    /// The sum of integers, as a user's operation.
    UserSum,
    /// A user's operation whose operands must keep their order.
    NonCommutative,
}

impl Arithmetic {
    /// `left op right`.
    pub(crate) fn apply(self, left: u32, right: u32) -> u32 {
        match self {
            Self::Sum | Self::UserSum => left.wrapping_add(right),
            Self::FloatSum => (f32::from_bits(left) + f32::from_bits(right)).to_bits(),
            // A word is the map x -> ax + b on 16 bits, and the operation composes two of them.
            Self::NonCommutative => {
                let [(a, b), (c, d)] = [left, right].map(|map| (map >> 16, map & 0xffff));
                (a * c) << 16 | (c * b + d) & 0xffff
            }
        }
    }

    /// An operand made from random `bits`.
    pub(crate) fn operand(self, bits: u32) -> u32 {
        match self {
            Self::Sum | Self::UserSum => bits,
            Self::FloatSum => (1.0 + bits as f32 / u32::MAX as f32).to_bits(),
            // With `a` odd, no map forgets the ones before it.
            Self::NonCommutative => bits | 1 << 16,
        }
    }

    /// Whether a result is right, but for the order of rounding.
    pub(crate) fn agrees(self, found: u32, expected: u32) -> bool {
        let (sum, exact) = (f32::from_bits(found), f32::from_bits(expected));
        found == expected || self == Self::FloatSum && (sum - exact).abs() <= exact * 1e-4
    }
}
