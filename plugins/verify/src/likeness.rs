//! When two results count as the same. Algorithms may apply an operation in different orders.

use mortise_sdk::coll::Coll;
use mortise_sdk::{Host, Number};

use crate::VerifyParams;

#[derive(Clone, Copy)]
pub enum Likeness {
    Bits,
    /// Within the rounding errors that the operands' magnitudes allow.
    Sum(Float),
    /// Within a few rounding errors for each operand.
    Product(Float),
    /// A maximum or minimum, whose result is arbitrary among zeros, and with a NaN.
    Extreme(Float),
}

#[derive(Clone, Copy)]
pub enum Float {
    Single,
    Double,
}

impl Likeness {
    pub fn of(host: &Host, cx: Coll<'_>, params: &VerifyParams) -> Option<Self> {
        let Some(arithmetic) = host.arithmetic(&cx.call().reduction) else {
            return (params.user_operations || !cx.call().operation.reduces())
                .then_some(Self::Bits);
        };
        let float = match arithmetic.number {
            Number::Float(4) => Float::Single,
            Number::Float(8) => Float::Double,
            // The padding of a `long double` is arbitrary.
            Number::Other if &*arithmetic.datatype != "MPI_LONG_DOUBLE_INT" => {
                return Some(Self::Bits);
            }
            _ => return None,
        };
        Some(match &*arithmetic.operation {
            "MPI_SUM" => Self::Sum(float),
            "MPI_PROD" => Self::Product(float),
            _ => Self::Extreme(float),
        })
    }

    /// The first place where the two differ by more than they may, in words. `scales` are the
    /// sums of a sum's magnitudes.
    pub fn difference(
        self,
        ranks: usize,
        item: usize,
        [real, second]: [&[u8]; 2],
        scales: &[u8],
    ) -> Option<String> {
        let (Self::Sum(float) | Self::Product(float) | Self::Extreme(float)) = self else {
            let at = real.iter().zip(second).position(|(real, second)| real != second)?;
            return Some(format!(
                "byte {at} is {:#04x}, where it has {:#04x}",
                real[at], second[at]
            ));
        };
        let roundings = 4.0 * ranks as f64 * float.epsilon();
        let per_item = item / float.bytes();
        (0..real.len() / float.bytes()).find_map(|index| {
            let (a, b) = (float.at(real, index), float.at(second, index));
            let scale = match self {
                Self::Sum(_) => float.at(scales, index),
                Self::Product(_) => {
                    let parts = (index - index % per_item..).take(per_item);
                    parts
                        .map(|part| float.at(real, part).abs() + float.at(second, part).abs())
                        .sum()
                }
                _ if a.is_nan() || b.is_nan() => f64::NAN,
                _ => 0.0,
            };
            let alike = a == b || !scale.is_finite() || (a - b).abs() <= roundings * scale;
            (!alike).then(|| format!("number {index} is {a:e}, where it has {b:e}"))
        })
    }
}

impl Float {
    pub fn bytes(self) -> usize {
        match self {
            Self::Single => size_of::<f32>(),
            Self::Double => size_of::<f64>(),
        }
    }

    fn epsilon(self) -> f64 {
        match self {
            Self::Single => f32::EPSILON.into(),
            Self::Double => f64::EPSILON,
        }
    }

    fn at(self, numbers: &[u8], index: usize) -> f64 {
        match self {
            Self::Single => f32::from_le_bytes(numbers.as_chunks().0[index]).into(),
            Self::Double => f64::from_le_bytes(numbers.as_chunks().0[index]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike(likeness: fn(Float) -> Likeness, real: f64, second: f64, scale: f64) -> bool {
        let [real, second, scale] = [real, second, scale].map(f64::to_le_bytes);
        likeness(Float::Double).difference(4, 8, [&real, &second], &scale).is_none()
    }

    #[test]
    fn only_rounding_is_forgiven() {
        assert!(are_alike(Likeness::Sum, 0.0, 1.0, 2e16), "large operands have cancelled");
        assert!(!are_alike(Likeness::Sum, 1.0, 1.0 + 1e-12, 4.0));
        assert!(!are_alike(Likeness::Sum, f64::NAN, 1.0, 4.0));
        assert!(are_alike(Likeness::Product, 3.0, 3.0f64.next_up(), 0.0));
        assert!(!are_alike(Likeness::Product, 3.0, 3.0 + 1e-12, 0.0));
        assert!(are_alike(Likeness::Extreme, 0.0, -0.0, 0.0));
        assert!(!are_alike(Likeness::Extreme, 3.0, 3.0f64.next_up(), 0.0));
    }
}
