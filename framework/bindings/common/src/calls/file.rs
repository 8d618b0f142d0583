//! Opening files, their views, data representations and pointers, and their error handlers.

use mortise_runtime::errhandler::ErrorHandler;
use mortise_runtime::file::{AccessMode, File, Whence};
use mortise_runtime::{Annotated, Comm, Group, Info, ObjectKind, Type};

use super::constructor::object_for;
use crate::constants::MPI_MAX_DATAREP_STRING;
use crate::constants::*;
use crate::kind::{ConversionFn, ExtentFn};
use crate::raise::HandlerTarget;
use crate::value::bad;
use crate::{Class, Process, Result, Value, kind};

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

fn access_mode(amode: i32) -> Result<AccessMode> {
    let mut mode = AccessMode::default();
    mode_flags(&mut mode).into_iter().for_each(|(bit, set)| *set = amode & bit != 0);
    if mode_bits(mode) != amode {
        return Err(bad(Class::AMODE, "amode", amode, "it has bits that are no file's mode"));
    }
    Ok(mode)
}

pub fn open(
    mpi: &Process,
    comm: Comm,
    path: Result<Vec<u8>>,
    amode: i32,
    info: Value,
) -> Result<File> {
    comm.require_intra()?;
    let check = || Ok((path?, access_mode(amode)?, kind::hints(mpi, info)?));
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

pub fn delete(mpi: &Process, path: Result<Vec<u8>>, info: Info) -> Result<()> {
    File::delete(mpi.runtime().comm_self(), &path?, &info)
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

pub fn set_info(mpi: &Process, file: File, info: Value) -> Result<()> {
    file.set_info(&file.agree(kind::hints(mpi, info))?);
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
    name: Result<Vec<u8>>,
    info: Value,
) -> Result<()> {
    let displacement =
        Some(displacement).filter(|given| *given != i64::from(MPI_DISPLACEMENT_CURRENT));
    let check = || {
        let types = (kind::datatype(mpi, etype)?, kind::datatype(mpi, filetype)?);
        Ok((types, name?, kind::hints(mpi, info)?))
    };
    let ((etype, filetype), name, info) = file.agree(check())?;
    file.set_view(displacement, &etype, &filetype, mpi.representations.find(&name))?;
    file.set_info(&info);
    Ok(())
}

/// Derived types come back as new objects, which the program frees.
pub fn view(mpi: &Process, file: File) -> Result<(i64, Type, Type, Vec<u8>)> {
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
    HandlerTarget::of_no_file(mpi).run_handler(mpi, code, || super::errors::raised(mpi, code));
    Ok(())
}

pub fn register_datarep(
    mpi: &Process,
    name: Vec<u8>,
    read: ConversionFn,
    write: ConversionFn,
    extent: ExtentFn,
    state: usize,
) -> Result<()> {
    if name.is_empty() || name.len() >= MPI_MAX_DATAREP_STRING as usize {
        let rule = "its length must be from 1 to below MPI_MAX_DATAREP_STRING";
        return Err(bad(Class::ARG, "datarep", format_args!("`{}`", name.escape_ascii()), rule));
    }
    let conversions = [read, write].map(|function| function.bind(state));
    mpi.representations.register(&name, conversions, extent.bind(state)?)
}
