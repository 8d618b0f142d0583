//! Data sieving.
//!
//! Runs that lie close together are read or written as one range, through a buffer. A sieved write
//! puts back the bytes between its runs, so it locks the range. That protects a neighbour only if
//! the neighbour locks too, so while sieving is on every write does.
//!
//! Invariant: a cluster's runs lie in its span, to which `load` grows the bounce buffer, and add up
//! to the slice of the caller's live buffer that goes with it. `storage` keeps `fd` open.

use std::os::fd::RawFd;

use mortise_sdk::fbtl::Channel;
use mortise_sdk::fs::StorageRef;
use mortise_sdk::{Buffer, Class, Result, Run};

use crate::cluster::Cluster;
use crate::{Posix, calls};

pub struct Sieve {
    posix: Posix,
    fd: RawFd,
    storage: StorageRef,
    bounce: Vec<u8>,
}

impl Sieve {
    pub fn new(posix: Posix, storage: &StorageRef) -> Result<Self> {
        let fd = storage.descriptor();
        let fd = fd.ok_or_else(|| Class::IO.error("fbtl/posix needs a file with a descriptor"))?;
        Ok(Self { posix, fd, storage: storage.clone(), bounce: Vec::new() })
    }

    /// Fills the bounce buffer with the cluster's span. Returns how much of it the file has.
    fn load(&mut self, cluster: &Cluster<'_>) -> Result<usize> {
        self.bounce.resize(self.bounce.len().max(cluster.span), 0);
        let span = Buffer::contiguous(self.bounce.as_mut_ptr(), cluster.span);
        // SAFETY: the bounce buffer is that long, and the storage keeps the descriptor open.
        unsafe { calls::read(self.fd, cluster.start, &span, 0) }
    }

    unsafe fn read_sieved(&mut self, cluster: &Cluster<'_>, into: &Buffer) -> Result<usize> {
        let (present, mut read) = (self.load(cluster)?, 0);
        for (at, offset, len) in cluster.places() {
            let len = len.min(present.saturating_sub(at));
            // SAFETY: `into` has room for the cluster's data, and the run lies in the span.
            unsafe { into.write(offset, self.bounce[at..].as_ptr(), len) };
            read += len;
        }
        Ok(read)
    }

    unsafe fn write_sieved(&mut self, cluster: &Cluster<'_>, data: &Buffer) -> Result<()> {
        let present = self.load(cluster)?;
        self.bounce[present..cluster.span].fill(0);
        // SAFETY: `data` has the cluster's data, and each run lies in the span.
        unsafe {
            for (at, offset, len) in cluster.places() {
                data.read(offset, self.bounce[at..].as_mut_ptr(), len);
            }
            let span = Buffer::contiguous(self.bounce.as_mut_ptr(), cluster.span);
            calls::write(self.fd, cluster.start, &span, 0)
        }
    }

    unsafe fn write_each(&self, cluster: &Cluster<'_>, data: &Buffer) -> Result<()> {
        let room = self.posix.params.max_tmpbuf_size.0;
        cluster.places().try_for_each(|(at, offset, len)| {
            // SAFETY: `data` has the cluster's data.
            unsafe {
                calls::write(self.fd, cluster.start + at as u64, &data.slice(offset, len), room)
            }
        })
    }
}

impl Channel for Sieve {
    unsafe fn read(&mut self, mut runs: &[Run], into: &Buffer) -> Result<usize> {
        let (params, mut done) = (self.posix.params, 0);
        while !runs.is_empty() {
            let cluster = Cluster::first(runs, &params, params.read_datasieving);
            let part = into.slice(done, cluster.bytes);
            // SAFETY: the same contract.
            let read = unsafe {
                match cluster.runs {
                    [_] => calls::read(self.fd, cluster.start, &part, params.max_tmpbuf_size.0)?,
                    _ => self.read_sieved(&cluster, &part)?,
                }
            };
            (done, runs) = (done + read, &runs[cluster.runs.len()..]);
            if read < cluster.bytes {
                break;
            }
        }
        self.posix.bytes_read.add(done as u64);
        Ok(done)
    }

    unsafe fn write(&mut self, mut runs: &[Run], data: &Buffer, locked: bool) -> Result<()> {
        let (sieving, mut done) = (self.posix.params.write_datasieving, 0);
        while !runs.is_empty() {
            let may_sieve = sieving && self.storage.is_readable();
            let cluster = Cluster::first(runs, &self.posix.params, may_sieve);
            let (part, span, gapped) =
                (data.slice(done, cluster.bytes), cluster.span as u64, cluster.runs.len() > 1);
            let took_lock = sieving && !locked && self.storage.lock(cluster.start, span, gapped)?;
            // SAFETY: the same contract.
            let written = unsafe {
                match gapped && (locked || took_lock) {
                    true => self.write_sieved(&cluster, &part),
                    false => self.write_each(&cluster, &part),
                }
            };
            if took_lock {
                self.storage.unlock(cluster.start, span)?;
            }
            written?;
            (done, runs) = (done + cluster.bytes, &runs[cluster.runs.len()..]);
        }
        self.posix.bytes_written.add(done as u64);
        Ok(())
    }
}
