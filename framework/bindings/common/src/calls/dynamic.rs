//! Spawning, ports and published names.
//!
//! Invariant: what only the root gives may be garbage on other ranks. So it is read only inside the closures
//! that the runtime calls at the root.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use mortise_runtime::coll::Root;
use mortise_runtime::dynamic::Part;
use mortise_runtime::{Comm, Info};

use crate::constants::*;
use crate::value::bad;
use crate::{Class, Pointer, Process, Result, Value, instance, kind};

/// # Safety
/// At the root, `command` is null or a string, and `arguments` null or a list of strings that ends in a
/// null. `codes` is null, or has an element for each process.
#[expect(clippy::too_many_arguments, reason = "the standard's")]
pub unsafe fn spawn(
    mpi: &Process,
    command: Pointer,
    arguments: Pointer,
    ranks: Value,
    info: Value,
    root: Root,
    comm: Comm,
    codes: Pointer,
) -> Result<Comm> {
    // SAFETY: at the root, these are a string and a list of strings.
    let parts = || Ok(vec![unsafe { part(mpi, command, arguments, ranks, info) }?]);
    // SAFETY: the caller's promise.
    unsafe { spawn_parts(mpi, &comm, root, parts, codes) }
}

/// # Safety
/// As for [`spawn`], but at the root each array is null or has `count` such elements.
#[expect(clippy::too_many_arguments, reason = "the standard's")]
pub unsafe fn spawn_multiple(
    mpi: &Process,
    count: Value,
    commands: Pointer,
    arguments: Pointer,
    ranks: Pointer,
    infos: Pointer,
    root: Root,
    comm: Comm,
    codes: Pointer,
) -> Result<Comm> {
    let parts = || {
        let (commands, ranks, infos) = (commands.required()?, ranks.required()?, infos.required()?);
        // SAFETY: at the root, each array has `count` elements, unless it is `MPI_ARGVS_NULL`.
        let part = |index| unsafe {
            let (command, arguments) = (commands.follow(index), arguments.follow(index));
            part(mpi, command, arguments, ranks.element(index), infos.element(index))
        };
        (0..positive(count)?).map(part).collect()
    };
    // SAFETY: the caller's promise.
    unsafe { spawn_parts(mpi, &comm, root, parts, codes) }
}

fn positive(value: Value) -> Result<usize> {
    let number = usize::try_from(value.number).ok().filter(|number| *number > 0);
    number.ok_or_else(|| value.invalid(Class::ARG, "it must be at least 1"))
}

/// # Safety
/// `program` is null or a string. `arguments` is null, or a list of strings that ends in a null.
unsafe fn part(
    mpi: &Process,
    program: Pointer,
    arguments: Pointer,
    ranks: Value,
    info: Value,
) -> Result<Part> {
    // SAFETY: the caller's promise.
    let command = unsafe {
        let arguments = (0..).map(|index| arguments.follow(index));
        let words = [program].into_iter().chain(arguments.take_while(|it| !it.address.is_null()));
        words.map(|word| word.bytes().map(OsString::from_vec)).collect::<Result<_>>()?
    };
    let hints = kind::hints(mpi, info)?;
    let owned = |bytes| OsStr::from_bytes(bytes).to_owned();
    let hints = hints.entries().map(|(key, value)| (owned(key), owned(value))).collect();
    Ok(Part { command, ranks: positive(ranks)?, hints })
}

/// Either all processes start, or none. On failure only the root knows how many codes there are.
///
/// # Safety
/// `codes` is null, or has an element for each process.
unsafe fn spawn_parts(
    mpi: &Process,
    comm: &Comm,
    root: Root,
    parts: impl FnOnce() -> Result<Vec<Part>>,
    codes: Pointer,
) -> Result<Comm> {
    instance::register_exit_handler();
    let mut asked = 0;
    let spawned = comm.spawn_job(root, || {
        parts().inspect(|parts| asked = parts.iter().map(|part| part.ranks).sum())
    });
    let outcomes = match &spawned {
        Ok(children) => vec![MPI_SUCCESS; children.targets().len()],
        Err(_) => vec![MPI_ERR_SPAWN; asked],
    };
    if !codes.address.is_null() {
        // SAFETY: unless it is `MPI_ERRCODES_IGNORE`, it has an element for each process.
        unsafe { codes.store_all(mpi, outcomes) }?;
    }
    spawned
}

/// Every call gives the same handle, which the program frees once.
pub fn parent(mpi: &Process) -> Result<i32> {
    Ok(mpi.parent.get())
}

pub fn open_port(mpi: &Process, _: Info) -> Result<String> {
    mpi.runtime().open_port()
}

pub fn close_port(mpi: &Process, port: String) -> Result<()> {
    mpi.runtime().close_port(&port)
}

/// # Safety
/// At the root, `port` is null or a string.
pub unsafe fn accept(
    mpi: &Process,
    port: Pointer,
    info: Value,
    root: Root,
    comm: Comm,
) -> Result<Comm> {
    // SAFETY: at the root, it is a string.
    comm.accept(root, || kind::hints(mpi, info).and(unsafe { port.text() }))
}

/// # Safety
/// At the root, `port` is null or a string.
pub unsafe fn connect(
    mpi: &Process,
    port: Pointer,
    info: Value,
    root: Root,
    comm: Comm,
) -> Result<Comm> {
    // SAFETY: at the root, it is a string.
    comm.connect_to_port(root, || Ok((unsafe { port.text() }?, kind::hints(mpi, info)?)))
}

pub fn publish_name(mpi: &Process, service: Vec<u8>, _: Info, port: Vec<u8>) -> Result<()> {
    mpi.runtime().publish_name(&kind::escaped(&service), &port)
}

pub fn unpublish_name(mpi: &Process, service: Vec<u8>, _: Info, port: Vec<u8>) -> Result<()> {
    mpi.runtime().unpublish_name(&kind::escaped(&service), &port)
}

pub fn lookup_name(mpi: &Process, service: Vec<u8>, _: Info) -> Result<Vec<u8>> {
    mpi.runtime().look_up_name(&kind::escaped(&service))
}

/// # Safety
/// No other thread closes `fd` during the call.
pub unsafe fn join(mpi: &Process, fd: i32) -> Result<Comm> {
    if fd < 0 {
        return Err(bad(Class::ARG, "fd", fd, "a connected socket is needed"));
    }
    // SAFETY: the program keeps it open during the call; if it is not, using it only fails.
    mpi.runtime().join_over(unsafe { BorrowedFd::borrow_raw(fd) })
}
