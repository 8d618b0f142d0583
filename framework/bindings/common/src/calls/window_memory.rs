//! Making windows, and the memory that they expose.
//!
//! Invariant: the program's own memory enters a window only through [`create`] and [`attach`], whose
//! callers promise that it stays valid for as long as other ranks may reach it.

use mortise_runtime::window::{Extent, Memory, Window};
use mortise_runtime::{Comm, Info};

use super::window::record_facts;
use crate::value::bad;
use crate::{Abi, Class, Process, Result};

fn extent(size: usize, unit: i64) -> Result<Extent> {
    match usize::try_from(unit) {
        Ok(unit @ 1..) => Ok(Extent { size, unit }),
        _ => Err(bad(Class::DISP, "disp_unit", unit, "it must be positive")),
    }
}

/// # Safety
/// Memory that is the program's stays valid until the window is freed.
unsafe fn make(
    mpi: &Process,
    comm: &Comm,
    memory: Memory,
    info: &Info,
    abi: &Abi,
) -> Result<Window> {
    // SAFETY: the same contract.
    unsafe { Window::new(comm, memory, info) }.inspect(|window| record_facts(mpi, window, abi))
}

/// # Safety
/// The `size` bytes at `base` stay valid until the window is freed, as the standard demands.
pub unsafe fn create(
    mpi: &Process,
    base: *mut u8,
    size: usize,
    unit: i64,
    info: Info,
    comm: Comm,
    abi: &Abi,
) -> Result<Window> {
    if base.is_null() && size > 0 {
        return Err(bad(Class::BASE, "base", "a null pointer", format_args!("size is {size}")));
    }
    let memory = Memory::Created(base, extent(size, unit)?);
    // SAFETY: as the caller promises.
    unsafe { make(mpi, &comm, memory, &info, abi) }
}

pub fn allocate(
    mpi: &Process,
    size: usize,
    unit: i64,
    info: Info,
    comm: Comm,
    abi: &Abi,
) -> Result<(usize, Window)> {
    let memory = Memory::Allocated(extent(size, unit)?);
    // SAFETY: the memory is the window's own.
    let window = unsafe { make(mpi, &comm, memory, &info, abi) }?;
    Ok((window.own().0.expose_provenance(), window))
}

pub fn allocate_shared(
    mpi: &Process,
    size: usize,
    unit: i64,
    info: Info,
    comm: Comm,
    abi: &Abi,
) -> Result<(usize, Window)> {
    let memory = Memory::Shared(extent(size, unit)?);
    // SAFETY: the memory is the window's own.
    let window = unsafe { make(mpi, &comm, memory, &info, abi) }?;
    Ok((window.own().0.expose_provenance(), window))
}

pub fn create_dynamic(mpi: &Process, info: Info, comm: Comm, abi: &Abi) -> Result<Window> {
    // SAFETY: it has no memory yet.
    unsafe { make(mpi, &comm, Memory::Dynamic, &info, abi) }
}

pub fn shared_query(_: &Process, window: Window, rank: i32) -> Result<(usize, usize, usize)> {
    let (base, Extent { size, unit }) = window.shared_query(rank)?;
    Ok((size, unit, base.expose_provenance()))
}

/// # Safety
/// The `size` bytes at `base` stay valid until they are detached, as the standard demands.
pub unsafe fn attach(_: &Process, window: Window, base: *mut u8, size: usize) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe { window.attach(base, size) }
}

pub fn detach(_: &Process, window: Window, base: *mut u8) -> Result<()> {
    window.detach(base)
}
