//! Partitioned communication. The count in a call is that of one partition.

use mortise_runtime::{Comm, Info, Request};

use super::request::{about, required};
use crate::kind::Partitions;
use crate::value::bad;
use crate::{Class, Process, Result};

pub fn send_init(
    _: &Process,
    (first, partitions): Partitions,
    dest: i32,
    tag: i32,
    comm: Comm,
    _hints: Info,
) -> Result<Request> {
    comm.partitioned_send(first.data(), partitions, dest, tag)
}

pub fn recv_init(
    _: &Process,
    (first, partitions): Partitions,
    source: i32,
    tag: i32,
    comm: Comm,
    _hints: Info,
) -> Result<Request> {
    comm.partitioned_receive(first.data(), partitions, source, tag)
}

fn mark(
    mpi: &Process,
    request: Option<Request>,
    partitions: impl Iterator<Item = usize>,
) -> Result<()> {
    let request = required(request)?;
    about(mpi, request, mpi.runtime().mark_ready(request, partitions))
}

pub fn ready(mpi: &Process, partition: usize, request: Option<Request>) -> Result<()> {
    mark(mpi, request, partition..=partition)
}

pub fn ready_range(mpi: &Process, low: usize, high: usize, request: Option<Request>) -> Result<()> {
    if low > high {
        let error = bad(Class::ARG, "partition_low", low, format_args!("partition_high is {high}"));
        return about(mpi, required(request)?, Err(error));
    }
    mark(mpi, request, low..=high)
}

pub fn ready_list(
    mpi: &Process,
    _length: usize,
    partitions: Vec<usize>,
    request: Option<Request>,
) -> Result<()> {
    mark(mpi, request, partitions.into_iter())
}

/// A null request counts as one that has arrived.
pub fn arrived(mpi: &Process, request: Option<Request>, partition: usize) -> Result<bool> {
    let Some(request) = request else { return Ok(true) };
    about(mpi, request, mpi.runtime().has_arrived(request, partition))
}
