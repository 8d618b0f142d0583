//! The program's own data representations for files, and calling their functions.

use std::ffi::c_int;

use mortise_datatype::Predefined;
use mortise_runtime::Type;
use mortise_runtime::file::{Conversion, ExtentFunction};

use crate::constants::{MPI_MAX_DATAREP_STRING, Set};
use crate::guard::locked;
use crate::kind::{fortran, outcome};
use crate::value::bad;
use crate::{Class, Error, Pointer, Process, Result};

pub fn register(
    mpi: &Process,
    name: String,
    read: Pointer,
    write: Pointer,
    extent: Pointer,
    state: usize,
) -> Result<()> {
    if name.is_empty() || name.len() >= MPI_MAX_DATAREP_STRING as usize {
        let rule = "its length must be from 1 to below MPI_MAX_DATAREP_STRING";
        return Err(bad(Class::ARG, "datarep", format_args!("`{name}`"), rule));
    }
    let conversions = [read, write].map(|function| conversion(function, state));
    mpi.representations.register(&name, conversions, extent_function(extent, state)?)
}

/// Runs `call` with a handle for `ty`, from a callback that the runtime runs outside its lane.
fn with_handle(
    function: Pointer,
    ty: impl FnOnce(&Process) -> Type,
    call: impl FnOnce(isize) -> c_int,
) -> Result<()> {
    let encode = |handle: i32| function.abi.encode(Set::Datatype, handle.into()) as isize;
    let call = |handle| outcome(function.abi, function.name, || call(encode(handle)));
    locked(|mpi| mpi.lend(&ty(mpi), call)).map_err(|error| error.with_code(Class::CONVERSION))
}

fn conversion(pointer: Pointer, state: usize) -> Option<Box<Conversion>> {
    // An `int` count is the lower half of the register.
    type C = unsafe extern "C" fn(*mut u8, isize, i64, *mut u8, i64, usize) -> c_int;
    // SAFETY: the standard asks for such a function, or null for none.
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

fn extent_function(pointer: Pointer, state: usize) -> Result<Box<ExtentFunction>> {
    // SAFETY: the standard asks for such a function.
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
