//! The reference's own arithmetic agrees with the processor's.

use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_simulator::numbers::{Numbers, Reals};

#[test]
fn sums_and_products_round_as_the_processor_does() {
    let (mut rounded, mut subnormal, mut infinite) = (0, 0, 0);
    for reals in [Reals::Exact, Reals::Rounding, Reals::Tiny, Reals::Huge] {
        for op in [Builtin::Sum, Builtin::Prod] {
            let numbers = Numbers { reals, ..Numbers::exact(Predefined::Float, op, 2) };
            let float = |value| f32::from_le_bytes(numbers.encode([value]).try_into().unwrap());
            for at in 0..2000 {
                let [left, right] = [0, 1].map(|term| numbers.operand(77 * term as u64, term, at));
                let (a, b) = (f64::from(float(left)), f64::from(float(right)));
                let exact = if op == Builtin::Sum { a + b } else { a * b };
                let result = float(numbers.apply(left, right));
                assert_eq!(result, exact as f32, "{op} of {a} and {b}");
                assert!(reals != Reals::Exact || f64::from(result) == exact);
                rounded += usize::from(f64::from(result) != exact);
                subnormal += usize::from(result.is_subnormal());
                infinite += usize::from(result.is_infinite());
            }
        }
    }
    assert!(rounded > 100 && subnormal > 100 && infinite > 100);
}
