//! The binary formats of real numbers, written and read without the processor's arithmetic.

use mortise_datatype::Encoding;

#[derive(Clone, Copy)]
pub(crate) struct Format {
    exponent_bits: u32,
    /// Bits of the significand, with the leading one.
    pub precision: u32,
    /// The x87 stores the leading bit, and has padding after the number.
    stores_leading_bit: bool,
}

impl Format {
    /// That of a scalar of `size` bytes, unless it is an integer.
    pub fn of(encoding: Encoding, size: usize) -> Option<Self> {
        let (exponent_bits, precision) = match (encoding, size) {
            (Encoding::Signed | Encoding::Unsigned | Encoding::Pair(..), _) => return None,
            (Encoding::LongDouble, _) if cfg!(target_arch = "x86_64") => (15, 64),
            (Encoding::BrainFloat, _) => (8, 8),
            (_, 2) => (5, 11),
            (_, 4) => (8, 24),
            (_, 8) => (11, 53),
            _ => (15, 113),
        };
        Some(Self { exponent_bits, precision, stores_leading_bit: precision == 64 })
    }

    fn stored_bits(self) -> u32 {
        self.precision - u32::from(!self.stores_leading_bit)
    }

    /// The power of two of the largest number's leading bit.
    pub fn max_power(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The power of two of the smallest subnormal number.
    pub fn min_power(self) -> i32 {
        2 - self.max_power() - self.precision as i32
    }

    /// The nearest number to `value` times two to the `scale`; of two, the even one.
    pub fn encode(self, value: i128, scale: i32) -> u128 {
        let (magnitude, precision) = (value.unsigned_abs(), self.precision as i32);
        let Some(top) = magnitude.checked_ilog2() else { return 0 };
        let mut unit = (top as i32 + scale + 1 - precision).max(self.min_power());
        let mut significand = match unit - scale {
            dropped @ 1.. => {
                let (kept, half) = (magnitude >> dropped, 1 << (dropped - 1));
                kept + u128::from(magnitude % (2 * half) + kept % 2 > half)
            }
            added => magnitude << -added,
        };
        if significand >> precision != 0 {
            (significand, unit) = (significand / 2, unit + 1);
        }
        let (leading, infinite) = (1 << (precision - 1), (1 << self.exponent_bits) - 1);
        let exponent = if significand < leading { 0 } else { unit - self.min_power() + 1 };
        let (exponent, significand) =
            if exponent >= infinite { (infinite, leading) } else { (exponent, significand) };
        let head = u128::from(value < 0) << self.exponent_bits | exponent as u128;
        (head << self.stored_bits()) | (significand % (1 << self.stored_bits()))
    }

    /// The same bits without padding, and without the sign of a zero.
    pub fn canonical(self, bits: u128) -> u128 {
        let sign = 1 << (self.exponent_bits + self.stored_bits());
        if bits.is_multiple_of(sign) { 0 } else { bits & (sign | (sign - 1)) }
    }

    /// The number, as nearly as an `f64` holds it.
    pub fn decode(self, bits: u128) -> f64 {
        let (head, leading) = (bits >> self.stored_bits(), 1 << (self.precision - 1));
        let (exponent, fraction) = ((head % (1 << self.exponent_bits)) as i32, bits % leading);
        let magnitude = match exponent {
            _ if exponent > 2 * self.max_power() && fraction != 0 => f64::NAN,
            _ if exponent > 2 * self.max_power() => f64::INFINITY,
            0 => fraction as f64 * f64::from(self.min_power()).exp2(),
            _ => (leading + fraction) as f64 * f64::from(exponent - 1 + self.min_power()).exp2(),
        };
        if head >> self.exponent_bits & 1 == 1 { -magnitude } else { magnitude }
    }
}
