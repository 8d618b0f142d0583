//! Put, get and the accumulates.

use mortise_op::Builtin;
use mortise_runtime::window::Window;
use mortise_runtime::{Op, Request};

use crate::kind::{Items, Remote, Side, Singles};
use crate::value::bad;
use crate::{Class, Process, Result};

#[inline(always)]
pub fn put(_: &Process, origin: Items, remote: Remote, window: Window) -> Result<()> {
    window.put(origin.data(), remote.target())
}

#[inline(always)]
pub fn get(_: &Process, origin: Items, remote: Remote, window: Window) -> Result<()> {
    window.get(origin.data(), remote.target())
}

#[inline(always)]
fn only_fetches(op: &Op) -> bool {
    matches!(op, Op::Builtin(Builtin::NoOp))
}

#[inline(always)]
pub fn accumulate(
    _: &Process,
    origin: Items,
    remote: Remote,
    op: Op,
    window: Window,
) -> Result<()> {
    if only_fetches(&op) {
        return Err(bad(Class::OP, "op", "MPI_NO_OP", "only a call that fetches takes that"));
    }
    window.accumulate(Some(origin.data()), None, remote.target(), &op)
}

/// With `MPI_NO_OP` the origin's arguments are ignored.
#[inline(always)]
pub fn get_accumulate(
    mpi: &Process,
    origin: Side,
    result: Items,
    remote: Remote,
    op: Op,
    window: Window,
) -> Result<()> {
    let origin = origin.items(mpi, !only_fetches(&op))?;
    window.accumulate(origin.as_ref().map(Items::data), Some(result.data()), remote.target(), &op)
}

#[inline(always)]
pub fn rput(_: &Process, origin: Items, remote: Remote, window: Window) -> Result<Request> {
    window.with_request(
        remote.rank,
        #[inline(always)]
        || window.put(origin.data(), remote.target()),
    )
}

#[inline(always)]
pub fn rget(_: &Process, origin: Items, remote: Remote, window: Window) -> Result<Request> {
    window.with_request(
        remote.rank,
        #[inline(always)]
        || window.get(origin.data(), remote.target()),
    )
}

pub fn raccumulate(
    mpi: &Process,
    origin: Items,
    remote: Remote,
    op: Op,
    window: Window,
) -> Result<Request> {
    window.with_request(remote.rank, || accumulate(mpi, origin, remote, op, window.clone()))
}

pub fn rget_accumulate(
    mpi: &Process,
    origin: Side,
    result: Items,
    remote: Remote,
    op: Op,
    window: Window,
) -> Result<Request> {
    window.with_request(remote.rank, || {
        get_accumulate(mpi, origin, result, remote, op, window.clone())
    })
}

#[inline(always)]
pub fn fetch_and_op(
    _: &Process,
    items: Singles<2>,
    rank: i32,
    displacement: i64,
    op: Op,
    window: Window,
) -> Result<()> {
    let target = items.target(rank, displacement);
    // Two calls, each of which the compiler can simplify.
    match only_fetches(&op) {
        true => window.accumulate(None, Some(items.data(1)?), target, &op),
        false => window.accumulate(Some(items.data(0)?), Some(items.data(1)?), target, &op),
    }
}

#[inline(always)]
pub fn compare_and_swap(
    _: &Process,
    items: Singles<3>,
    rank: i32,
    displacement: i64,
    window: Window,
) -> Result<()> {
    let local = [items.data(0)?, items.data(1)?, items.data(2)?];
    window.compare_and_swap(local, items.target(rank, displacement))
}
