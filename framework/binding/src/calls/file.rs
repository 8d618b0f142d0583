//! Opening files, their views and pointers, and their error handlers.

use std::ffi::{CStr, c_int};

use mortise_datatype::Predefined;
use mortise_runtime::errhandler::ErrorHandler;
use mortise_runtime::file::{AccessMode, Conversion, ExtentFunction, File, Whence};
use mortise_runtime::{Annotated, Comm, Group, Info, ObjectKind, Type};

use super::constructor::object_for;
use crate::constants::*;
use crate::guard::locked;
use crate::kind::fortran;
use crate::kind::{self, outcome};
use crate::raise::Culprit;
use crate::value::bad;
use crate::{Class, Error, Pointer, Process, Result, Value};

fn mode_flags(mode: &mut AccessMode) -> [(i32, &mut bool); 9] {
    [
        (MPI_MODE_RDONLY, &mut mode.read_only),
        (MPI_MODE_WRONLY, &mut mode.write_only),
        (MPI_MODE_RDWR, &mut mode.read_write),
        (MPI_MODE_CREATE, &mut mode.create),
        (MPI_MODE_EXCL, &mut mode.exclusive),
        (MPI_MODE_DELETE_ON_CLOSE, &mut mode.delete_on_close),
        (MPI_MODE_UNIQUE_OPEN, &mut mode.unique_open),
        (MPI_MODE_SEQUENTIAL, &mut mode.sequential),
        (MPI_MODE_APPEND, &mut mode.append),
    ]
}

fn mode_bits(mut mode: AccessMode) -> i32 {
    mode_flags(&mut mode).into_iter().filter(|(_, set)| **set).map(|(bit, _)| bit).sum()
}

/// A file's name need not be UTF-8.
fn path(name: Pointer) -> Result<Vec<u8>> {
    // SAFETY: the standard asks for a string.
    Ok(unsafe { CStr::from_ptr(name.required()?.address.cast()) }.to_bytes().to_vec())
}

fn access_mode(amode: i32) -> Result<AccessMode> {
    let mut mode = AccessMode::default();
    mode_flags(&mut mode).into_iter().for_each(|(bit, set)| *set = amode & bit != 0);
    if mode_bits(mode) != amode {
        return Err(bad(Class::AMODE, "amode", amode, "it has bits that are no file's mode"));
    }
    Ok(mode)
}

pub fn open(mpi: &Process, comm: Comm, name: Pointer, amode: i32, info: Value) -> Result<File> {
    comm.require_intra()?;
    let check = || Ok((path(name)?, access_mode(amode)?, kind::hints(mpi, info)?));
    let (path, mode, info) = comm.agree(check())?;
    let file = File::open(&comm, &path, mode, &info)?;
    file.annotations().set_handler(Some(mpi.file_handler.borrow().clone()));
    Ok(file)
}

pub fn close(mpi: &Process, file: File) -> Result<Option<File>> {
    file.close()?;
    mpi.files.release(&file);
    Ok(None)
}

pub fn delete(mpi: &Process, name: Pointer, info: Info) -> Result<()> {
    File::delete(mpi.runtime().comm_self(), &path(name)?, &info)
}

pub fn set_size(_: &Process, file: File, size: i64) -> Result<()> {
    file.resize(size)
}

pub fn preallocate(_: &Process, file: File, size: i64) -> Result<()> {
    file.preallocate(size)
}

pub fn size(_: &Process, file: File) -> Result<i64> {
    Ok(file.size()? as i64)
}

pub fn group(_: &Process, file: File) -> Result<Group> {
    Ok(file.group().clone())
}

pub fn mode(_: &Process, file: File) -> Result<i32> {
    Ok(mode_bits(file.mode()))
}

pub fn set_info(_: &Process, file: File, info: Info) -> Result<()> {
    file.set_info(&info);
    Ok(())
}

pub fn info(_: &Process, file: File) -> Result<Info> {
    Ok(file.info())
}

pub fn set_view(
    mpi: &Process,
    file: File,
    displacement: i64,
    etype: Value,
    filetype: Value,
    name: Pointer,
    info: Value,
) -> Result<()> {
    let displacement =
        Some(displacement).filter(|given| *given != i64::from(MPI_DISPLACEMENT_CURRENT));
    let check = || {
        let types = (kind::datatype(mpi, etype)?, kind::datatype(mpi, filetype)?);
        // SAFETY: the standard asks for a string.
        Ok((types, unsafe { name.text() }?, kind::hints(mpi, info)?))
    };
    let ((etype, filetype), name, info) = file.agree(check())?;
    file.set_view(displacement, &etype, &filetype, mpi.representations.find(&name))?;
    set_info(mpi, file, info)
}

/// Derived types come back as new objects, which the program frees.
pub fn view(mpi: &Process, file: File) -> Result<(i64, Type, Type, String)> {
    let view = file.view();
    let [etype, filetype] = [&view.etype, &view.filetype].map(|ty| object_for(mpi, ty).committed());
    Ok((view.displacement as i64, etype, filetype, view.representation.name().to_owned()))
}

pub fn type_extent(_: &Process, file: File, datatype: Type) -> Result<isize> {
    file.extent_of(&datatype)
}

pub fn set_atomicity(_: &Process, file: File, atomic: bool) -> Result<()> {
    file.set_atomic(atomic)
}

pub fn atomicity(_: &Process, file: File) -> Result<bool> {
    Ok(file.is_atomic())
}

pub fn sync(_: &Process, file: File) -> Result<()> {
    file.sync()
}

fn whence(whence: i32) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(bad(Class::ARG, "whence", whence, "it must be MPI_SEEK_SET, _CUR or _END")),
    }
}

pub fn seek(_: &Process, file: File, offset: i64, from: i32) -> Result<()> {
    file.seek(offset, whence(from)?)
}

pub fn seek_shared(_: &Process, file: File, offset: i64, from: i32) -> Result<()> {
    file.seek_shared(offset, file.agree(whence(from))?)
}

pub fn position(_: &Process, file: File) -> Result<i64> {
    Ok(file.position()? as i64)
}

pub fn shared_position(_: &Process, file: File) -> Result<i64> {
    Ok(file.shared_position()? as i64)
}

pub fn byte_offset(_: &Process, file: File, offset: i64) -> Result<i64> {
    let negative = |_| bad(Class::ARG, "offset", offset, "it must not be negative");
    Ok(file.view().byte_offset(offset.try_into().map_err(negative)?)? as i64)
}

/// The handler of `MPI_FILE_NULL` is the one that files start with.
pub fn set_handler(mpi: &Process, file: Value, handler: ErrorHandler) -> Result<()> {
    if !file.is(MPI_FILE_NULL) {
        return super::errors::set_handler(mpi, kind::file(mpi, file)?, handler);
    }
    handler.check(ObjectKind::File)?;
    mpi.file_handler.replace(handler);
    Ok(())
}

pub fn get_handler(mpi: &Process, file: Value) -> Result<ErrorHandler> {
    match file.is(MPI_FILE_NULL) {
        true => Ok(mpi.file_handler.borrow().clone()),
        false => super::errors::get_handler(mpi, kind::file(mpi, file)?),
    }
}

pub fn call_handler(mpi: &Process, file: Value, code: i32) -> Result<()> {
    if !file.is(MPI_FILE_NULL) {
        return super::errors::call_handler(mpi, kind::file(mpi, file)?, code);
    }
    Culprit::of_no_file(mpi).run_handler(mpi, code, || super::errors::raised(mpi, code));
    Ok(())
}

pub fn register_representation(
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
