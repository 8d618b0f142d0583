//! The functions of the program's data representations, as closures.
//!
//! Invariant: each has the type that the standard gives it, in the language of its [`Pointer`]'s ABI, and
//! stays callable, as the entry point promises. The runtime passes buffers that hold what is converted.

use std::ffi::c_int;

use mortise_datatype::Predefined;
use mortise_runtime::Type;
use mortise_runtime::file::{Conversion, ExtentFunction};

use super::{fortran, outcome};
use crate::constants::Set;
use crate::guard::locked;
use crate::{Class, Error, Pointer, Process, Result};

/// A function that converts in one direction, or null for none.
pub struct ConversionFn(Pointer);

/// # Safety
/// `function` is null, or a conversion function whose count has the pointer's width.
pub unsafe fn conversion_function(_: &Process, function: Pointer) -> Result<ConversionFn> {
    Ok(ConversionFn(function))
}

impl ConversionFn {
    pub(crate) fn bind(self, state: usize) -> Option<Box<Conversion>> {
        let pointer = self.0;
        // An `int` count is the lower half of the register.
        type C = unsafe extern "C" fn(*mut u8, isize, i64, *mut u8, i64, usize) -> c_int;
        // SAFETY: `conversion_function` was promised this type.
        let function: C = unsafe { pointer.function() }.ok()?;
        Some(Box::new(move |base, ty, count, stored, position| {
            // SAFETY: the arguments are those that the standard lists.
            let call = |handle| unsafe {
                let (count, position) = (count as i64, position as i64);
                match pointer.abi.is_fortran() {
                    true => fortran::convert(pointer, base, handle, count, stored, position, state),
                    false => function(base, handle, count, stored, position, state),
                }
            };
            with_handle(pointer, |_| ty.clone(), call)
        }))
    }
}

/// A function that gives a basic type's extent in a file.
pub struct ExtentFn(Pointer);

/// # Safety
/// `function` is null, or an `MPI_Datarep_extent_function`.
pub unsafe fn extent_function(_: &Process, function: Pointer) -> Result<ExtentFn> {
    Ok(ExtentFn(function))
}

impl ExtentFn {
    pub(crate) fn bind(self, state: usize) -> Result<Box<ExtentFunction>> {
        let pointer = self.0;
        // SAFETY: `extent_function` was promised this type.
        let function: unsafe extern "C" fn(isize, *mut isize, usize) -> c_int =
            unsafe { pointer.function() }?;
        Ok(Box::new(move |element: Predefined| {
            let mut extent = 0;
            // SAFETY: the arguments are those that the standard lists.
            let call = |handle| unsafe {
                match pointer.abi.is_fortran() {
                    true => fortran::extent(pointer, handle, &mut extent, state),
                    false => function(handle, &mut extent, state),
                }
            };
            with_handle(pointer, |mpi| mpi.predefined_type(element), call)?;
            let unusable = format!("the extent function gave {extent} for {element}");
            let size = usize::try_from(extent).ok().filter(|size| *size > 0);
            size.ok_or_else(|| Error::new(Class::CONVERSION, unusable))
        }))
    }
}

/// Runs `call` with a handle for `ty`, from a callback that the runtime runs outside its lock.
fn with_handle(
    function: Pointer,
    ty: impl FnOnce(&Process) -> Type,
    call: impl FnOnce(isize) -> c_int,
) -> Result<()> {
    let encode = |handle: i32| function.abi.encode(Set::Datatype, handle.into()) as isize;
    let call = |handle| outcome(function.abi, function.name, || call(encode(handle)));
    locked(|mpi| mpi.lend(&ty(mpi), call)).map_err(|error| error.with_code(Class::CONVERSION))
}
