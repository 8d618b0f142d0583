//! Collectives among the neighbours of a topology.

use mortise_runtime::Comm;
use mortise_runtime::coll::{Collective, Operation, Root};

use super::collective::run;
use crate::kind::Side;
use crate::{Form, Process, Result, Started};

fn transfer(
    mpi: &Process,
    operation: Operation,
    [send, receive]: [Side; 2],
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let [sent, received] = comm.roles(operation, Root::None)?;
    let (send, receive) = (send.check(mpi, sent)?, receive.check(mpi, received)?);
    let collective = Collective::new(operation, send.arg(), receive.arg());
    run(&comm, &Collective { neighbors: Some(comm.neighbors()?), ..collective }, form)
}

pub fn allgather(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::NEIGHBOR_ALLGATHER, [send, recv], comm, form)
}

pub fn allgatherv(
    mpi: &Process,
    send: Side,
    recv: Side,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::NEIGHBOR_ALLGATHERV, [send, recv], comm, form)
}

pub fn alltoall(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::NEIGHBOR_ALLTOALL, [send, recv], comm, form)
}

pub fn alltoallv(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::NEIGHBOR_ALLTOALLV, [send, recv], comm, form)
}

pub fn alltoallw(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::NEIGHBOR_ALLTOALLW, [send, recv], comm, form)
}
