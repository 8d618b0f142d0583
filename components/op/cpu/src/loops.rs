//! The loops around an operator, compiled once for each instruction set.
//!
//! Invariant: a loop touches only the `count` elements of a kernel's contract, at any
//! alignment, and reads each before it writes its result. `select` names only types that take any
//! bits, and only `Variants::best` hands out an AVX2 loop, after asking the processor.

use std::mem::MaybeUninit;
use std::ptr;

use mortise_sdk::op::Reducer;

use crate::operators::Operator;

/// Bytes of results that are computed before any is stored.
const BATCH: usize = 128;

/// # Safety
/// That of a kernel on elements of type `T`.
#[inline(always)]
unsafe fn combine<O: Operator<T>, T>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    // SAFETY: it is called only with `index < count`, and any bits are a valid `T`.
    let result = |index| unsafe {
        O::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned())
    };
    if count == 1 {
        // SAFETY: there is one element. Counters and norms are so common that they skip the loops.
        return unsafe { out.write_unaligned(result(0)) };
    }
    let lanes = BATCH / size_of::<T>();
    let mut done = 0;
    // A plain loop would be vectorised behind a test for overlap, which `out == left` fails. A
    // batch reads before it writes, so it needs no test, and it ends up in registers.
    while count - done >= lanes {
        let mut batch = MaybeUninit::<[u8; BATCH]>::uninit();
        let batch = batch.as_mut_ptr().cast::<T>();
        // SAFETY: `batch` has room for `lanes` elements, and `done + lanes <= count`.
        unsafe {
            for lane in 0..lanes {
                batch.add(lane).write_unaligned(result(done + lane));
            }
            ptr::copy_nonoverlapping(
                batch.cast::<u8>(),
                out.add(done).cast(),
                lanes * size_of::<T>(),
            );
        }
        done += lanes;
    }
    for index in done..count {
        // SAFETY: `index < count`.
        unsafe { out.add(index).write_unaligned(result(index)) };
    }
}

unsafe extern "C" fn baseline<O: Operator<T>, T>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    // SAFETY: the caller keeps a kernel's contract.
    unsafe { combine::<O, T>(left, right, out, count) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe extern "C" fn avx2<O: Operator<T>, T>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    // SAFETY: the caller keeps a kernel's contract.
    unsafe { combine::<O, T>(left, right, out, count) }
}

/// Copies the left operand if `LEFT`, else the right one, for elements of `SIZE` bytes.
unsafe extern "C" fn keep<const LEFT: bool, const SIZE: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let from = if LEFT { left } else { right };
    // SAFETY: by a kernel's contract both have `count` elements, and are the same or apart.
    unsafe {
        match count {
            _ if ptr::eq(from, out) => {}
            1 => ptr::copy_nonoverlapping(from, out, SIZE),
            _ => ptr::copy_nonoverlapping(from, out, count * SIZE),
        }
    }
}

/// One kernel, for each instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Variants {
    baseline: Reducer,
    #[cfg(target_arch = "x86_64")]
    avx2: Reducer,
}

impl Variants {
    pub fn vectorised<O: Operator<T>, T>() -> Self {
        Self {
            // SAFETY: the module's invariant.
            #[cfg(target_arch = "x86_64")]
            avx2: unsafe { Reducer::new(avx2::<O, T>, size_of::<T>()) },
            ..Self::scalar::<O, T>()
        }
    }

    /// For elements on which wider registers gain nothing.
    pub fn scalar<O: Operator<T>, T>() -> Self {
        // SAFETY: the module's invariant.
        Self::only(unsafe { Reducer::new(baseline::<O, T>, size_of::<T>()) })
    }

    pub fn keeping<const LEFT: bool, const SIZE: usize>() -> Self {
        // SAFETY: the module's invariant.
        Self::only(unsafe { Reducer::new(keep::<LEFT, SIZE>, SIZE) })
    }

    pub fn only(reducer: Reducer) -> Self {
        Self {
            baseline: reducer,
            #[cfg(target_arch = "x86_64")]
            avx2: reducer,
        }
    }

    /// The fastest that this processor runs, and that is allowed.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn best(self, may_use_avx2: bool) -> Reducer {
        #[cfg(target_arch = "x86_64")]
        if may_use_avx2 && is_x86_feature_detected!("avx2") {
            return self.avx2;
        }
        self.baseline
    }
}
