//! The types whose values can travel.
//!
//! Invariant: any bits are a value of a `Datatype`, and its layout covers exactly its fields. That
//! holds for the numbers listed here, and arrays and tuples inherit it from their parts.

use std::mem::offset_of;

use mortise_datatype::{self as engine, Constructor, Predefined};

/// A type that MPI can send and receive: numbers, and arrays, tuples and structs of them.
///
/// Only fields travel, in the order of their declaration, so padding never leaves the process and
/// a struct needs no `repr`. `bool`, `char`, enums and references have no datatype, because a
/// message may hold any bits.
///
/// ```
/// use mortise_mpi::prelude::*;
///
/// #[derive(Clone, Copy, Debug, PartialEq, Datatype)]
/// struct Particle {
///     kind: u8,
///     position: [f64; 3],
/// }
///
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let particle = Particle { kind: 1, position: [0.5; 3] };
/// assert_eq!(world.allgather_one(particle)?[world.rank()], particle);
/// # Ok(()) }).unwrap();
/// ```
///
/// # Safety
/// Any bits are a valid value. The layout covers exactly the bytes that are not padding, and its
/// extent is the type's size.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel in MPI",
    note = "a message may hold any bits, so only numbers, and arrays, tuples and structs of them \
            with `#[derive(Datatype)]`, are allowed"
)]
pub unsafe trait Datatype: Copy + Send + Sync + 'static {
    /// Spares the most common types a look-up. It is not for programs to set or read.
    #[doc(hidden)]
    const PREDEFINED: Option<Predefined> = None;

    /// Where a value's data lie.
    fn layout() -> Layout;
}

/// Where the data of a [`Datatype`] lie.
#[derive(Clone, Debug)]
pub struct Layout(pub(crate) engine::Datatype);

impl Layout {
    /// The layout of the struct `T`, from the offset and the layout of each field.
    pub fn of_struct<T>(fields: &[(usize, Layout)]) -> Self {
        let fields = Self::new(Constructor::Struct {
            blocklengths: vec![1; fields.len()],
            displacements: fields.iter().map(|(offset, _)| *offset as i64).collect(),
            types: fields.iter().map(|(_, layout)| layout.0.clone()).collect(),
        });
        Self::new(Constructor::Resized { lb: 0, extent: size_of::<T>() as i64, old: fields.0 })
    }

    /// The bytes of one value that travel.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    fn new(constructor: Constructor) -> Self {
        Self(engine::Datatype::new(constructor).expect("a Rust type fits in memory"))
    }
}

/// An initial value for a receive buffer.
pub(crate) fn zeroed<T: Datatype>() -> T {
    // SAFETY: any bits are a valid value.
    unsafe { std::mem::zeroed() }
}

/// A value and where it was found, for [`MinLoc`](crate::op::MinLoc) and
/// [`MaxLoc`](crate::op::MaxLoc). `T` is `f32`, `f64`, `i16`, `i32` or `i64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Located<T> {
    /// What is compared.
    pub value: T,
    /// Of equal values, the one with the lowest index wins.
    pub index: i32,
}

macro_rules! predefined {
    ($($ty:ty = $element:ident),* $(,)?) => {$(
        // SAFETY: it is laid out as that C type, which takes any bits.
        unsafe impl Datatype for $ty {
            const PREDEFINED: Option<Predefined> = Some(Predefined::$element);

            fn layout() -> Layout {
                Layout(Predefined::$element.into())
            }
        }
    )*};
}

const _: () = assert!(usize::BITS == 64);

predefined! {
    u8 = Uint8, u16 = Uint16, u32 = Uint32, u64 = Uint64, usize = Uint64,
    i8 = Int8, i16 = Int16, i32 = Int32, i64 = Int64, isize = Int64, i128 = Integer16,
    f32 = Float, f64 = Double,
    Located<f32> = FloatInt, Located<f64> = DoubleInt,
    Located<i16> = ShortInt, Located<i32> = TwoInt, Located<i64> = LongInt,
}

// SAFETY: an array is its items, with nothing between them.
unsafe impl<T: Datatype, const N: usize> Datatype for [T; N] {
    fn layout() -> Layout {
        Layout::new(Constructor::Contiguous { count: N as i64, old: T::layout().0 })
    }
}

macro_rules! tuples {
    ($(($($field:tt $ty:ident),+))*) => {$(
        // SAFETY: every field takes any bits, and the layout covers exactly the fields.
        unsafe impl<$($ty: Datatype),+> Datatype for ($($ty,)+) {
            fn layout() -> Layout {
                Layout::of_struct::<Self>(&[$((offset_of!(Self, $field), $ty::layout())),+])
            }
        }
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));
