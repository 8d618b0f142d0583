//! Conversion between C's `long double` and IEEE binary128, both as 128 bits.

/// Whether `long double` is the 80-bit format; on the other supported processors it is binary128.
pub(crate) const IS_X87: bool = cfg!(target_arch = "x86_64");

/// Both formats have a sign and 15 bits of exponent with one bias; binary128 has this many more
/// bits of fraction.
const EXTRA_BITS: u32 = 49;
/// The leading bit of the significand, which only the 80-bit format stores.
const INTEGER_BIT: u128 = 1 << 63;
const EXPONENT: u128 = 0x7fff;

pub(crate) fn to_binary128(native: u128) -> u128 {
    if !IS_X87 {
        return native;
    }
    let sign_and_exponent = (native >> 64) & 0xffff;
    sign_and_exponent << 112 | (native & (INTEGER_BIT - 1)) << EXTRA_BITS
}

/// Rounds to nearest, ties to even.
pub(crate) fn from_binary128(bits: u128) -> u128 {
    if !IS_X87 {
        return bits;
    }
    let (sign, magnitude) = (bits >> 127, bits & (u128::MAX >> 1));
    let kept = magnitude >> EXTRA_BITS;
    let rounded = if magnitude > EXPONENT << 112 {
        // A NaN stays one, even if its payload was all in the lost bits.
        kept | INTEGER_BIT >> 1
    } else {
        // A carry out of the fraction rightly raises the exponent.
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (kept & 1)) >> EXTRA_BITS
    };
    let exponent = rounded >> 63;
    let leading = if exponent == 0 { 0 } else { INTEGER_BIT };
    sign << 79 | exponent << 64 | leading | rounded & (INTEGER_BIT - 1)
}
