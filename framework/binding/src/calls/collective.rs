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

pub fn bcast(mpi: &Process, data: Side, root: Root, comm: Comm, form: Form) -> Result<Started> {
    let data = data.check(mpi, if root == Root::Beside { Role::Ignored } else { Role::Single })?;
    run(&comm, &Collective::new(Operation::BCAST, Arg::Absent, data.arg()).rooted(root), form)
}

/// Which blocks a rank sends and receives.
#[derive(Clone, Copy)]
enum Pattern {
    ToRoot(Root),
    FromRoot(Root),
    OneToEach,
    EachToEach,
}

fn transfer(
    mpi: &Process,
    operation: Operation,
    pattern: Pattern,
    [send, receive]: [Side; 2],
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let each = Role::Each(comm.targets().len());
    let at_root = |root| if comm.is_root(root) { each } else { Role::Ignored };
    let own = |root| if comm.talks_to_root(root) { Role::Single } else { Role::Ignored };
    let (sent, received, root) = match pattern {
        Pattern::ToRoot(root) => (own(root), at_root(root), root),
        Pattern::FromRoot(root) => (at_root(root), own(root), root),
        Pattern::OneToEach => (Role::Single, each, Root::None),
        Pattern::EachToEach => (each, each, Root::None),
    };
    let (send, receive) = (send.check(mpi, sent)?, receive.check(mpi, received)?);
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
    transfer(mpi, Operation::GATHER, Pattern::ToRoot(root), [send, recv], comm, form)
}

pub fn gatherv(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::GATHERV, Pattern::ToRoot(root), [send, recv], comm, form)
}

pub fn scatter(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::SCATTER, Pattern::FromRoot(root), [send, recv], comm, form)
}

pub fn scatterv(
    mpi: &Process,
    send: Side,
    recv: Side,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::SCATTERV, Pattern::FromRoot(root), [send, recv], comm, form)
}

pub fn allgather(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLGATHER, Pattern::OneToEach, [send, recv], comm, form)
}

pub fn allgatherv(
    mpi: &Process,
    send: Side,
    recv: Side,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    transfer(mpi, Operation::ALLGATHERV, Pattern::OneToEach, [send, recv], comm, form)
}

pub fn alltoall(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLTOALL, Pattern::EachToEach, [send, recv], comm, form)
}

pub fn alltoallv(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLTOALLV, Pattern::EachToEach, [send, recv], comm, form)
}

pub fn alltoallw(mpi: &Process, send: Side, recv: Side, comm: Comm, form: Form) -> Result<Started> {
    transfer(mpi, Operation::ALLTOALLW, Pattern::EachToEach, [send, recv], comm, form)
}
