//! Groups.

use std::rc::Rc;

use mortise_runtime::{Group, Similarity};

use crate::kind::{self, Array};
use crate::{Process, Result};

pub fn size(_: &Process, group: Rc<Group>) -> Result<usize> {
    Ok(group.len())
}

pub fn rank(mpi: &Process, group: Rc<Group>) -> Result<Option<usize>> {
    Ok(group.rank_of(mpi.runtime().me()).map(|rank| rank as usize))
}

pub fn translate_ranks(
    _: &Process,
    from: Rc<Group>,
    _n: usize,
    ranks: Vec<i32>,
    to: Rc<Group>,
) -> Result<Vec<Option<i32>>> {
    from.translate(&ranks, &to)
}

pub fn compare(_: &Process, first: Rc<Group>, second: Rc<Group>) -> Result<Similarity> {
    Ok(first.compare(&second))
}

pub fn union(_: &Process, first: Rc<Group>, second: Rc<Group>) -> Result<Group> {
    Ok(first.union(&second))
}

pub fn intersection(_: &Process, first: Rc<Group>, second: Rc<Group>) -> Result<Group> {
    Ok(first.intersection(&second))
}

pub fn difference(_: &Process, first: Rc<Group>, second: Rc<Group>) -> Result<Group> {
    Ok(first.difference(&second))
}

pub fn incl(_: &Process, group: Rc<Group>, _n: usize, ranks: Vec<i32>) -> Result<Group> {
    group.include(&ranks)
}

pub fn excl(_: &Process, group: Rc<Group>, _n: usize, ranks: Vec<i32>) -> Result<Group> {
    group.exclude(&ranks)
}

fn expand(mpi: &Process, group: &Group, ranges: Array) -> Result<Vec<i32>> {
    group.expand(ranges.read(mpi, kind::int)?.as_chunks().0)
}

pub fn range_incl(mpi: &Process, group: Rc<Group>, _n: usize, ranges: Array) -> Result<Group> {
    group.include(&expand(mpi, &group, ranges)?)
}

pub fn range_excl(mpi: &Process, group: Rc<Group>, _n: usize, ranges: Array) -> Result<Group> {
    group.exclude(&expand(mpi, &group, ranges)?)
}

/// Constructors return `MPI_GROUP_EMPTY`, so freeing that is no error.
pub fn free(mpi: &Process, group: Rc<Group>) -> Result<Option<Rc<Group>>> {
    mpi.groups.release(&group);
    Ok(None)
}
