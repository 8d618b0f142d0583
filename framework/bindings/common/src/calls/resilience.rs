//! The extension for fault tolerance. A job ends when any of its processes fails, so none ever sees a failure.

use std::rc::Rc;

use mortise_runtime::{Comm, Group, StagedSection};

use super::reduction;
use crate::kind::Operands;
use crate::{Form, Process, Result, Started};

/// `flag` is a bitwise and, in place.
pub fn agree(mpi: &Process, comm: Comm, flag: Operands, form: Form) -> Result<Started> {
    let comm = comm.recovery()?;
    if !comm.is_inter() {
        return reduction::allreduce(mpi, flag, comm, form);
    }
    // An intercommunicator has no in-place form, so this sends a copy, which the request keeps.
    let (address, whole) = (flag.receive.items(mpi)?.address, [(1, 0)].into_iter());
    // SAFETY: the flag is an `int` that outlives the operation.
    let copy = Rc::new(unsafe { StagedSection::new(address, size_of::<i32>(), whole, false) });
    let send = flag.send.with_buffer(copy.address());
    let started = reduction::allreduce(mpi, Operands { send, ..flag }, comm, form)?;
    started.map_or(Ok(()), |request| mpi.runtime().keep_section(request, copy))?;
    Ok(started)
}

/// Unlike a duplicate, it has no attributes and no topology.
pub fn shrink(_: &Process, comm: Comm) -> Result<Option<Comm>> {
    comm.recovery()?.split(Some(0), 0)
}

pub fn revoke(_: &Process, comm: Comm) -> Result<()> {
    comm.revoke()
}

pub fn is_revoked(_: &Process, comm: Comm) -> Result<bool> {
    Ok(comm.poll_revoked())
}

pub fn failed(_: &Process, _: Comm) -> Result<Group> {
    Ok(Group::EMPTY)
}

pub fn acknowledge(_: &Process, _: Comm, _most: usize) -> Result<usize> {
    Ok(0)
}

pub fn acknowledge_all(_: &Process, _: Comm) -> Result<()> {
    Ok(())
}
