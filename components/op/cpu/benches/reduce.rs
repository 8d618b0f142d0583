//! Kernel speed in place (`out == right`): `cargo bench -p mortise-op-cpu`.

use std::hint::black_box;
use std::time::Instant;

use mortise_datatype::Predefined::*;
use mortise_op::Builtin::*;
use mortise_op_cpu::Cpu;
use mortise_sdk::Kernel;
use mortise_sdk::op::Op;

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
    let run = |kernel: Kernel, count| {
        // SAFETY: `count` elements never exceed `BYTES`.
        unsafe { black_box(kernel)(left, right, right, count) }
    };
    println!("{:36}{:>14}{:>14}{:>18}", "", "best GB/s", "baseline GB/s", "1 item, ns");
    let numbers = [Uint8, Short, Int, Long, Real2, Bfloat16, Float, Double, LongDouble];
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
        let kernels = [true, false].map(|avx2| {
            let found = Cpu { avx2 }.kernel(op.operator(), mortise_op::element(element));
            found.expect("the pair is defined").kernel()
        });
        let [best, baseline] = kernels
            .map(|kernel| BYTES as f64 / nanoseconds(|| run(kernel, BYTES / element.size())));
        let single = nanoseconds(|| run(kernels[0], 1));
        println!("{op:12}{element:24}{best:14.1}{baseline:14.1}{single:18.1}");
    }
}
