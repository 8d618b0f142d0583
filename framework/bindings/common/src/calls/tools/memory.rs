//! The calls that reach into a tool's memory, whose type and size depend on the variable or the event.
//!
//! Invariant: the tool gives what the `get_info` and `handle_alloc` calls have told it to. Each body finds
//! the variable or the event first, and then touches no more than that describes.

use std::ffi::CStr;

use mortise_runtime::Info;

use super::{control, event, listener, nth, performance, refusal};
use crate::constants::*;
use crate::kind::SizedText;
use crate::{Abi, Pointer, Process, Result, Value};

fn required(buffer: *mut u8) -> Result<*mut u8> {
    if buffer.is_null() { Err(refusal(MPI_T_ERR_INVALID)) } else { Ok(buffer) }
}

/// # Safety
/// `buffer` is null, or has room for `elements`.
unsafe fn put<T: Copy>(elements: &[T], buffer: *mut u8) -> Result<()> {
    let buffer = required(buffer)?;
    // SAFETY: the caller's promise.
    unsafe { buffer.copy_from_nonoverlapping(elements.as_ptr().cast(), size_of_val(elements)) };
    Ok(())
}

/// # Safety
/// `buffer` is null, or has as many elements of the variable's datatype as its handle says.
pub unsafe fn cvar_read(mpi: &Process, handle: Value, buffer: *mut u8) -> Result<()> {
    let bytes = control::variable(mpi, handle)?.bytes(mpi)?;
    // SAFETY: the value has no more elements than that.
    unsafe { put(&bytes, buffer) }
}

/// # Safety
/// `buffer` is null, or a value of the variable's datatype. A text ends in a zero.
pub unsafe fn cvar_write(mpi: &Process, handle: Value, buffer: *mut u8) -> Result<()> {
    let (variable, buffer) = (control::variable(mpi, handle)?, required(buffer)?);
    // SAFETY: the caller's promise.
    variable.set(mpi, || unsafe {
        match variable.datatype() {
            MPI_CHAR => CStr::from_ptr(buffer.cast()).to_string_lossy().into_owned(),
            MPI_DOUBLE => format!("{:.0}ns", buffer.cast::<f64>().read_unaligned() * 1e9),
            MPI_INT => buffer.cast::<i32>().read_unaligned().to_string(),
            MPI_UNSIGNED => buffer.cast::<u32>().read_unaligned().to_string(),
            MPI_COUNT => buffer.cast::<i64>().read_unaligned().to_string(),
            _ => buffer.cast::<u64>().read_unaligned().to_string(),
        }
    })
}

/// # Safety
/// `buffer` is null, or has room for one `unsigned long long`.
pub unsafe fn pvar_read(mpi: &Process, id: Value, handle: Value, buffer: *mut u8) -> Result<()> {
    let value: u64 = performance::meter(mpi, id, handle)?.value();
    // SAFETY: the same contract.
    unsafe { put(&[value], buffer) }
}

/// # Safety
/// As for [`pvar_read`].
pub unsafe fn pvar_readreset(
    mpi: &Process,
    id: Value,
    handle: Value,
    buffer: *mut u8,
) -> Result<()> {
    // SAFETY: the same contract.
    unsafe { pvar_read(mpi, id, handle, buffer) }?;
    performance::reset(mpi, id, handle)
}

/// # Safety
/// `buffer` is null, or one `unsigned long long`.
pub unsafe fn pvar_write(mpi: &Process, id: Value, handle: Value, buffer: *mut u8) -> Result<()> {
    let (meter, buffer) = (performance::meter(mpi, id, handle)?, required(buffer)?);
    // SAFETY: the caller's promise.
    meter.write(unsafe { buffer.cast::<u64>().read_unaligned() });
    Ok(())
}

/// # Safety
/// `buffer` is null, or has room for the element.
pub unsafe fn event_read(mpi: &Process, handle: Value, index: i32, buffer: *mut u8) -> Result<()> {
    let element = nth(event::elements(&event::instance(mpi, handle)?), index)?;
    // SAFETY: the same contract.
    unsafe { put(&[element], buffer) }
}

/// # Safety
/// `buffer` is null, or has room for all the elements.
pub unsafe fn event_copy(mpi: &Process, handle: Value, buffer: *mut u8) -> Result<()> {
    let instance = event::instance(mpi, handle)?;
    // SAFETY: the same contract.
    unsafe { put(event::elements(&instance), buffer) }
}

/// Every element of an event is an `MPI_Count`.
///
/// # Safety
/// Each pointer is null, or else `count` leads to an `int`, and the arrays have that many elements.
pub unsafe fn event_get_info(
    mpi: &Process,
    index: i32,
    name: SizedText,
    datatypes: Pointer,
    displacements: Pointer,
    count: Pointer,
    help: SizedText,
) -> Result<(i32, i64, Info, i32)> {
    let description = event::get_info(mpi, index, name, help)?;
    let elements = event::event_type(mpi, index)?.describe().elements.len();
    if !count.address.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            for at in 0..elements.min(count.get(0).number.max(0) as usize) {
                if !datatypes.address.is_null() {
                    datatypes.set(at, MPI_COUNT.into());
                }
                if !displacements.address.is_null() {
                    displacements.set(at, (at * size_of::<i64>()) as i64);
                }
            }
            count.set(0, elements as i64);
        }
    }
    Ok(description)
}

/// # Safety
/// If the type is bound to communicators, `object` is null or the address of a handle.
pub unsafe fn event_handle_alloc(
    mpi: &Process,
    index: i32,
    object: usize,
    _hints: Info,
    abi: &'static Abi,
) -> Result<i64> {
    let comm = || {
        let address = std::ptr::with_exposed_provenance_mut(object);
        let pointer = Pointer::new::<i64>(abi, Set::Comm, address, "obj_handle").required()?;
        // SAFETY: this is asked only for a type that is bound to communicators.
        Ok(unsafe { Pointer { wide: abi.wide_handles, ..pointer }.get(0) })
    };
    listener::handle_alloc(mpi, index, comm, abi)
}
