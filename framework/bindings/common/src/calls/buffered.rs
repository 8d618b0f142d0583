//! The buffers of buffered sends.

use mortise_runtime::{Attachment, Comm, SendBuffer, Session};

use crate::constants::MPI_BUFFER_AUTOMATIC;
use crate::value::bad;
use crate::{Class, Form, Process, Result, Started};

fn attach_to(buffer: &SendBuffer, address: *mut u8, size: usize) -> Result<()> {
    if address.addr() == MPI_BUFFER_AUTOMATIC as usize {
        return buffer.attach(Attachment::Automatic);
    }
    if address.is_null() && size > 0 {
        return Err(bad(Class::BUFFER, "buffer", "a null pointer", format_args!("size is {size}")));
    }
    buffer.attach(Attachment::Memory { address, size })
}

/// The address and the size of what was attached.
fn detach_from(mpi: &Process, buffer: &SendBuffer) -> Result<(usize, usize)> {
    Ok(match mpi.runtime().detach_buffer(buffer) {
        Some(Attachment::Memory { address, size }) => (address.expose_provenance(), size),
        Some(Attachment::Automatic) => (MPI_BUFFER_AUTOMATIC as usize, 0),
        None => (0, 0),
    })
}

fn flush_of(mpi: &Process, buffer: &SendBuffer, form: Form) -> Result<Started> {
    if form == Form::Nonblocking {
        return mpi.runtime().iflush_buffer(buffer).map(Some);
    }
    mpi.runtime().flush_buffer(buffer);
    Ok(None)
}

pub fn attach(mpi: &Process, address: *mut u8, size: usize) -> Result<()> {
    attach_to(mpi.runtime().send_buffer(), address, size)
}

pub fn detach(mpi: &Process) -> Result<(usize, usize)> {
    detach_from(mpi, mpi.runtime().send_buffer())
}

pub fn flush(mpi: &Process, form: Form) -> Result<Started> {
    flush_of(mpi, mpi.runtime().send_buffer(), form)
}

pub fn comm_attach(_: &Process, comm: Comm, address: *mut u8, size: usize) -> Result<()> {
    attach_to(comm.send_buffer(), address, size)
}

pub fn comm_detach(mpi: &Process, comm: Comm) -> Result<(usize, usize)> {
    detach_from(mpi, comm.send_buffer())
}

pub fn comm_flush(mpi: &Process, comm: Comm, form: Form) -> Result<Started> {
    flush_of(mpi, comm.send_buffer(), form)
}

pub fn session_attach(_: &Process, session: Session, address: *mut u8, size: usize) -> Result<()> {
    attach_to(session.send_buffer(), address, size)
}

pub fn session_detach(mpi: &Process, session: Session) -> Result<(usize, usize)> {
    detach_from(mpi, session.send_buffer())
}

pub fn session_flush(mpi: &Process, session: Session, form: Form) -> Result<Started> {
    flush_of(mpi, session.send_buffer(), form)
}
