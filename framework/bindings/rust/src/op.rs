//! Operations for reductions. One that does not apply to a type does not compile.
//!
//! ```
//! # use mortise_mpi::prelude::*;
//! # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
//! let largest = world.allreduce_one([1.5, 2.5], op::Max)?;
//! let hull = op::commutative(|a: (f64, f64), b| (a.0.min(b.0), a.1.max(b.1)));
//! assert_eq!(world.allreduce_one((largest[0], largest[1]), hull)?, (1.5, 2.5));
//! # Ok(()) }).unwrap();
//! ```

use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::copy_nonoverlapping;
use std::rc::Rc;

use mortise_op::Builtin;
use mortise_runtime::{self as rt, Type, exit_with};

use crate::{Datatype, Error, Located};

/// Each has the bounds of its public twin. With fewer, a program could implement that twin for an
/// operation of ours and a type of its own.
mod sealed {
    pub trait Op<T> {
        /// Call it, and drop the result, under the lock.
        #[doc(hidden)]
        fn resolve(self) -> mortise_runtime::Op;
    }

    pub trait Atomic<T> {
        #[doc(hidden)]
        const BUILTIN: mortise_op::Builtin;
    }

    pub trait Number {}
}

/// An operation that reduces items of `T`. Like all the traits here, it is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not reduce items of `{T}`",
    note = "`op::commutative` and `op::ordered` make an operation of a function"
)]
pub trait Op<T>: sealed::Op<T> {}

/// An operation that a [`Window`](crate::Window) applies atomically to items of `T`.
pub trait Atomic<T>: sealed::Atomic<T> {}

/// Integers and floats, and arrays of them, which are reduced element by element.
pub trait Number: Datatype + sealed::Number {}

/// Integers, and arrays of them.
pub trait Integer: Number {}

macro_rules! mark {
    (integers: $($integer:ty),*; floats: $($float:ty),*) => {
        $(impl Integer for $integer {})*
        mark!($($integer,)* $($float),*);
    };
    ($($number:ty),*) => {$(
        impl sealed::Number for $number {}
        impl Number for $number {}
    )*};
}

mark!(integers: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, i128; floats: f32, f64);

impl<T: Number, const N: usize> sealed::Number for [T; N] {}
impl<T: Number, const N: usize> Number for [T; N] {}
impl<T: Integer, const N: usize> Integer for [T; N] {}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident = $builtin:ident for $item:ty where $bound:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: $bound> sealed::Atomic<$item> for $name {
            const BUILTIN: Builtin = Builtin::$builtin;
        }

        impl<T: $bound> sealed::Op<$item> for $name {
            #[inline(always)]
            fn resolve(self) -> rt::Op {
                rt::Op::Builtin(Builtin::$builtin)
            }
        }

        impl<T: $bound> Op<$item> for $name {}
        impl<T: $bound> Atomic<$item> for $name {}
    )*};
}

predefined! {
    /// The sum. Integers wrap.
    Sum = Sum for T where Number;
    /// The product. Integers wrap.
    Product = Prod for T where Number;
    /// The least.
    Min = Min for T where Number;
    /// The greatest.
    Max = Max for T where Number;
    /// `&`.
    BitAnd = Band for T where Integer;
    /// `|`.
    BitOr = Bor for T where Integer;
    /// `^`.
    BitXor = Bxor for T where Integer;
    /// The least value, with its index.
    MinLoc = MinLoc for Located<T> where Number;
    /// The greatest value, with its index.
    MaxLoc = MaxLoc for Located<T> where Number;
}

/// In a window, stores the new value.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

impl<T: Number> sealed::Atomic<T> for Replace {
    const BUILTIN: Builtin = Builtin::Replace;
}

impl<T: Number> Atomic<T> for Replace {}

pub(crate) fn atomic<T, O: Atomic<T>>(_: O) -> rt::Op {
    rt::Op::Builtin(<O as sealed::Atomic<T>>::BUILTIN)
}

/// An operation of the program's own. It may run on any thread that is in MPI, and a panic in it
/// ends the job.
#[derive(Clone, Copy, Debug)]
pub struct Function<F> {
    function: F,
    commutative: bool,
}

/// An associative function whose operands may change places.
pub fn commutative<T, F: Fn(T, T) -> T + Send + Sync + 'static>(function: F) -> Function<F> {
    Function { function, commutative: true }
}

/// An associative function whose left operand always comes from lower ranks than its right.
pub fn ordered<T, F: Fn(T, T) -> T + Send + Sync + 'static>(function: F) -> Function<F> {
    Function { function, commutative: false }
}

impl<T: Datatype, F: Fn(T, T) -> T + Send + Sync + 'static> Op<T> for Function<F> {}

impl<T: Datatype, F: Fn(T, T) -> T + Send + Sync + 'static> sealed::Op<T> for Function<F> {
    fn resolve(self) -> rt::Op {
        operation(self.function, self.commutative)
    }
}

/// `function` as the runtime takes it. It is used only on items of `T`: `Op<T>` is sealed, and every
/// collective that takes one takes slices of that same `T`.
fn operation<T: Datatype>(
    function: impl Fn(T, T) -> T + Send + Sync + 'static,
    commutative: bool,
) -> rt::Op {
    let function = AbortOnPanic(ManuallyDrop::new(function));
    let function = Rc::new(move |left: *mut u8, right: *mut u8, count, ty: &Type| {
        // SAFETY: the runtime gives `count` items of the type that the call named, which is `T`.
        abort_on_panic(|| unsafe { apply(function.get(), left, right, count, ty) });
    });
    rt::Op::User { function, commutative }
}

/// Runs the program's code from within progress. A panic must not unwind from there: the call that
/// is waiting would return while MPI still uses its buffers.
fn abort_on_panic(work: impl FnOnce()) {
    if let Err(_never_dropped) = catch_unwind(AssertUnwindSafe(work)) {
        exit_with(&Error::other("the function of a reduction panicked"));
    }
}

/// The program's function, whose captures are also dropped from within progress.
struct AbortOnPanic<F>(ManuallyDrop<F>);

impl<F> AbortOnPanic<F> {
    fn get(&self) -> &F {
        &self.0
    }
}

impl<F> Drop for AbortOnPanic<F> {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        abort_on_panic(|| unsafe { ManuallyDrop::drop(&mut self.0) });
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
