//! Constants such as `MPI_IN_PLACE`, which Fortran passes as the address of a variable.
//!
//! Invariant: a [`Common`] is only an address to compare with. Rust never reads or writes its bytes, so threads
//! may share it. The one address that is followed is the output that [`Abi::detached`] is promised.

use std::cell::UnsafeCell;

#[derive(Clone, Copy)]
pub enum Sentinel {
    Bottom,
    InPlace,
    BufferAutomatic,
    StatusIgnore,
    StatusesIgnore,
    ErrcodesIgnore,
    Unweighted,
    WeightsEmpty,
    ArgvNull,
    ArgvsNull,
    ConversionNull,
    LargeConversionNull,
}

pub const BUFFERS: &[Sentinel] = &[Sentinel::Bottom, Sentinel::InPlace, Sentinel::BufferAutomatic];
pub const STATUSES: &[Sentinel] = &[Sentinel::StatusIgnore, Sentinel::StatusesIgnore];
pub const WEIGHTS: &[Sentinel] = &[Sentinel::Unweighted, Sentinel::WeightsEmpty];

/// The facts of one ABI.
pub trait Abi {
    /// How many `INTEGER`s a status has.
    const STATUS_SIZE: usize;

    /// The sentinel's addresses, in `mpif.h` or `mpi` and in `mpi_f08`, and then its value in C.
    fn sentinel(sentinel: Sentinel) -> ([*mut u8; 2], isize);

    /// C's number for an attribute's key.
    fn keyval(in_fortran: i32) -> i32 {
        in_fortran
    }

    #[inline(always)]
    fn is(address: *mut u8, sentinel: Sentinel) -> bool {
        let ([plain, f08], _) = Self::sentinel(sentinel);
        address == plain || address == f08
    }

    /// What C is given for an argument that may be one of `sentinels`.
    #[inline(always)]
    fn translate(address: *mut u8, sentinels: &[Sentinel]) -> *mut u8 {
        let found = sentinels.iter().find(|sentinel| Self::is(address, **sentinel));
        found.map_or(address, |sentinel| Self::sentinel(*sentinel).1 as *mut u8)
    }

    /// What C is given for a data representation's conversion function.
    fn conversion(function: *mut u8) -> *mut u8 {
        Self::translate(function, &[Sentinel::ConversionNull, Sentinel::LargeConversionNull])
    }

    /// Gives the address of a detached buffer as `mpi_f08` knows it.
    ///
    /// # Safety
    /// `address` is writable.
    unsafe fn detached(address: *mut isize) {
        // SAFETY: the caller's promise.
        let address = unsafe { &mut *address };
        let ([_, f08], in_c) = Self::sentinel(Sentinel::BufferAutomatic);
        if *address == in_c {
            *address = f08 as isize;
        }
    }
}

/// Defines and exports each of these symbols as a [`Common`].
#[macro_export]
macro_rules! common_blocks {
    ($($symbol:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub(crate) static $symbol: $crate::Common = $crate::Common::new();
    )*};
}

/// A common block. If the program defines it too, the dynamic linker gives everyone the program's.
/// It is aligned as strictly as any compiler aligns one.
#[repr(C, align(64))]
pub struct Common(UnsafeCell<[u8; 64]>);

// SAFETY: only its address is used.
unsafe impl Sync for Common {}

impl Common {
    #[expect(clippy::new_without_default, reason = "only statics are made")]
    pub const fn new() -> Self {
        Self(UnsafeCell::new([0; 64]))
    }

    /// The address of the variable that starts `offset` bytes into the block.
    #[inline(always)]
    pub const fn at(&self, offset: usize) -> *mut u8 {
        self.0.get().cast::<u8>().wrapping_add(offset)
    }
}
