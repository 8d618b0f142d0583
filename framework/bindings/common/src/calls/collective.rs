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
    let mut collective = Collective::new(operation, send.arg(), receive.arg()).rooted(root);
    if operation >= Operation::NEIGHBOR_ALLGATHER {
        collective.neighbors = Some(comm.neighbors()?);
    } else if !comm.is_inter() {
        send.require_no_alias(&receive, comm.rank() as usize)?;
    }
    run(&comm, &collective, form)
}

macro_rules! rooted {
    ($($name:ident: $operation:ident),*) => {$(
        pub fn $name(
            mpi: &Process, send: Side, recv: Side, root: Root, comm: Comm, form: Form,
        ) -> Result<Started> {
            transfer(mpi, Operation::$operation, root, [send, recv], comm, form)
        }
    )*};
}

macro_rules! rootless {
    ($($name:ident: $operation:ident),*) => {$(
        pub fn $name(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
            transfer(mpi, Operation::$operation, Root::None, [send, recv], comm, form)
        }
    )*};
}

rooted! { gather: GATHER, gatherv: GATHERV, scatter: SCATTER, scatterv: SCATTERV }

rootless! {
    allgather: ALLGATHER, allgatherv: ALLGATHERV,
    alltoall: ALLTOALL, alltoallv: ALLTOALLV, alltoallw: ALLTOALLW,
    neighbor_allgather: NEIGHBOR_ALLGATHER, neighbor_allgatherv: NEIGHBOR_ALLGATHERV,
    neighbor_alltoall: NEIGHBOR_ALLTOALL, neighbor_alltoallv: NEIGHBOR_ALLTOALLV,
    neighbor_alltoallw: NEIGHBOR_ALLTOALLW
}
