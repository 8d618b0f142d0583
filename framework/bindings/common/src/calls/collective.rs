//! Collectives that only move data.

use mortise_runtime::Comm;
use mortise_runtime::coll::{Arg, Collective, Operation, Root};

use crate::kind::{Role, Side};
use crate::{Form, Process, Result, Started};

#[inline(always)]
pub(super) fn run(comm: &Comm, collective: &Collective<'_>, form: Form) -> Result<Started> {
    match form {
        Form::Blocking => comm.collective(collective).map(|()| None),
        Form::Nonblocking => comm.icollective(collective).map(Some),
        Form::Persistent => comm.collective_init(collective).map(Some),
    }
}

#[inline(always)]
pub fn barrier(_: &Process, comm: Comm, form: Form) -> Result<Started> {
    run(&comm, &Collective::barrier(), form)
}

#[inline(always)]
pub fn bcast(mpi: &Process, data: Side, root: Root, comm: Comm, form: Form) -> Result<Started> {
    let data = data.check(mpi, if root == Root::Beside { Role::Ignored } else { Role::Single })?;
    run(&comm, &Collective::new(Operation::BCAST, Arg::Absent, data.arg()).rooted(root), form)
}

fn transfer(
    mpi: &Process,
    operation: Operation,
    root: Root,
    [send, receive]: [Side; 2],
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let [sent, received] = comm.roles(operation, root)?;
    let (send, receive) = (send.check(mpi, sent)?, receive.check(mpi, received)?);
    if !comm.is_inter() {
        send.require_no_alias(&receive, comm.rank() as usize)?;
    }
    run(&comm, &Collective::new(operation, send.arg(), receive.arg()).rooted(root), form)
}

pub fn gather(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::GATHER, root, [send, recv], comm, form)
}

pub fn gatherv(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::GATHERV, root, [send, recv], comm, form)
}

pub fn scatter(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::SCATTER, root, [send, recv], comm, form)
}

pub fn scatterv(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::SCATTERV, root, [send, recv], comm, form)
}

pub fn allgather(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLGATHER, Root::None, [send, recv], comm, form)
}

pub fn allgatherv(
    mpi: &Process,
    send: Side,
    recv: Side,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::ALLGATHERV, Root::None, [send, recv], comm, form)
}

pub fn alltoall(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLTOALL, Root::None, [send, recv], comm, form)
}

pub fn alltoallv(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLTOALLV, Root::None, [send, recv], comm, form)
}

pub fn alltoallw(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLTOALLW, Root::None, [send, recv], comm, form)
}
