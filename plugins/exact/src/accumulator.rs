//! A fixed-point number so wide that no sum of floating-point numbers is ever rounded in it.
//!
//! Its unit is the format's least subnormal. Digits of 32 bits lie in words of 64, so 2³¹ operands
//! can be added before any carry has to move.

use std::ops::Range;

use crate::format::Format;

const DIGIT: u32 = u32::BITS;

pub struct Accumulator {
    format: Format,
    words: Vec<i64>,
    /// The words outside it are zero.
    used: Range<usize>,
    specials: Specials,
    /// The digits of the magnitude from `used.start` on, while it is being rounded.
    magnitude: Vec<u32>,
}

/// What the operands held that a fixed-point number cannot.
#[derive(Default)]
struct Specials {
    nan: bool,
    plus_infinity: bool,
    minus_infinity: bool,
    /// Without one, the sum is -0.
    other_than_minus_zero: bool,
}

impl Accumulator {
    pub fn new(format: Format) -> Self {
        let bits = (1 << format.exponent_bits) + format.fraction_bits;
        let words = vec![0; bits.div_ceil(DIGIT) as usize + 1];
        Self { format, words, used: 0..0, specials: Specials::default(), magnitude: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.words[std::mem::take(&mut self.used)].fill(0);
        self.specials = Specials::default();
    }

    /// Adds the number with this pattern.
    pub fn add(&mut self, pattern: u128) {
        let (format, specials) = (self.format, &mut self.specials);
        let (negative, size) = (pattern & format.sign() != 0, pattern & !format.sign());
        specials.other_than_minus_zero |= pattern != format.sign();
        match size {
            0 => {}
            _ if size > format.infinity() => specials.nan = true,
            _ if size == format.infinity() && negative => specials.minus_infinity = true,
            _ if size == format.infinity() => specials.plus_infinity = true,
            _ => {
                // A subnormal has the scale of exponent 1, and no hidden bit.
                let scale = (size >> format.fraction_bits).saturating_sub(1);
                let significand = size - (scale << format.fraction_bits);
                self.add_scaled(significand, scale as u32, if negative { -1 } else { 1 });
            }
        }
    }

    /// Adds `sign × significand × 2^scale`.
    fn add_scaled(&mut self, significand: u128, scale: u32, sign: i64) {
        let (first, offset) = ((scale / DIGIT) as usize, scale % DIGIT);
        self.words[first] += sign * i64::from((significand as u32) << offset);
        let (mut rest, mut next) = (significand >> (DIGIT - offset), first + 1);
        while rest != 0 {
            self.words[next] += sign * i64::from(rest as u32);
            (rest, next) = (rest >> DIGIT, next + 1);
        }
        self.used = match self.used.is_empty() {
            true => first..next,
            false => self.used.start.min(first)..self.used.end.max(next),
        };
    }

    /// The pattern nearest to the sum so far; of two, the even one.
    pub fn round(&mut self) -> u128 {
        let format = self.format;
        match self.specials {
            Specials { nan: true, .. } => format.nan(),
            Specials { plus_infinity: true, minus_infinity: true, .. } => format.nan(),
            Specials { plus_infinity: true, .. } => format.infinity(),
            Specials { minus_infinity: true, .. } => format.sign() | format.infinity(),
            Specials { other_than_minus_zero: false, .. } => format.sign(),
            _ => {
                if self.carry(1) {
                    return self.round_magnitude();
                }
                self.carry(-1);
                format.sign() | self.round_magnitude()
            }
        }
    }

    /// Puts `sign` times the sum into `magnitude`, and says `false` if that is negative.
    fn carry(&mut self, sign: i64) -> bool {
        self.magnitude.clear();
        let mut carry = 0;
        for word in &self.words[self.used.clone()] {
            carry += sign * word;
            self.magnitude.push(carry as u32);
            carry >>= DIGIT;
        }
        self.magnitude.push(carry as u32);
        carry >= 0
    }

    fn round_magnitude(&self) -> u128 {
        let Some(top) = self.magnitude.iter().rposition(|digit| *digit != 0) else { return 0 };
        // Each digit that is not zero, with the place of its lowest bit.
        let places = (self.used.start as u32..).map(|index| index * DIGIT);
        let digits = places.zip(self.magnitude.iter().copied()).filter(|(_, digit)| *digit != 0);
        let highest_bit = (self.used.start + top) as u32 * DIGIT + self.magnitude[top].ilog2();
        let scale = highest_bit.saturating_sub(self.format.fraction_bits);

        // The significand and one more bit, and whether anything lies below that.
        let (mut doubled, mut inexact) = (0u128, false);
        for (place, digit) in digits {
            match (place + 1).checked_sub(scale) {
                Some(up) => doubled |= u128::from(digit) << up,
                None => {
                    let down = scale - place - 1;
                    doubled |= u128::from(digit.unbounded_shr(down));
                    inexact |= digit.trailing_zeros() < down;
                }
            }
        }
        let (significand, half) = (doubled >> 1, doubled & 1 == 1);
        let up = half && (inexact || significand & 1 == 1);
        // The hidden bit, and a carry out of the fraction, each add one to the exponent.
        let pattern =
            (u128::from(scale) << self.format.fraction_bits) + significand + u128::from(up);
        pattern.min(self.format.infinity())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(format: Format, patterns: impl IntoIterator<Item = u128>) -> u128 {
        let mut accumulator = Accumulator::new(format);
        patterns.into_iter().for_each(|pattern| accumulator.add(pattern));
        accumulator.round()
    }

    fn doubles(operands: &[f64]) -> u64 {
        sum(Format::DOUBLE, operands.iter().map(|operand| operand.to_bits().into())) as u64
    }

    /// The processor rounds the sum of two exactly. Pairs that cancel must not change it.
    #[test]
    fn any_two_operands_amid_any_cancelling_ones_add_up_as_in_hardware() {
        let mut random = fastrand::Rng::with_seed(0);
        for round in 0..40_000 {
            // The second operand is mostly near the first, and a quarter of them are tiny.
            let first = random.u64(..) & if round % 4 == 0 { !(0x7fc << 52) } else { !0 };
            let second = first ^ (random.u64(..) >> (random.u32(..16))) ^ (random.u64(..) << 63);
            let [a, b, noise] = [first, second, random.u64(..)].map(f64::from_bits);
            if noise.is_finite() && !(a + b).is_nan() && a + b != 0.0 {
                assert_eq!(doubles(&[noise, a, -noise, b]), (a + b).to_bits(), "{a:e} + {b:e}");
            }
            let [a, b] = [first, second].map(|bits| f32::from_bits((bits >> 32) as u32));
            let expected = if (a + b).is_nan() { f32::NAN } else { a + b };
            let patterns = [a, b].map(|operand| operand.to_bits().into());
            assert_eq!(sum(Format::SINGLE, patterns), expected.to_bits().into(), "{a:e} + {b:e}");
        }
    }

    #[test]
    fn the_edges_of_the_format_are_kept() {
        let (least, ulp) = (f64::from_bits(1), f64::EPSILON);
        let cases: [(&[f64], f64); 11] = [
            (&[1.0, ulp / 2.0], 1.0),
            (&[1.0, ulp / 2.0, least], 1.0 + ulp),
            (&[1.0 + ulp, ulp / 2.0, -least], 1.0 + ulp),
            (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
            (&[-f64::MAX, -f64::MAX], f64::NEG_INFINITY),
            (&[f64::MAX, least, -f64::MAX], least),
            (&[-0.0, -0.0], -0.0),
            (&[-1.0, 1.0, -0.0], 0.0),
            (&[f64::INFINITY, -f64::MAX, -f64::MAX], f64::INFINITY),
            (&[f64::INFINITY, 1.0, f64::NEG_INFINITY], f64::NAN),
            (&[-f64::from_bits(0x7ff0_0000_0000_0123), 1.0], f64::NAN),
        ];
        for (operands, expected) in cases {
            assert_eq!(doubles(operands), expected.to_bits(), "{operands:?}");
        }
    }

    #[test]
    fn every_format_holds_its_largest_and_its_least_number_at_once() {
        for format in [Format::HALF, Format::SINGLE, Format::X87, Format::QUADRUPLE] {
            let (largest, minus) = (format.infinity() - 1, format.sign());
            assert_eq!(sum(format, [largest, largest, 1, minus | largest, minus | largest]), 1);
            assert_eq!(sum(format, [largest; 1000]), format.infinity());
        }
    }
}
