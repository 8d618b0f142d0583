//! Control variables and their enumerations.

use std::ffi::CStr;
use std::rc::Rc;

use mortise_mca::{Parameter, Source};
use mortise_plugin::Kind;
use mortise_runtime::conventions;
use mortise_runtime::events::EventType;

use super::{FIRST_HANDLE, event, find, non_null, nth, put, registry, tool_error};
use crate::constants::*;
use crate::guard::Phase;
use crate::kind::SizedText;
use crate::{Process, Result, Value, guard};

/// The least capacity for a text, with its final zero.
const MIN_TEXT_LEN: usize = 4096;

/// By a parameter's level.
const VERBOSITIES: [i32; 9] = [
    MPI_T_VERBOSITY_USER_BASIC,
    MPI_T_VERBOSITY_USER_DETAIL,
    MPI_T_VERBOSITY_USER_ALL,
    MPI_T_VERBOSITY_TUNER_BASIC,
    MPI_T_VERBOSITY_TUNER_DETAIL,
    MPI_T_VERBOSITY_TUNER_ALL,
    MPI_T_VERBOSITY_MPIDEV_BASIC,
    MPI_T_VERBOSITY_MPIDEV_DETAIL,
    MPI_T_VERBOSITY_MPIDEV_ALL,
];

#[derive(Clone)]
pub(super) struct Handle {
    parameter: Rc<Parameter>,
    /// The elements that the tool's buffers have.
    count: usize,
}

/// A duration is in seconds.
fn datatype(parameter: &Parameter) -> i32 {
    let spec = &parameter.spec;
    match spec.kind {
        _ if !parameter.is_numeric() => MPI_CHAR,
        Kind::DURATION => MPI_DOUBLE,
        Kind::BOOLEAN | Kind::CHOICE => MPI_INT,
        _ if i32::try_from(spec.min).and(i32::try_from(spec.max)).is_ok() => MPI_INT,
        _ if spec.min < 0 => MPI_COUNT,
        _ if u32::try_from(spec.max).is_ok() => MPI_UNSIGNED,
        _ => MPI_UNSIGNED_LONG,
    }
}

pub fn get_num(mpi: &Process) -> Result<usize> {
    Ok(registry(mpi)?.parameters().len())
}

pub fn get_index(mpi: &Process, name: String) -> Result<usize> {
    let mca = registry(mpi)?;
    let index = |wanted| mca.parameters().iter().position(|each| Rc::ptr_eq(each, &wanted));
    mca.parameter(&name).and_then(index).ok_or_else(|| tool_error(MPI_T_ERR_INVALID_NAME))
}

/// The verbosity, the datatype, the enumeration, the binding and the scope.
pub fn get_info(
    mpi: &Process,
    index: i32,
    name: SizedText,
    help: SizedText,
) -> Result<(i32, i32, i64, i32, i32)> {
    let parameter = nth(&registry(mpi)?.parameters(), index)?;
    let spec = &parameter.spec;
    name.put(&spec.name);
    help.put(&spec.help);
    let enumeration = match spec.kind {
        Kind::CHOICE => FIRST_HANDLE + i64::from(index),
        _ => MPI_T_ENUM_NULL.into(),
    };
    let scope = match (parameter.is_writable(), spec.agreed) {
        (false, _) => MPI_T_SCOPE_READONLY,
        (true, true) => MPI_T_SCOPE_ALL_EQ,
        (true, false) => MPI_T_SCOPE_LOCAL,
    };
    let verbosity = VERBOSITIES[usize::from(spec.level.clamp(1, 9)) - 1];
    Ok((verbosity, datatype(&parameter), enumeration, MPI_T_BIND_NO_OBJECT, scope))
}

pub fn handle_alloc(mpi: &Process, index: i32, _object: usize) -> Result<(i64, usize)> {
    let mca = registry(mpi)?;
    let parameter = nth(&mca.parameters(), index)?;
    let count = match datatype(&parameter) {
        MPI_CHAR => MIN_TEXT_LEN.max(mca.setting(&parameter)?.value.text.len() + 1),
        _ => 1,
    };
    Ok((mpi.tools.add(&mpi.tools.controls, Handle { parameter, count }), count))
}

pub fn handle_free(mpi: &Process, handle: Value) -> Result<i32> {
    registry(mpi)?;
    let freed = mpi.tools.controls.borrow_mut().remove(&handle.number);
    freed.map(|_| MPI_T_CVAR_HANDLE_NULL).ok_or_else(|| tool_error(MPI_T_ERR_INVALID_HANDLE))
}

fn variable(mpi: &Process, handle: Value) -> Result<Handle> {
    registry(mpi)?;
    find(&mpi.tools.controls, handle, MPI_T_ERR_INVALID_HANDLE)
}

impl Handle {
    pub fn datatype(&self) -> i32 {
        datatype(&self.parameter)
    }

    /// The value, as at most `count` elements of the datatype.
    pub fn bytes(&self, mpi: &Process) -> Result<Vec<u8>> {
        let value = mpi.mca()?.setting(&self.parameter)?.value;
        Ok(match self.datatype() {
            MPI_CHAR => value.text.bytes().take(self.count - 1).chain([0]).collect(),
            MPI_DOUBLE => (value.number as f64 / 1e9).to_ne_bytes().to_vec(),
            MPI_INT | MPI_UNSIGNED => (value.number as u32).to_ne_bytes().to_vec(),
            _ => value.number.to_ne_bytes().to_vec(),
        })
    }

    /// Asks for the new value only if the variable may be set now.
    pub fn set(&self, mpi: &Process, text: impl FnOnce() -> String) -> Result<()> {
        let (mca, parameter) = (mpi.mca()?, &self.parameter);
        let source = mca.assignment(parameter).map(|given| given.origin.source);
        if !parameter.is_writable() || source == Some(Source::OverrideFile) {
            return Err(tool_error(MPI_T_ERR_CVAR_SET_NEVER));
        }
        if guard::phase() != Phase::Fresh && conventions::is_read_at_start(parameter) {
            return Err(tool_error(MPI_T_ERR_CVAR_SET_NOT_NOW));
        }
        mca.set(parameter, &text(), "MPI_T_cvar_write")
    }
}

/// The name and the items of an enumeration: a parameter's choices, or an event's elements.
fn enumerated(mpi: &Process, enumeration: Value) -> Result<(String, Vec<(String, i64)>)> {
    let parameters = registry(mpi)?.parameters();
    if let Some(about) = event::enumerated(enumeration).map(EventType::describe) {
        let names = about.elements.iter().map(|name| name.to_string());
        return Ok((about.name.into(), names.zip(0..).collect()));
    }
    let index = usize::try_from(enumeration.number.wrapping_sub(FIRST_HANDLE)).ok();
    let parameter = index.and_then(|index| parameters.get(index));
    let parameter = parameter
        .filter(|each| each.spec.kind == Kind::CHOICE)
        .ok_or_else(|| tool_error(MPI_T_ERR_INVALID_HANDLE))?;
    let choices = parameter.spec.choices.iter();
    Ok((
        parameter.name().into(),
        choices.map(|each| (each.name.to_string(), each.number)).collect(),
    ))
}

pub fn enum_get_info(mpi: &Process, enumeration: Value, name: SizedText) -> Result<usize> {
    let (text, items) = enumerated(mpi, enumeration)?;
    name.put(&text);
    Ok(items.len())
}

pub fn enum_get_item(
    mpi: &Process,
    enumeration: Value,
    index: i32,
    name: SizedText,
) -> Result<i64> {
    let (text, number) = nth(&enumerated(mpi, enumeration)?.1, index)?;
    name.put(&text);
    Ok(number)
}

/// # Safety
/// `buffer` is null, or has as many elements of the variable's datatype as its handle says.
pub unsafe fn cvar_read(mpi: &Process, handle: Value, buffer: *mut u8) -> Result<()> {
    let bytes = variable(mpi, handle)?.bytes(mpi)?;
    // SAFETY: the value has no more elements than that.
    unsafe { put(&bytes, buffer) }
}

/// # Safety
/// `buffer` is null, or a value of the variable's datatype. A text ends in a zero.
pub unsafe fn cvar_write(mpi: &Process, handle: Value, buffer: *mut u8) -> Result<()> {
    let (variable, buffer) = (variable(mpi, handle)?, non_null(buffer)?);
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
