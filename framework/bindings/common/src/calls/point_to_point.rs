//! Sends, receives and probes.
#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use std::cell::Cell;
use std::rc::Rc;

use mortise_runtime::{Comm, Data, Finished, Mode, PROC_NULL};

use crate::constants::{MPI_MESSAGE_NO_PROC, MPI_MESSAGE_NULL};
use crate::kind::{Items, OutParam};
use crate::objects::Matched;
use crate::status::Statuses;
use crate::{Form, Maybe, Process, Result, Started};

#[inline(always)]
fn send_in(
    mode: Mode,
    items: Items,
    dest: i32,
    tag: i32,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    match form {
        Form::Blocking => comm.send(items.data(), dest, tag, mode).map(|()| None),
        Form::Nonblocking => comm.isend(items.data(), dest, tag, mode).map(Some),
        Form::Persistent => comm.send_init(items.data(), dest, tag, mode).map(Some),
    }
}

/// Also a ready send: knowing that the receive is posted gains nothing.
#[inline(always)]
pub fn send(
    _: &Process,
    items: Items,
    dest: i32,
    tag: i32,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    send_in(Mode::Standard, items, dest, tag, comm, form)
}

#[inline(always)]
pub fn ssend(
    _: &Process,
    items: Items,
    dest: i32,
    tag: i32,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    send_in(Mode::Synchronous, items, dest, tag, comm, form)
}

pub fn bsend(
    _: &Process,
    items: Items,
    dest: i32,
    tag: i32,
    comm: Comm,
    form: Form,
) -> Result<Started> {
    send_in(Mode::Buffered, items, dest, tag, comm, form)
}

/// The end of a blocking receive. A truncated one has a status too.
#[inline(always)]
fn received(finished: Finished, status: Statuses) -> Result<Started> {
    status.set(0, finished.status);
    finished.result().map(|_| None)
}

#[inline(always)]
pub fn recv(
    _: &Process,
    into: Items,
    source: i32,
    tag: i32,
    comm: Comm,
    status: Statuses,
    form: Form,
) -> Result<Started> {
    match form {
        Form::Blocking => received(comm.receive(into.data(), source, tag)?, status),
        Form::Nonblocking => comm.ireceive(into.data(), source, tag).map(Some),
        Form::Persistent => comm.receive_init(into.data(), source, tag).map(Some),
    }
}

#[inline(always)]
fn exchange(
    comm: &Comm,
    send: (Data<'_>, i32, i32),
    receive: (Option<Data<'_>>, i32, i32),
    status: Statuses,
    form: Form,
) -> Result<Started> {
    match form {
        Form::Blocking => received(comm.sendrecv(send, receive)?, status),
        _ => comm.isendrecv(send, receive).map(Some),
    }
}

#[inline(always)]
pub fn sendrecv(
    _: &Process,
    items: Items,
    dest: i32,
    sendtag: i32,
    into: Items,
    source: i32,
    recvtag: i32,
    comm: Comm,
    status: Statuses,
    form: Form,
) -> Result<Started> {
    exchange(
        &comm,
        (items.data(), dest, sendtag),
        (Some(into.data()), source, recvtag),
        status,
        form,
    )
}

pub fn sendrecv_replace(
    _: &Process,
    items: Items,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: Comm,
    status: Statuses,
    form: Form,
) -> Result<Started> {
    exchange(&comm, (items.data(), dest, sendtag), (None, source, recvtag), status, form)
}

#[inline(always)]
fn probe_with(comm: &Comm, source: i32, tag: i32, status: Statuses, wait: bool) -> Result<bool> {
    Ok(comm.probe(source, tag, wait)?.inspect(|found| status.set(0, *found)).is_some())
}

#[inline(always)]
pub fn probe(_: &Process, source: i32, tag: i32, comm: Comm, status: Statuses) -> Result<()> {
    probe_with(&comm, source, tag, status, true).map(drop)
}

#[inline(always)]
pub fn iprobe(_: &Process, source: i32, tag: i32, comm: Comm, status: Statuses) -> Result<bool> {
    probe_with(&comm, source, tag, status, false)
}

#[inline(always)]
fn claim(
    mpi: &Process,
    comm: &Comm,
    (source, tag): (i32, i32),
    status: Statuses,
    wait: bool,
) -> Result<Option<Matched>> {
    let Some((message, found)) = comm.claim(source, tag, wait)? else { return Ok(None) };
    status.set(0, found);
    match message.is_null() {
        true => Ok(mpi.messages.find(MPI_MESSAGE_NO_PROC.into())),
        false => Ok(Some(Rc::new(Cell::new(Some(message))))),
    }
}

#[inline(always)]
pub fn mprobe(
    mpi: &Process,
    source: i32,
    tag: i32,
    comm: Comm,
    status: Statuses,
) -> Result<Option<Matched>> {
    claim(mpi, &comm, (source, tag), status, true)
}

#[inline(always)]
pub fn improbe(
    mpi: &Process,
    source: i32,
    tag: i32,
    comm: Comm,
    status: Statuses,
) -> Result<(bool, Maybe<Matched>)> {
    let message = claim(mpi, &comm, (source, tag), status, false)?;
    Ok((message.is_some(), Maybe(message)))
}

#[inline(always)]
pub fn mrecv(
    mpi: &Process,
    into: Items,
    (matched, handle): (Matched, OutParam),
    status: Statuses,
    form: Form,
) -> Result<Started> {
    // The arguments have passed, so the message is used up even if receiving it fails.
    mpi.messages.release(&matched);
    handle.store(mpi, MPI_MESSAGE_NULL)?;
    let request = match matched.take() {
        Some(message) => message.ireceive(into.data())?,
        None => mpi.runtime().comm_self().ireceive(into.data(), PROC_NULL, 0)?,
    };
    if form == Form::Nonblocking {
        return Ok(Some(request));
    }
    let finished = mpi.runtime().wait(request)?;
    super::completion::report(mpi, request, finished, status.at(0))?;
    Ok(None)
}
