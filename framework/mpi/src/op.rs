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

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::copy_nonoverlapping;
use std::rc::Rc;

use mortise_op::Builtin;
use mortise_runtime::{self as rt, Type, exit_with};

use crate::{Datatype, Error, Located};

mod sealed {
    pub trait Op<T> {
        /// Call it, and drop the result, inside the lane.
        fn resolve(self) -> mortise_runtime::Op;
    }

    pub trait Predefined {
        const BUILTIN: mortise_op::Builtin;
    }
}

/// An operation that reduces items of `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not reduce items of `{T}`",
    note = "`op::commutative` and `op::ordered` make an operation of a function"
)]
pub trait Op<T>: sealed::Op<T> {}

/// An operation that a [`Window`](crate::Window) applies atomically to items of `T`.
pub trait Atomic<T>: sealed::Predefined {}

/// Integers and floats, and arrays of them, which are reduced element by element.
pub trait Number: Datatype {}

/// Integers, and arrays of them.
pub trait Integer: Number {}

macro_rules! mark {
    ($marker:ident: $($ty:ty),*) => {
        $(impl $marker for $ty {})*
        impl<T: $marker, const N: usize> $marker for [T; N] {}
    };
}

mark!(Number: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, i128, f32, f64);
mark!(Integer: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, i128);

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident = $builtin:ident for $item:ty where $bound:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl sealed::Predefined for $name {
            const BUILTIN: Builtin = Builtin::$builtin;
        }

        impl<T> sealed::Op<$item> for $name {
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

impl sealed::Predefined for Replace {
    const BUILTIN: Builtin = Builtin::Replace;
}

impl<T: Number> Atomic<T> for Replace {}

pub(crate) fn atomic<T, O: Atomic<T>>(_: O) -> rt::Op {
    rt::Op::Builtin(O::BUILTIN)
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
        let Self { function, commutative } = self;
        let function = Rc::new(move |left: *mut u8, right: *mut u8, count, ty: &Type| {
            // SAFETY: the runtime gives `count` items of the type that the call named, which is `T`.
            let work = || unsafe { apply(&function, left, right, count, ty) };
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                exit_with(&Error::other("the function of a reduction panicked"));
            }
        });
        rt::Op::User { function, commutative }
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
