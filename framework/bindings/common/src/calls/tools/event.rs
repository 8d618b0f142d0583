//! The types of event and their one source, and reading an event from inside its callback.

use mortise_runtime::Info;
use mortise_runtime::events::{Event, EventType};

use super::{nth, put, registry, tool_error};
use crate::constants::*;
use crate::kind::SizedText;
use crate::{Pointer, Process, Result, Value};

/// The handle of the first type's enumeration, far above those of the control variables.
const FIRST_ENUMERATION: i64 = 1 << 24;

pub fn source_get_num(mpi: &Process) -> Result<usize> {
    registry(mpi).map(|_| 1)
}

/// The ordering, the ticks in a second, the most ticks, and hints.
pub fn source_get_info(
    mpi: &Process,
    index: i32,
    name: SizedText,
    help: SizedText,
) -> Result<(i32, i64, i64, Info)> {
    source_get_timestamp(mpi, index)?;
    name.put("runtime");
    help.put("The runtime of this process. Its clock is that of MPI_Wtime.");
    Ok((MPI_T_SOURCE_ORDERED, 1_000_000_000, i64::MAX, Info::default()))
}

pub fn source_get_timestamp(mpi: &Process, index: i32) -> Result<i64> {
    registry(mpi)?;
    nth(&[Event::now()], index)
}

pub fn get_num(mpi: &Process) -> Result<usize> {
    registry(mpi).map(|_| EventType::ALL.len())
}

pub fn get_index(mpi: &Process, name: String) -> Result<usize> {
    registry(mpi)?;
    let index = EventType::ALL.iter().position(|kind| kind.describe().name == name);
    index.ok_or_else(|| tool_error(MPI_T_ERR_INVALID_NAME))
}

pub(super) fn event_type(mpi: &Process, index: i32) -> Result<EventType> {
    registry(mpi)?;
    nth(&EventType::ALL, index)
}

/// The type whose elements an enumeration names.
pub(super) fn enumerated(enumeration: Value) -> Option<EventType> {
    let index = usize::try_from(enumeration.number.wrapping_sub(FIRST_ENUMERATION)).ok()?;
    EventType::ALL.get(index).copied()
}

/// The verbosity, the enumeration, hints and the binding.
fn get_info(
    mpi: &Process,
    index: i32,
    name: SizedText,
    help: SizedText,
) -> Result<(i32, i64, Info, i32)> {
    let about = event_type(mpi, index)?.describe();
    name.put(about.name);
    help.put(about.help);
    let bind = if about.has_comm { MPI_T_BIND_MPI_COMM } else { MPI_T_BIND_NO_OBJECT };
    Ok((MPI_T_VERBOSITY_TUNER_BASIC, FIRST_ENUMERATION + i64::from(index), Info::default(), bind))
}

pub(super) fn instance(mpi: &Process, handle: Value) -> Result<Event> {
    registry(mpi)?;
    mpi.tools.listeners.instance(handle.number).ok_or_else(|| tool_error(MPI_T_ERR_INVALID_HANDLE))
}

pub(super) fn elements(event: &Event) -> &[i64] {
    &event.numbers[..event.kind.describe().elements.len()]
}

pub fn get_timestamp(mpi: &Process, handle: Value) -> Result<i64> {
    Ok(instance(mpi, handle)?.time)
}

pub fn get_source(mpi: &Process, handle: Value) -> Result<usize> {
    instance(mpi, handle).map(|_| 0)
}

/// # Safety
/// `buffer` is null, or has space for the element.
pub unsafe fn event_read(mpi: &Process, handle: Value, index: i32, buffer: *mut u8) -> Result<()> {
    let element = nth(elements(&instance(mpi, handle)?), index)?;
    // SAFETY: the same contract.
    unsafe { put(&[element], buffer) }
}

/// # Safety
/// `buffer` is null, or has space for all the elements.
pub unsafe fn event_copy(mpi: &Process, handle: Value, buffer: *mut u8) -> Result<()> {
    let instance = instance(mpi, handle)?;
    // SAFETY: the same contract.
    unsafe { put(elements(&instance), buffer) }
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
    let description = get_info(mpi, index, name, help)?;
    let elements = event_type(mpi, index)?.describe().elements.len();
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
