use mortise_sdk::op::{Element, Op, Operator, Reducer, Scalar};
use mortise_sdk::{Host, component};

component! {
    /// Kernels with a fault.
    op, "faulty", priority = -1, open = |_: &Host, params: Faulty| Ok(params)
}

crate::faults!(Faulty, Fault: UnsignedAsSigned DoublesThroughFloats FlushesSubnormals Saturates
    LogicalAsBitwise TieToHigherIndex TailOfThirteen CountOf16Bits NeedsAlignment OutIsRight ReadsPastTheEnd);

impl Op for Faulty {
    fn kernel(&self, operator: Operator, element: Element) -> Option<Reducer> {
        use Element::{Pair, Single};
        // SAFETY: the kernel is for `i32`s, and keeps to them but for its fault.
        let of_ints = |kernel: mortise_sdk::Kernel| unsafe { Reducer::new(kernel, 4) };
        Some(match (self.fault, operator, element) {
            (Fault::UnsignedAsSigned, Operator::MAX, Single(Scalar::U16)) => {
                Reducer::each(i16::max)
            }
            (Fault::DoublesThroughFloats, Operator::SUM, Single(Scalar::F64)) => {
                Reducer::each(|a: f64, b| f64::from(a as f32 + b as f32))
            }
            (Fault::FlushesSubnormals, Operator::SUM, Single(Scalar::F32)) => {
                Reducer::each(|a: f32, b| if (a + b).is_subnormal() { 0.0 } else { a + b })
            }
            (Fault::Saturates, Operator::SUM, Single(Scalar::I64)) => {
                Reducer::each(i64::saturating_add)
            }
            (Fault::LogicalAsBitwise, Operator::LAND, Single(Scalar::I32)) => {
                Reducer::each(|a: i32, b| i32::from(a & b != 0))
            }
            (Fault::TieToHigherIndex, Operator::MAXLOC, Pair(Scalar::I32, Scalar::I32)) => {
                Reducer::each(<[i32; 2]>::max)
            }
            (fault, Operator::SUM, Single(Scalar::I32)) => of_ints(match fault {
                Fault::TailOfThirteen => sum::<1>,
                Fault::CountOf16Bits => sum::<2>,
                Fault::NeedsAlignment => sum::<3>,
                Fault::OutIsRight => sum::<4>,
                Fault::ReadsPastTheEnd => sum::<5>,
                _ => sum::<0>,
            }),
            _ => return None,
        })
    }
}

unsafe extern "C" fn sum<const FAULT: u8>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let (left, right, out) = (left.cast::<i32>(), right.cast::<i32>(), out.cast::<i32>());
    let count = match FAULT {
        1 if count > 32 && count % 16 == 13 => count - 1,
        2 => count % (1 << 16),
        3 if !left.is_aligned() => 0,
        _ => count,
    };
    // SAFETY: each has `count` items.
    unsafe {
        if FAULT == 5 && count > 0 {
            left.add(count).cast::<u8>().read_volatile();
        }
        for at in 0..count {
            if FAULT == 4 {
                out.add(at).write_unaligned(left.add(at).read_unaligned());
            }
            let sum = left.add(at).read_unaligned().wrapping_add(right.add(at).read_unaligned());
            out.add(at).write_unaligned(sum);
        }
    }
}
