//! Kernel speed in place (`out == right`): `cargo bench -p mortise-op`.

use std::hint::black_box;
use std::time::Instant;

use mortise_datatype::Predefined::*;
use mortise_op::Builtin::*;
use mortise_op::{Kernel, baseline_kernel, kernel};

const BYTES: usize = 8 << 10;

/// The best of several rounds, since the others were interrupted.
fn nanoseconds(mut call: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..200).for_each(|_| call());
        start.elapsed().as_nanos() as f64 / 200.0
    };
    (0..15).map(round).fold(f64::INFINITY, f64::min)
}

fn main() {
    let (left, mut right) = (vec![0_u8; BYTES], vec![0_u8; BYTES]);
    let (left, right) = (left.as_ptr(), right.as_mut_ptr());
    let run = |kernel: Option<Kernel>, count| {
        // SAFETY: `count` elements never exceed `BYTES`.
        unsafe { black_box(kernel).expect("the pair is defined")(left, right, right, count) }
    };
    println!("{:36}{:>14}{:>14}{:>18}", "", "best GB/s", "baseline GB/s", "find + 1 item, ns");
    let numbers = [Uint8, Short, Int, Long, Real2, Float, Double, LongDouble];
    let arithmetic =
        numbers.into_iter().flat_map(|element| [Sum, Prod, Max].map(|op| (op, element)));
    let others = [
        (Land, Int),
        (Lxor, CBool),
        (Bxor, Byte),
        (Sum, CDoubleComplex),
        (Prod, CFloatComplex),
        (Prod, CDoubleComplex),
        (MaxLoc, TwoInt),
        (MaxLoc, DoubleInt),
    ];
    for (op, element) in arithmetic.chain(others) {
        let [best, baseline] = [kernel, baseline_kernel].map(|find| {
            BYTES as f64 / nanoseconds(|| run(find(op, element), BYTES / element.size()))
        });
        let single = nanoseconds(|| run(kernel(black_box(op), black_box(element)), 1));
        println!("{op:12}{element:24}{best:14.1}{baseline:14.1}{single:18.1}");
    }
}
