//! Communicators.

use std::rc::Rc;

use mortise_runtime::{Comm, Group, Info, Resource, Similarity};

use super::attribute;
use crate::constants::*;
use crate::value::bad;
use crate::{Class, Form, Process, Result, Started, Value, kind};

#[inline(always)]
pub fn size(_: &Process, comm: Comm) -> Result<u32> {
    Ok(comm.size())
}

#[inline(always)]
pub fn rank(_: &Process, comm: Comm) -> Result<u32> {
    Ok(comm.rank())
}

pub fn group(_: &Process, comm: Comm) -> Result<Group> {
    Ok(comm.group().clone())
}

pub fn compare(_: &Process, first: Comm, second: Comm) -> Result<Similarity> {
    Ok(first.compare(&second))
}

pub fn dup(mpi: &Process, comm: Comm, form: Form) -> Result<(Comm, Started)> {
    let (new, request) = match form {
        Form::Blocking => (comm.dup()?, None),
        _ => comm.idup().map(|(new, request)| (new, Some(request)))?,
    };
    attribute::copy(mpi, &comm, &new)?;
    Ok((new, request))
}

pub fn dup_with_info(mpi: &Process, comm: Comm, info: Info, form: Form) -> Result<(Comm, Started)> {
    let agreement = match form {
        Form::Blocking => comm.agree_on_hints(&info).map(|()| None)?,
        _ => Some(comm.begin_agreeing_on_hints(&info)?),
    };
    let new = comm.dup_at_once();
    let new = if form == Form::Blocking { comm.settle(new)? } else { new };
    new.set_info(&info)?;
    attribute::copy(mpi, &comm, &new)?;
    Ok((new, agreement))
}

pub fn create(_: &Process, comm: Comm, group: Rc<Group>) -> Result<Option<Comm>> {
    comm.create(&group)
}

pub fn create_group(_: &Process, comm: Comm, group: Rc<Group>, tag: i32) -> Result<Option<Comm>> {
    comm.create_group(&group, tag)
}

pub fn split(_: &Process, comm: Comm, color: Option<u32>, key: i32) -> Result<Option<Comm>> {
    comm.split(color, key)
}

pub fn split_type(
    mpi: &Process,
    comm: Comm,
    split_type: i32,
    key: i32,
    info: Value,
) -> Result<Option<Comm>> {
    const RESOURCE_TYPE: &str = "mpi_hw_resource_type";
    // A rank with a bad argument still takes part, or the others would wait for it.
    let abstain = |error| comm.split(None, key).and(Err(error));
    let hints = match kind::hints(mpi, info) {
        Ok(hints) => hints,
        Err(error) => return abstain(error),
    };
    let new = match split_type {
        MPI_COMM_TYPE_RESOURCE_GUIDED if let Some(name) = hints.get("mpi_pset_name") => {
            // Only a communicator that comes from a session knows process sets.
            let set = comm.group().session().and_then(|_| mpi.runtime().process_set(name).ok());
            comm.split_by_set(set.as_ref(), key)?
        }
        MPI_UNDEFINED => comm.split_by_resource(None, key)?,
        MPI_COMM_TYPE_SHARED => comm.split_by_resource(Some(Resource::NODE), key)?,
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            comm.split_by_resource(hints.get(RESOURCE_TYPE).and_then(Resource::named), key)?
        }
        MPI_COMM_TYPE_HW_UNGUIDED => comm.split_by_any_resource(key)?.map(|(new, resource)| {
            if let Some(info) = mpi.infos.find(info.number) {
                info.lock().set(RESOURCE_TYPE, resource.name());
            }
            new
        }),
        _ if let Some((_, resource)) =
            mpi.dialect().split_types.iter().find(|(known, _)| *known == split_type) =>
        {
            let new = match resource {
                Some(name) => comm.split_by_resource(Resource::named(name), key)?,
                None => comm.split(Some(0), key)?,
            };
            // A rank that is not confined to one such resource shares it with no other.
            Some(new.map_or_else(|| mpi.runtime().comm_self().dup(), Ok)?)
        }
        _ => {
            let reason = "that is no MPI_COMM_TYPE_ constant";
            return abstain(bad(Class::ARG, "split_type", split_type, reason));
        }
    };
    new.map(|new| set_info(mpi, new.clone(), hints).map(|()| new)).transpose()
}

pub fn free(mpi: &Process, comm: Comm) -> Result<Option<Comm>> {
    mpi.require_not_predefined(Set::Comm, "comm", &comm)?;
    attribute::clear(mpi, &comm)?;
    mpi.runtime().detach_buffer(comm.send_buffer());
    if mpi.comms.handle_of(&comm) == Some(mpi.parent.get()) {
        mpi.parent.set(MPI_COMM_NULL);
    }
    mpi.comms.release(&comm);
    Ok(None)
}

pub fn disconnect(mpi: &Process, comm: Comm) -> Result<Option<Comm>> {
    mpi.require_not_predefined(Set::Comm, "comm", &comm)?;
    // The callbacks may still communicate.
    attribute::clear(mpi, &comm)?;
    comm.disconnect()?;
    free(mpi, comm)
}

pub fn set_info(_: &Process, comm: Comm, info: Info) -> Result<()> {
    comm.agree_on_hints(&info)?;
    comm.set_info(&info)
}

pub fn get_info(_: &Process, comm: Comm) -> Result<Info> {
    Ok(comm.info())
}

pub fn test_inter(_: &Process, comm: Comm) -> Result<bool> {
    Ok(comm.is_inter())
}

pub fn remote_size(mpi: &Process, comm: Comm) -> Result<usize> {
    Ok(remote_group(mpi, comm)?.len())
}

pub fn remote_group(_: &Process, comm: Comm) -> Result<Group> {
    comm.remote_group()
        .cloned()
        .ok_or_else(|| Class::COMM.error("comm is not an intercommunicator"))
}

pub fn intercomm_create(
    mpi: &Process,
    local: Comm,
    leader: i32,
    bridge: Value,
    remote_leader: Value,
    tag: i32,
) -> Result<Comm> {
    local.connect(leader, || Ok((kind::comm(mpi, bridge)?, kind::int(mpi, remote_leader)?)), tag)
}

pub fn intercomm_merge(_: &Process, comm: Comm, high: bool) -> Result<Comm> {
    comm.merge(high)
}
