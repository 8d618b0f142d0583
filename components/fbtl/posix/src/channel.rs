//! One file's reads and writes.
//!
//! Runs that lie close together are read as one range, through a buffer: data sieving. Writes are
//! never sieved, since putting back the bytes between the runs would undo another process's write.
//!
//! Invariant: a cluster's runs lie in its span, to which `load` grows the bounce buffer, and add up
//! to the slice of the caller's live buffer that goes with it. `_storage` keeps `fd` open.

use std::os::fd::RawFd;

use mortise_sdk::fbtl::Channel;
use mortise_sdk::fs::StorageRef;
use mortise_sdk::{Buffer, Class, Result, Run};

use crate::cluster::Cluster;
use crate::mapped::MappedWriter;
use crate::{Posix, calls};

pub struct PosixChannel {
    posix: Posix,
    fd: RawFd,
    mapped: Option<MappedWriter>,
    bounce: Vec<u8>,
    _storage: StorageRef,
}

impl PosixChannel {
    pub fn new(posix: Posix, storage: &StorageRef) -> Result<Self> {
        let fd = storage.descriptor();
        let fd = fd.ok_or_else(|| Class::IO.error("fbtl/posix needs a file with a descriptor"))?;
        let mapped = MappedWriter::new(storage, &posix.staging);
        Ok(Self { posix, fd, mapped, bounce: Vec::new(), _storage: storage.clone() })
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

    unsafe fn write_cluster(&mut self, cluster: &Cluster<'_>, data: &Buffer) -> Result<()> {
        let room = self.posix.params.max_tmpbuf_size.0;
        // SAFETY: `data` has the cluster's data, of which `front` has the start.
        unsafe {
            let (Some(mapped), Some(front)) = (&mut self.mapped, cluster.without_last()) else {
                return self.write_each(cluster, data);
            };
            // A mapping cannot extend the file. Writing the last run does so by exactly enough, and
            // unlike `ftruncate` never cuts off what another process has just added.
            let last = cluster.runs[front.runs.len()];
            let last_data = data.slice(front.bytes, last.len);
            calls::write(self.fd, last.displacement as u64, &last_data, room)?;
            let data = data.slice(0, front.bytes);
            match MappedWriter::suits(&front) && mapped.write(&front, &data, room).is_some() {
                true => Ok(()),
                // If the file is at fault, these calls tell how.
                false => self.write_each(&front, &data),
            }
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

impl Channel for PosixChannel {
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

    unsafe fn write(&mut self, mut runs: &[Run], data: &Buffer, _locked: bool) -> Result<()> {
        let mut done = 0;
        while !runs.is_empty() {
            let cluster = Cluster::first(runs, &self.posix.params, self.mapped.is_some());
            // SAFETY: the same contract.
            unsafe { self.write_cluster(&cluster, &data.slice(done, cluster.bytes)) }?;
            (done, runs) = (done + cluster.bytes, &runs[cluster.runs.len()..]);
        }
        self.posix.bytes_written.add(done as u64);
        Ok(())
    }
}
