//! Collectives among the neighbours of a topology.

use mortise_runtime::Comm;
use mortise_runtime::coll::{Collective, Operation};

use super::collective::run;
use crate::kind::{Role, Side};
use crate::{Class, Form, Process, Result, Started};

fn transfer(
    mpi: &Process,
    operation: Operation,
    [send, receive]: [Side; 2],
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let topology = comm.topology().ok_or_else(|| Class::TOPOLOGY.error("comm has no topology"))?;
    let (sources, destinations) = topology.neighbors();
    let sent = match operation {
        Operation::NEIGHBOR_ALLGATHER | Operation::NEIGHBOR_ALLGATHERV => Role::Single,
        _ => Role::Each(destinations.len()),
    };
    let (send, receive) = (send.check(mpi, sent)?, receive.check(mpi, Role::Each(sources.len()))?);
    let collective = Collective::new(operation, send.arg(), receive.arg());
    run(&comm, &Collective { neighbors: Some((sources, destinations)), ..collective }, form)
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
