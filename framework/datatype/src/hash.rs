//! A hash of a list of types that does not depend on how the list was put together.
//!
//! The list is read as a polynomial and evaluated modulo a prime, so the hash of a concatenation
//! follows from those of its parts.

use crate::Predefined;

const PRIME: u64 = (1 << 61) - 1;
/// A primitive root of `PRIME`: its powers do not repeat within any list that fits in memory.
const POINT: u64 = 0x13c6_ef37_2fe9_4f8e;

#[derive(Clone, Copy)]
pub(crate) struct ListHash {
    pub value: u64,
    /// `POINT` to the power of the list's length.
    weight: u64,
}

fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = u128::from(a) * u128::from(b) + u128::from(c);
    let folded = (wide as u64 & PRIME) + (wide >> 61) as u64;
    if folded >= PRIME { folded - PRIME } else { folded }
}

impl ListHash {
    pub const EMPTY: Self = Self { value: 0, weight: 1 };

    pub fn of(element: Predefined) -> Self {
        Self { value: u64::from(element.index()) + 1, weight: POINT }
    }

    pub fn then(self, next: Self) -> Self {
        Self {
            value: multiply_add(self.value, next.weight, next.value),
            weight: multiply_add(self.weight, next.weight, 0),
        }
    }

    pub fn repeat(mut self, mut count: usize) -> Self {
        let mut total = Self::EMPTY;
        while count != 0 {
            if count & 1 == 1 {
                total = total.then(self);
            }
            self = self.then(self);
            count >>= 1;
        }
        total
    }
}
