//! The operations of reductions.

use mortise_op::Builtin;

/// The operation of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// `MPI_SUM`, of operands whose sum is exact in any order.
    Sum,
    /// `MPI_SUM` of reals, whose bits depend on the order. An allreduce's must agree on all ranks.
    /// They are floats unless the case's element is another real.
    FloatSum,
    /// The sum of 32-bit integers, as a user's operation.
    UserSum,
    /// A user's operation on 32-bit integers, whose operands must keep their order.
    NonCommutative,
    /// Any of MPI's operations, with operands as for `Sum`.
    Predefined(Builtin),
}

impl Arithmetic {
    /// `None` for a user's operation.
    pub(crate) fn builtin(self) -> Option<Builtin> {
        match self {
            Self::Sum | Self::FloatSum => Some(Builtin::Sum),
            Self::Predefined(op) => Some(op),
            Self::UserSum | Self::NonCommutative => None,
        }
    }

    /// `left op right` under a user's operation.
    pub(crate) fn on_words(self, left: u32, right: u32) -> u32 {
        if self != Self::NonCommutative {
            return left.wrapping_add(right);
        }
        // A word is the map x -> ax + b on 16 bits, and the operation composes two of them. With `a`
        // odd, no map forgets the ones before it.
        let [(a, b), (c, d)] = [left, right].map(|map| (map >> 16 | 1, map & 0xffff));
        (a * c) << 16 | (c * b + d) & 0xffff
    }
}
