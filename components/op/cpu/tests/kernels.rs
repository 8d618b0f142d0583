//! What the conformance kit's small whole numbers do not show.

use mortise_datatype::Predefined::{self, *};
use mortise_op::Builtin::{self, *};
use mortise_op_cpu::Cpu;
use mortise_sdk::op::{Op, Reducer};

fn reducer(op: Builtin, element: Predefined) -> Option<Reducer> {
    Cpu { avx2: true }.kernel(op.operator(), mortise_op::element(element))
}

fn reduce(op: Builtin, element: Predefined, left: &[u8], right: &[u8]) -> Vec<u8> {
    let (kernel, mut out) = (reducer(op, element).unwrap().kernel(), vec![0; left.len()]);
    // SAFETY: all three have that many elements.
    unsafe { kernel(left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), left.len() / element.size()) };
    out
}

#[test]
fn every_defined_pair_has_a_kernel_of_its_size() {
    for element in Predefined::ALL {
        for op in Builtin::ALL.into_iter().filter(|op| op.applies_to(element)) {
            assert_eq!(
                reducer(op, element).map(Reducer::item),
                Some(element.size()),
                "{op} {element}"
            );
        }
    }
}

#[test]
fn wide_reals_keep_their_last_digit() {
    let quad =
        |exponent: u128, fraction: u128| ((16383 + exponent) << 112 | fraction).to_le_bytes();
    assert_eq!(reduce(Sum, Real16, &quad(112, 0), &quad(0, 0)), quad(112, 1));
    if cfg!(target_arch = "x86_64") {
        let x87 =
            |exponent: u128, low: u128| ((16383 + exponent) << 64 | 1 << 63 | low).to_le_bytes();
        assert_eq!(reduce(Sum, LongDouble, &x87(63, 0), &x87(0, 0)), x87(63, 1));
    }
}

#[test]
fn bfloats_round_to_nearest_even() {
    let sum = |a: u16, b: u16| {
        u16::from_ne_bytes(
            reduce(Sum, Bfloat16, &a.to_ne_bytes(), &b.to_ne_bytes()).try_into().unwrap(),
        )
    };
    // 256 + 1 and 258 + 1 are ties; 256 + 1.5 is not.
    assert_eq!(
        [sum(0x4380, 0x3f80), sum(0x4381, 0x3f80), sum(0x4380, 0x3fc0)],
        [0x4380, 0x4382, 0x4381]
    );
    assert_eq!(sum(0x7f7f, 0x7f7f), 0x7f80);
    assert!(sum(0x7f80, 0xff80) & 0x7fff > 0x7f80 && sum(0xffff, 0x3f80) & 0x7fff > 0x7f80);
}

#[test]
fn halves_round_to_nearest_even() {
    const INFINITY: u16 = 0x7c00;
    // Every magnitude, with infinity at the place where the next one would be.
    let magnitudes: Vec<f64> = (0..=i32::from(INFINITY))
        .map(|bits| match (bits >> 10, f64::from(bits & 0x3ff)) {
            (0, fraction) => fraction / f64::from(1 << 24),
            (exponent, fraction) => {
                (1024.0 + fraction) * f64::from(1_u32 << exponent) / f64::from(1 << 25)
            }
        })
        .collect();
    let nearest = |exact: f64| {
        let above = magnitudes.partition_point(|&m| m < exact).clamp(1, INFINITY.into());
        let middle = (magnitudes[above - 1] + magnitudes[above]) / 2.0;
        (above - usize::from(exact < middle || (exact == middle && above % 2 == 1))) as u16
    };
    let bytes =
        |halves: &[u16]| -> Vec<u8> { halves.iter().flat_map(|h| h.to_ne_bytes()).collect() };
    let all: Vec<u16> = (0..INFINITY).collect();
    for other in [0x0001, 0x03ff, 0x3800, 0x3c01, 0x7bff] {
        let b = magnitudes[usize::from(other)];
        for op in [Sum, Prod] {
            let exact =
                all.iter().zip(&magnitudes).map(|(_, a)| if op == Sum { a + b } else { a * b });
            let expected = bytes(&exact.map(nearest).collect::<Vec<_>>());
            let result = reduce(op, Real2, &bytes(&all), &bytes(&vec![other; all.len()]));
            assert!(result == expected, "{op} with {other:#06x}");
        }
    }
    let special = reduce(Sum, Real2, &bytes(&[INFINITY, 0x7e01]), &bytes(&[0xbc00, 0x3c00]));
    assert_eq!(special, bytes(&[INFINITY, 0x7e00]));
}
