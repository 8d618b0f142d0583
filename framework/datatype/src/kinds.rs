//! Finding a predefined type from a description: Fortran kinds, sizes and pairs.

use crate::long_double;
use crate::{Category, Encoding, Predefined, Predefined::*, TypeError};

/// Decimal precision, decimal exponent range, and the real and complex types that have them.
const REAL_KINDS: [(i64, i64, Predefined, Predefined); 4] = [
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    if long_double::IS_X87 {
        (18, 4931, LongDouble, CLongDoubleComplex)
    } else {
        (33, 4931, Real16, Complex32)
    },
    (33, 4931, Real16, Complex32),
];

const INTEGER_KINDS: [(i64, Predefined); 5] =
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];

/// The real and the complex type of `selected_real_kind(precision, range)`.
pub(crate) fn real(precision: i64, range: i64) -> Result<(Predefined, Predefined), TypeError> {
    if precision < 0 && range < 0 {
        return Err(TypeError::new("p", precision, "`p` and `r` must not both be undefined"));
    }
    match REAL_KINDS.into_iter().find(|kind| precision <= kind.0 && range <= kind.1) {
        Some((_, _, real, complex)) => Ok((real, complex)),
        None if precision > 33 => Err(TypeError::new("p", precision, "no real has over 33 digits")),
        None => Err(TypeError::new("r", range, "no real has an exponent range over 4931")),
    }
}

/// The type of `selected_int_kind(range)`.
pub(crate) fn integer(range: i64) -> Result<Predefined, TypeError> {
    match INTEGER_KINDS.into_iter().find(|kind| range <= kind.0) {
        Some((_, integer)) if range >= 0 => Ok(integer),
        _ => Err(TypeError::new("r", range, "it must be between 0 and 38")),
    }
}

impl Predefined {
    /// The pair type with these members.
    pub(crate) fn pair_of(value: Self, index: Self) -> Option<Self> {
        Self::ALL.into_iter().find(|pair| pair.encoding() == Encoding::Pair(value, index))
    }

    /// The sized Fortran type, such as `MPI_REAL8`, for `MPI_Type_match_size`.
    pub fn match_size(category: Category, size: usize) -> Option<Self> {
        let sized = &Self::ALL[Logical1 as usize..=Complex32 as usize];
        sized.iter().copied().find(|found| found.category() == category && found.size() == size)
    }
}
