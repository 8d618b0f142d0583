mod reference;

use mortise_datatype::Predefined::{self, *};
use mortise_op::Builtin::{self, *};
use mortise_op::{Kernel, baseline_kernel, kernel};

/// Where the result goes.
#[derive(Clone, Copy, Debug)]
enum Out {
    Left,
    Right,
    Apart,
}

/// Runs `kernel` at odd addresses, and checks that it writes nothing but the result.
fn run(kernel: Kernel, count: usize, left: &[u8], right: &[u8], out: Out) -> Vec<u8> {
    let framed = |bytes: &[u8]| [&[0x5a], bytes, &[0x5a; 8]].concat();
    let mut buffers = [framed(left), framed(right), framed(&vec![0xee; left.len()])];
    let mut expected = buffers.clone();
    let starts = buffers.each_mut().map(|buffer| buffer[1..].as_mut_ptr());
    // SAFETY: each buffer holds `count` elements.
    unsafe { kernel(starts[0], starts[1], starts[out as usize], count) };
    let result = buffers[out as usize][1..=left.len()].to_vec();
    expected[out as usize] = framed(&result);
    assert_eq!(buffers, expected);
    result
}

fn reduce(op: Builtin, element: Predefined, left: &[u8], right: &[u8]) -> Vec<u8> {
    run(kernel(op, element).unwrap(), left.len() / element.size(), left, right, Out::Right)
}

#[test]
fn every_kernel_matches_its_reference() {
    let mut state = 1_u128;
    let mut random = || {
        state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
        state ^ state >> 64
    };
    for element in Predefined::ALL {
        for count in [0, 1, 3, 31, 300] {
            let [left, right]: [Vec<_>; 2] = [(); 2]
                .map(|()| (0..count).map(|_| reference::sample(element, random())).collect());
            let encode = |values: &[_]| -> Vec<u8> {
                values.iter().flat_map(|&value| reference::encode(element, value)).collect()
            };
            let operands = (encode(&left), encode(&right));
            for op in Builtin::ALL.into_iter().filter(|op| op.applies_to(element)) {
                let results = (0..count).map(|i| reference::apply(op, element, left[i], right[i]));
                let expected = encode(&results.collect::<Vec<_>>());
                for found in [kernel(op, element), baseline_kernel(op, element)] {
                    for out in [Out::Left, Out::Right, Out::Apart] {
                        let result = run(found.unwrap(), count, &operands.0, &operands.1, out);
                        assert_eq!(result, expected, "{op} on {count} of {element} into {out:?}");
                    }
                }
            }
        }
    }
}

#[test]
fn only_defined_pairs_have_kernels() {
    let cases: [(Predefined, &[Builtin]); 10] = [
        (Int, &[Sum, Prod, Min, Max, Land, Lor, Lxor, Band, Bor, Bxor]),
        (Char, &[Sum, Prod, Min, Max, Land, Lor, Lxor, Band, Bor, Bxor]),
        (Integer, &[Sum, Prod, Min, Max, Band, Bor, Bxor]),
        (Aint, &[Sum, Prod, Min, Max, Land, Lor, Lxor, Band, Bor, Bxor]),
        (Double, &[Sum, Prod, Min, Max]),
        (Complex, &[Sum, Prod]),
        (CBool, &[Land, Lor, Lxor]),
        (Byte, &[Band, Bor, Bxor]),
        (TwoInt, &[MinLoc, MaxLoc]),
        (Packed, &[]),
    ];
    for (element, expected) in cases {
        let found = Builtin::ALL.into_iter().filter(|&op| kernel(op, element).is_some());
        assert_eq!(found.collect::<Vec<_>>(), [expected, &[Replace, NoOp]].concat(), "{element}");
    }
}

#[test]
fn operations_are_found_by_index() {
    assert_eq!(Builtin::ALL.map(|op| Builtin::from_index(op.index())), Builtin::ALL.map(Some));
    assert_eq!(Builtin::from_index(14), None);
}

#[test]
fn wide_reals_keep_their_last_digit() {
    for element in [LongDouble, Real16] {
        let encode = |value| reference::encode(element, (value, 0));
        let large = if element == Real16 { 1 << 112 } else { 1 << 63 };
        assert_eq!(reduce(Sum, element, &encode(large), &encode(1)), encode(large + 1));
    }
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
