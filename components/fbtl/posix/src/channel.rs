//! One open file: blocking transfers run on the caller's thread, and nonblocking ones on the worker.
//!
//! Invariant: the storage keeps `fd` open. The file outlives its routines, and so its jobs.

use std::os::fd::RawFd;
use std::rc::Rc;

use mortise_sdk::fbtl::Channel;
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{Direction, Transfer};
use mortise_sdk::task::{Routine, TaskRef};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Buffer, Class, Result, Run};

use crate::Posix;
use crate::mapped::MappedWriter;
use crate::mover::Mover;
use crate::worker::{Job, Worker};

pub struct PosixChannel {
    posix: Posix,
    fd: RawFd,
    is_mappable: bool,
    mover: Mover,
    /// From its first transfer in the background on.
    worker: Option<Rc<Worker>>,
    _storage: StorageRef,
}

impl PosixChannel {
    pub fn new(posix: Posix, storage: &StorageRef) -> Result<Self> {
        let fd = storage.descriptor();
        let fd = fd.ok_or_else(|| Class::IO.error("fbtl/posix needs a file with a descriptor"))?;
        let obstacle = MappedWriter::obstacle(storage);
        debug!(
            "descriptor {fd}: data sieving for reads is {}",
            if posix.params.read_datasieving { "on" } else { "off" }
        );
        match obstacle {
            None => debug!("descriptor {fd}: small strided writes go through a mapping"),
            Some(reason) => {
                debug!("descriptor {fd}: one write call for each run, because {reason}")
            }
        }
        let is_mappable = obstacle.is_none();
        // SAFETY: the invariant.
        let mover = unsafe { Mover::new(fd, posix.params, is_mappable.then_some(&posix.staging)) };
        Ok(Self { posix, fd, is_mappable, mover, worker: None, _storage: storage.clone() })
    }

    /// The worker, if a transfer of `len` bytes is to go to it.
    fn worker_for(&mut self, len: usize) -> Option<Rc<Worker>> {
        let params = &self.posix.params;
        // A small one still queues behind others, so that transfers keep their order.
        let is_busy = self.worker.as_ref().is_some_and(|worker| worker.is_busy());
        if !params.background || (len < params.background_min_size.0 && !is_busy) {
            return None;
        }
        if self.worker.is_none() {
            let started = Worker::shared(&self.posix.host, params.background_keeps_binding);
            self.worker = started.inspect_err(|cause| debug!("no thread for files: {cause}")).ok();
        }
        self.worker.clone()
    }
}

impl Channel for PosixChannel {
    unsafe fn read(&mut self, runs: &[Run], into: &Buffer) -> Result<usize> {
        // SAFETY: the same contract.
        let read = unsafe { self.mover.read(runs, into) }?;
        self.posix.bytes_read.add(read as u64);
        Ok(read)
    }

    unsafe fn write(&mut self, runs: &[Run], data: &Buffer, _locked: bool) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.mover.write(runs, data) }?;
        self.posix.bytes_written.add(data.len() as u64);
        Ok(())
    }

    unsafe fn start(&mut self, transfer: &Transfer, task: &TaskRef) -> Result<Option<Routine>> {
        let Some(worker) = self.worker_for(transfer.memory.len()) else { return Ok(None) };
        let Posix { params, bytes_read, bytes_written, background_transfers, .. } = self.posix;
        let counter =
            if transfer.direction == Direction::Read { bytes_read } else { bytes_written };
        background_transfers.add(1);
        // SAFETY: the transfer and the task outlive the routine. By the invariant, so does `fd`.
        unsafe {
            let pending = worker.submit(Job::new(transfer, self.fd, params, self.is_mappable));
            let future = async move {
                transfer.moved.set(pending.end(task).await?);
                counter.add(transfer.moved.get() as u64);
                Ok(())
            };
            Routine::new::<Self, _>(task, future).map(Some)
        }
    }
}
