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

mod user;

use mortise_op::Builtin;
use mortise_runtime as rt;

use crate::{Datatype, Located};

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
        user::operation(self.function, self.commutative)
    }
}
