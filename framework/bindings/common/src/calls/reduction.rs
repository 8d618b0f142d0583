//! Reductions and their operations.

use std::rc::Rc;

use mortise_runtime::coll::{Arg, Collective, Operation, Root};
use mortise_runtime::{Comm, Op, UserFunction};

use super::collective::run;
use crate::constants::Set;
use crate::kind::{self, Array, Block, Operands};
use crate::{Class, Form, Process, Result, Started};

/// A reduction of whole vectors, in which this rank may send, receive or both.
#[inline(always)]
fn combine(
    mpi: &Process,
    (operation, root): (Operation, Root),
    operands: Operands,
    (sends, receives): (bool, bool),
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let op = kind::op(mpi, operands.op)?;
    let in_place = sends && receives && operands.send.is_in_place();
    let ty = operands.receive.datatype(mpi)?;
    let send = match in_place {
        true => Arg::InPlace,
        false if sends => Arg::One(operands.send.data(mpi, &ty)?),
        false => Arg::Absent,
    };
    let receive = if receives { Arg::One(operands.receive.data(mpi, &ty)?) } else { Arg::Absent };
    let send = if sends && receives && operands.is_alias(mpi)? { Arg::InPlace } else { send };
    run(&comm, &Collective::new(operation, send, receive).rooted(root).reducing(&op), form)
}

#[inline(always)]
pub fn reduce(
    mpi: &Process,
    operands: Operands,
    root: Root,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    #[cold]
    fn stand_by(comm: Comm, form: Form) -> Result<Started> {
        let idle = Collective::new(Operation::REDUCE, Arg::Absent, Arg::Absent);
        run(&comm, &idle.rooted(Root::Beside), form)
    }
    if root == Root::Beside {
        return stand_by(comm, form);
    }
    let parts = (comm.talks_to_root(root), comm.is_root(root));
    combine(mpi, (Operation::REDUCE, root), operands, parts, comm, form)
}

#[inline(always)]
pub fn allreduce(mpi: &Process, operands: Operands, comm: Comm, form: Form) -> Result<Started> {
    combine(mpi, (Operation::ALLREDUCE, Root::None), operands, (true, true), comm, form)
}

#[inline(always)]
pub fn scan(mpi: &Process, operands: Operands, comm: Comm, form: Form) -> Result<Started> {
    comm.require_intra()?;
    combine(mpi, (Operation::SCAN, Root::None), operands, (true, true), comm, form)
}

#[inline(always)]
pub fn exscan(mpi: &Process, operands: Operands, comm: Comm, form: Form) -> Result<Started> {
    comm.require_intra()?;
    // Rank 0 receives nothing, but would wait alone if the others were refused.
    let receives = operands.is_alias(mpi)? || comm.rank() > 0 || operands.send.is_in_place();
    combine(mpi, (Operation::EXSCAN, Root::None), operands, (true, receives), comm, form)
}

/// Where the input of a reduce-scatter lies. An intercommunicator has no in-place form.
fn input_of(operands: Operands, comm: &Comm) -> Block {
    if operands.send.is_in_place() && !comm.is_inter() { operands.receive } else { operands.send }
}

pub fn reduce_scatter(
    mpi: &Process,
    (operands, counts): (Operands, Array),
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let counts = counts.read(mpi, kind::count)?;
    let total = counts.iter().try_fold(0usize, |total, count| total.checked_add(*count));
    let total = total.ok_or_else(|| Class::COUNT.error("the sum of recvcounts overflows"))?;
    let input = input_of(operands, &comm).with_count(total).items(mpi)?;
    let output = operands.receive.with_count(counts[comm.rank() as usize]).items(mpi)?;
    Operands { send: operands.send.with_count(output.count), ..operands }.is_alias(mpi)?;
    let op = kind::op(mpi, operands.op)?;
    let (send, receive) = (Arg::Cut(input.data(), &counts), Arg::One(output.data()));
    run(&comm, &Collective::new(Operation::REDUCE_SCATTER, send, receive).reducing(&op), form)
}

#[inline(always)]
pub fn reduce_scatter_block(
    mpi: &Process,
    operands: Operands,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    let (input, output) = (input_of(operands, &comm).items(mpi)?, operands.receive.items(mpi)?);
    operands.is_alias(mpi)?;
    let op = kind::op(mpi, operands.op)?;
    let (send, receive) = (Arg::Equal(input.data()), Arg::One(output.data()));
    run(&comm, &Collective::new(Operation::REDUCE_SCATTER_BLOCK, send, receive).reducing(&op), form)
}

pub fn reduce_local(mpi: &Process, operands: Operands) -> Result<()> {
    let (input, inout) = (operands.send.items(mpi)?, operands.receive.items(mpi)?);
    operands.is_alias(mpi)?;
    mpi.runtime().reduce_local(&kind::op(mpi, operands.op)?, input.data(), inout.data())
}

pub fn op_create(_: &Process, function: Rc<UserFunction>, commutative: bool) -> Result<Op> {
    Ok(Op::User { function, commutative })
}

pub fn op_commutative(_: &Process, op: Op) -> Result<bool> {
    Ok(op.is_commutative())
}

pub fn op_free(mpi: &Process, op: Op) -> Result<Option<Op>> {
    mpi.require_not_predefined(Set::Op, "op", &op)?;
    mpi.ops.release(&op);
    Ok(None)
}
