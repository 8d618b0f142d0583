//! Collectives that only move data.

use mortise_runtime::Comm;
use mortise_runtime::coll::{Arg, Collective, Operation, Root};

use crate::kind::{Blocks, Side, in_place, is_alias};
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
    let items = data.items(mpi, root != Root::Beside)?;
    let data = items.as_ref().map_or(Arg::Absent, |items| Arg::One(items.data()));
    run(&comm, &Collective::new(Operation::BCAST, Arg::Absent, data).rooted(root), form)
}

#[inline(always)]
fn transfer(
    mpi: &Process,
    operation: Operation,
    root: Root,
    [send, receive]: [&Side; 2],
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let [sent, received] = comm.roles(operation, root)?;
    let (sent_types, received_types) = (send.types(mpi, sent)?, receive.types(mpi, received)?);
    let (mut sent_blocks, mut received_blocks) = (Blocks::new(), Blocks::new());
    let send = send.arg(mpi, sent, &sent_types, &mut sent_blocks)?;
    let receive = receive.arg(mpi, received, &received_types, &mut received_blocks)?;
    let mut collective = Collective::new(operation, send, receive).rooted(root);
    if operation >= Operation::NEIGHBOR_ALLGATHER {
        collective.neighbors = Some(comm.neighbors()?);
    } else if !comm.is_inter() && is_alias(mpi, send, receive, comm.rank() as usize)? {
        (collective.send, collective.receive) = in_place(send, receive, &comm);
    }
    run(&comm, &collective, form)
}

macro_rules! rooted {
    ($($name:ident: $operation:ident),*) => {$(
        #[inline(always)]
        pub fn $name(
            mpi: &Process, send: Side, recv: Side, root: Root, comm: Comm, form: Form,
        ) -> Result<Started> {
            transfer(mpi, Operation::$operation, root, [&send, &recv], comm, form)
        }
    )*};
}

macro_rules! rootless {
    ($($name:ident: $operation:ident),*) => {$(
        #[inline(always)]
        pub fn $name(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
            transfer(mpi, Operation::$operation, Root::None, [&send, &recv], comm, form)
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
