//! Operands of every predefined type, and MPI's operations on them in exact integer arithmetic.
//!
//! Operands are chosen so that each one shows in the result: a product has no zero, and a logical
//! "and" of many ranks is not always false.

use fastrand::Rng;
use mortise_datatype::{Category, Encoding, Predefined};
use mortise_op::Builtin::{self, *};

use crate::real::Format;

/// An integer or a real, the parts of a complex number, or a value and its index.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    parts: [i128; 2],
    /// A real part is that integer times two to this power.
    scale: i32,
}

impl Value {
    pub(crate) fn word(word: u32) -> Self {
        Self { parts: [word.into(), 0], scale: 0 }
    }

    pub(crate) fn as_word(self) -> u32 {
        self.parts[0] as u32
    }
}

/// What real operands are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reals {
    /// They have as many bits as leave the result exact in any order.
    Exact,
    /// They are positive and have all bits, so results are rounded.
    Rounding,
    /// Likewise, and many are subnormal.
    Tiny,
    /// Likewise, and some sums overflow.
    Huge,
}

/// One operation on one type.
#[derive(Clone, Copy, Debug)]
pub struct Numbers {
    pub element: Predefined,
    /// [`Builtin::Replace`] for data that only moves.
    pub op: Builtin,
    /// How many operands make one result, at most.
    pub terms: usize,
    pub reals: Reals,
    /// By what part of its size a real may be off.
    pub tolerance: f64,
}

impl Numbers {
    /// Operands for which one result is right, bit for bit.
    pub fn exact(element: Predefined, op: Builtin, terms: usize) -> Self {
        Self { element, op, terms, reals: Reals::Exact, tolerance: 0.0 }
    }

    /// Operands whose results may be off by `tolerance`, and by rounding in any order.
    #[must_use]
    pub fn rounding(self, tolerance: f64) -> Self {
        let precision = self.format(0).map_or(0, |format| format.precision.min(50));
        let rounding = (self.terms - 1) as f64 * (1.0 - f64::from(precision)).exp2();
        Self { reals: Reals::Rounding, tolerance: tolerance + rounding, ..self }
    }

    /// Whether its elements hold real numbers.
    pub fn is_real(&self) -> bool {
        self.format(0).is_some()
    }

    /// The encoding and the size of each part. A second one that does not exist has no size.
    fn part(&self, index: usize) -> (Encoding, usize) {
        let (encoding, size) = (self.element.encoding(), self.element.size());
        match encoding {
            Encoding::Pair(value, place) => {
                ([value, place][index].encoding(), [value, place][index].size())
            }
            _ if self.element.category() == Category::Complex => (encoding, size / 2),
            _ => (encoding, [size, 0][index]),
        }
    }

    fn format(&self, part: usize) -> Option<Format> {
        let (encoding, size) = self.part(part);
        Format::of(encoding, size)
    }

    /// The element `at` of the operand `term`. `stream` chooses among all that it could be.
    pub fn operand(&self, stream: u64, term: usize, at: usize) -> Value {
        let random = &mut Rng::with_seed(stream ^ (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        // At most two factors of a product are more than a sign.
        let is_factor = (at + term) % self.terms < 2;
        let mut value = match self.format(0) {
            Some(format) => self.real(format, is_factor, random),
            None => Value { parts: [self.integer(random), 0], scale: 0 },
        };
        if self.element.category() == Category::Pair {
            if random.bool() && self.tolerance == 0.0 {
                // So that values tie, and the index decides.
                value.parts[0] = random.i128(-1..=1);
            }
            value.parts[1] = random.i128(0..1 << 20);
        }
        value
    }

    fn integer(&self, random: &mut Rng) -> i128 {
        let (encoding, size) = self.part(0);
        let (width, is_rare) = (8 * size as u32, random.usize(..self.terms) == 0);
        let (any, bit) = (random.u128(..), 1u128 << random.u32(..width));
        let bits = match self.op {
            Land if is_rare => 0,
            Lor if !is_rare => 0,
            Lxor if random.bool() => 0,
            Land | Lor | Lxor if self.element.category() == Category::Logical => 1,
            Land | Lor | Lxor => [1, bit, any | bit][random.usize(..3)],
            Band if self.terms > 2 => !(bit | if is_rare { any } else { 0 }),
            Bor if self.terms > 2 => bit | if is_rare { any } else { 0 },
            Prod if self.terms > 2 => any | 1,
            _ if is_rare && random.bool() => {
                let sign = 1 << (width - 1);
                [0, 1, u128::MAX, sign, sign - 1, bit][random.usize(..6)]
            }
            _ => any,
        };
        let unused = 128 - width;
        match encoding {
            Encoding::Signed => (bits << unused) as i128 >> unused,
            _ => (bits << unused >> unused) as i128,
        }
    }

    fn real(&self, format: Format, is_factor: bool, random: &mut Rng) -> Value {
        let (precision, is_complex) = (format.precision, self.part(1).1 > 0);
        let is_exact = self.reals == Reals::Exact;
        if self.op == Prod && !is_factor {
            let mut parts = [if random.bool() { 1 } else { -1 }, 0];
            parts.rotate_left(usize::from(is_complex && random.bool()));
            return Value { parts, scale: 0 };
        }
        // Significant bits, how far they may be shifted up, and the power of two above them all.
        let (bits, shift, limit) = match (self.op, self.reals) {
            // With and without fused multiplication, a complex product would round differently.
            (Prod, _) if is_exact || is_complex => (precision / 2 - 1, 0, 1),
            (Prod, _) => (precision.min(63), 0, 1),
            (Sum, Reals::Exact) => {
                (precision.saturating_sub(self.terms.next_power_of_two().ilog2()), 0, 7)
            }
            (_, Reals::Exact) => (precision, 0, 7),
            (_, Reals::Rounding) => (precision, 3, 7),
            (_, Reals::Tiny) => (precision, 0, format.min_power() + precision as i32),
            (_, Reals::Huge) => (precision, 3, format.max_power() + 1),
        };
        let parts = [(); 2].map(|()| match self.reals {
            Reals::Exact | Reals::Tiny => {
                let magnitude = random.i128(0..1 << bits) | i128::from(self.op == Prod);
                if random.bool() { magnitude } else { -magnitude }
            }
            _ => random.i128(1 << (bits - 1)..1 << bits) << random.u32(..=shift),
        });
        Value { parts, scale: limit - (bits + shift) as i32 }
    }

    /// `left op right`, without rounding.
    pub fn apply(&self, left: Value, right: Value) -> Value {
        let ([a, i], [b, j]) = (left.parts, right.parts);
        let one = |result| [result, 0];
        let parts = match self.op {
            Prod => {
                let parts = match self.element.category() {
                    Category::Complex => [a * b - i * j, a * j + i * b],
                    _ => one(a.wrapping_mul(b)),
                };
                return Value { parts, scale: left.scale + right.scale };
            }
            Sum => [a.wrapping_add(b), i + j],
            MinLoc => left.parts.min(right.parts),
            MaxLoc if (a, -i) > (b, -j) => left.parts,
            Replace => left.parts,
            MaxLoc => right.parts,
            NoOp => return right,
            Min => one(a.min(b)),
            Max => one(a.max(b)),
            Land => one((a != 0 && b != 0).into()),
            Lor => one((a != 0 || b != 0).into()),
            Lxor => one(((a != 0) != (b != 0)).into()),
            Band => one(a & b),
            Bor => one(a | b),
            Bxor => one(a ^ b),
        };
        Value { parts, ..left }
    }

    /// The values as packed elements.
    pub fn encode(&self, values: impl IntoIterator<Item = Value>) -> Vec<u8> {
        let parts = [0, 1].map(|part| (self.format(part), self.part(part).1));
        let mut bytes = Vec::new();
        for Value { parts: numbers, scale } in values {
            for (number, (format, size)) in numbers.into_iter().zip(parts).filter(|it| it.1.1 > 0) {
                let bits = format.map_or(number as u128, |format| format.encode(number, scale));
                bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
        bytes
    }

    /// The format and the bits of each part of a packed element.
    fn split(&self, element: &[u8]) -> [(Option<Format>, u128); 2] {
        let (first, second) = element.split_at(self.part(0).1);
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, byte| bits << 8 | u128::from(*byte));
        [(self.format(0), bits(first)), (self.format(1), bits(second))]
    }

    /// Whether a packed element is right, but for the sign of a zero and the tolerance.
    pub fn agrees(&self, found: &[u8], expected: &[u8]) -> bool {
        if found == expected {
            return true;
        }
        let (found, expected) = (self.split(found), self.split(expected));
        let magnitude = |(format, bits): (Option<Format>, _)| Some(format?.decode(bits).abs());
        found.into_iter().zip(expected).all(|((format, one), (_, other))| {
            let Some(format) = format else { return one == other };
            let size = || expected.into_iter().filter_map(magnitude).fold(0.0, f64::max);
            let error = || (format.decode(one) - format.decode(other)).abs();
            format.canonical(one) == format.canonical(other)
                || self.tolerance > 0.0 && error() <= self.tolerance * size()
        })
    }

    /// A packed element, for a message.
    pub fn show(&self, element: &[u8]) -> String {
        let show = |(format, bits): (Option<Format>, u128)| match format {
            Some(format) => format!("{:?} ({bits:#x})", format.decode(bits)),
            None => format!("{bits:#x}"),
        };
        match self.split(element).map(show) {
            [only, _] if self.part(1).1 == 0 => only,
            [first, second] => format!("({first}, {second})"),
        }
    }
}
