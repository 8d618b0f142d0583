//! The datatype functions and markers that MPI 3.0 removed. The MPICH ABI and Fortran have them.

use mortise_runtime::Type;

use super::constructor;
use crate::kind::Member;
use crate::{Process, Result, Width};

pub fn extent(_: &Process, datatype: Type) -> Result<isize> {
    Ok(datatype.extent())
}

pub fn lower_bound(_: &Process, datatype: Type) -> Result<isize> {
    Ok(datatype.lb())
}

pub fn upper_bound(_: &Process, datatype: Type) -> Result<isize> {
    Ok(datatype.lb() + datatype.extent())
}

/// A struct with markers is the struct of its other members, resized.
pub fn structure(
    mpi: &Process,
    _count: usize,
    all_lengths: Vec<usize>,
    all_displs: Vec<i64>,
    members: Vec<Member>,
    width: Width,
) -> Result<Type> {
    let (mut lengths, mut displs, mut types) = (Vec::new(), Vec::new(), Vec::new());
    let (mut lower, mut upper) = (Vec::new(), Vec::new());
    for ((length, displ), member) in all_lengths.into_iter().zip(all_displs).zip(members) {
        match member {
            Member::Data(datatype) => {
                lengths.push(length);
                displs.push(displ);
                types.push(datatype);
            }
            _ if length == 0 => {}
            Member::LowerBound => lower.push(displ),
            Member::UpperBound => upper.push(displ),
        }
    }
    let data = constructor::structure(mpi, types.len(), lengths, displs, types, width)?;
    if lower.is_empty() && upper.is_empty() {
        return Ok(data);
    }
    let lower = lower.into_iter().min().unwrap_or(data.lb() as i64);
    let upper = upper.into_iter().max().unwrap_or((data.lb() + data.extent()) as i64);
    constructor::resized(mpi, data, lower, upper.saturating_sub(lower), width)
}
