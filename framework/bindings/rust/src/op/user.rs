//! Running the program's own reduction function on the runtime's memory.
//!
//! Invariant: an operation that is made for `T` is used only on items of `T`. `Op<T>` is sealed,
//! and every collective that takes one takes slices of that same `T`.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::copy_nonoverlapping;
use std::rc::Rc;

use mortise_runtime::{self as rt, Type, exit_with};

use crate::{Datatype, Error};

/// `function` as the runtime takes it.
pub(super) fn operation<T: Datatype>(
    function: impl Fn(T, T) -> T + Send + Sync + 'static,
    commutative: bool,
) -> rt::Op {
    let function = Contained(ManuallyDrop::new(function));
    let function = Rc::new(move |left: *mut u8, right: *mut u8, count, ty: &Type| {
        // SAFETY: the runtime gives `count` items of the type that the call named, which is `T`.
        contain(|| unsafe { apply(function.get(), left, right, count, ty) });
    });
    rt::Op::User { function, commutative }
}

/// Runs the program's code from within progress. A panic must not unwind from there: the call that
/// is waiting would return while MPI still uses its buffers.
fn contain(work: impl FnOnce()) {
    if let Err(_never_dropped) = catch_unwind(AssertUnwindSafe(work)) {
        exit_with(&Error::other("the function of a reduction panicked"));
    }
}

/// The program's function, whose captures are also dropped from within progress.
struct Contained<F>(ManuallyDrop<F>);

impl<F> Contained<F> {
    fn get(&self) -> &F {
        &self.0
    }
}

impl<F> Drop for Contained<F> {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        contain(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

/// The items may lie in an algorithm's scratch memory, where they need not be aligned, and where
/// the padding before the first field or after the last may be missing.
///
/// # Safety
/// Both point to `count` items of `ty`, which is the type of `T`, and `right` is writable.
unsafe fn apply<T: Datatype>(
    function: &impl Fn(T, T) -> T,
    left: *const u8,
    right: *mut u8,
    count: usize,
    ty: &Type,
) {
    let (start, len) = (ty.true_lb() as usize, ty.true_extent() as usize);
    let each = |start: usize, len: usize| {
        for offset in (0..count).map(|index| index * size_of::<T>() + start) {
            // SAFETY: `start` and `len` span all the fields of an item, here and in a `T`.
            unsafe {
                let load = |base: *const u8| {
                    let mut item = MaybeUninit::<T>::uninit();
                    let fields = item.as_mut_ptr().cast::<u8>().add(start);
                    copy_nonoverlapping(base.wrapping_add(offset), fields, len);
                    item.assume_init()
                };
                let result = function(load(left), load(right));
                let fields = (&raw const result).cast::<u8>().add(start);
                copy_nonoverlapping(fields, right.wrapping_add(offset), len);
            }
        }
    };
    // With a constant length the copies are plain loads and stores.
    if len == size_of::<T>() { each(0, size_of::<T>()) } else { each(start, len) }
}
