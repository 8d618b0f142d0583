//! One file's reads and writes.
//!
//! Runs that lie close together are read as one range, through a buffer: data sieving. Writes are
//! never sieved, since putting back the bytes between the runs would undo another process's write.

use std::os::fd::RawFd;
use std::rc::Rc;

use mortise_sdk::{Buffer, Result, Run};

use crate::mapped::{MappedWriter, Staging};
use crate::{PosixParams, vectored};

/// What one thread needs to read and write one file.
pub struct Mover {
    params: PosixParams,
    fd: RawFd,
    mapped: Option<MappedWriter>,
    bounce: Vec<u8>,
}

impl Mover {
    /// With `staging`, small strided writes go through a mapping.
    ///
    /// # Safety
    /// `fd` stays open as long as the result is used.
    pub unsafe fn new(fd: RawFd, params: PosixParams, staging: Option<&Rc<Staging>>) -> Self {
        // SAFETY: the same contract.
        let mapped = staging.map(|staging| unsafe { MappedWriter::new(fd, staging) });
        Self { params, fd, mapped, bounce: Vec::new() }
    }

    /// Fills the bounce buffer with the cluster's span. Returns how much of it the file has.
    fn load(&mut self, cluster: &Cluster<'_>) -> Result<usize> {
        self.bounce.resize(self.bounce.len().max(cluster.span), 0);
        let span = Buffer::contiguous(self.bounce.as_mut_ptr(), cluster.span);
        // SAFETY: the bounce buffer is that long, and the descriptor is open.
        unsafe { vectored::read(self.fd, cluster.start, &span, 0) }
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
        let max_packed = self.params.max_tmpbuf_size.0;
        // SAFETY: `data` has the cluster's data, of which `front` has the start.
        unsafe {
            let (Some(mapped), Some(front)) = (&mut self.mapped, cluster.without_last()) else {
                return self.write_each(cluster, data);
            };
            // A mapping cannot extend the file. Writing the last run does so by exactly enough, and
            // unlike `ftruncate` never cuts off what another process has just added.
            let last = cluster.runs[front.runs.len()];
            let last_data = data.slice(front.bytes, last.len);
            vectored::write(self.fd, last.displacement as u64, &last_data, max_packed)?;
            let data = data.slice(0, front.bytes);
            match MappedWriter::suits(&front) && mapped.write(&front, &data, max_packed).is_some() {
                true => Ok(()),
                // If the file is at fault, these calls return the error.
                false => self.write_each(&front, &data),
            }
        }
    }

    unsafe fn write_each(&self, cluster: &Cluster<'_>, data: &Buffer) -> Result<()> {
        let max_packed = self.params.max_tmpbuf_size.0;
        cluster.places().try_for_each(|(at, offset, len)| {
            // SAFETY: `data` has the cluster's data.
            unsafe {
                vectored::write(
                    self.fd,
                    cluster.start + at as u64,
                    &data.slice(offset, len),
                    max_packed,
                )
            }
        })
    }

    /// # Safety
    /// As for [`Channel::read`](mortise_sdk::fbtl::Channel::read).
    pub unsafe fn read(&mut self, mut runs: &[Run], into: &Buffer) -> Result<usize> {
        let (params, mut done) = (self.params, 0);
        while !runs.is_empty() {
            let cluster = Cluster::first(runs, &params, params.read_datasieving);
            let part = into.slice(done, cluster.bytes);
            // SAFETY: the same contract.
            let read = unsafe {
                match cluster.runs {
                    [_] => vectored::read(self.fd, cluster.start, &part, params.max_tmpbuf_size.0)?,
                    _ => self.read_sieved(&cluster, &part)?,
                }
            };
            (done, runs) = (done + read, &runs[cluster.runs.len()..]);
            if read < cluster.bytes {
                break;
            }
        }
        Ok(done)
    }

    /// # Safety
    /// As for [`Channel::write`](mortise_sdk::fbtl::Channel::write).
    pub unsafe fn write(&mut self, mut runs: &[Run], data: &Buffer) -> Result<()> {
        let mut done = 0;
        while !runs.is_empty() {
            let cluster = Cluster::first(runs, &self.params, self.mapped.is_some());
            // SAFETY: the same contract.
            unsafe { self.write_cluster(&cluster, &data.slice(done, cluster.bytes)) }?;
            (done, runs) = (done + cluster.bytes, &runs[cluster.runs.len()..]);
        }
        Ok(())
    }
}

/// Runs in ascending order that are handled together.
pub struct Cluster<'a> {
    pub runs: &'a [Run],
    pub start: u64,
    /// From the start of the first to the end of the last.
    pub span: usize,
    pub bytes: usize,
}

impl<'a> Cluster<'a> {
    /// The first runs that lie close together; only one unless `joining`.
    pub fn first(runs: &'a [Run], params: &PosixParams, joining: bool) -> Self {
        let PosixParams { max_gap_size, max_tmpbuf_size, .. } = params;
        let (start, mut span, mut bytes, mut count) =
            (runs[0].displacement, runs[0].len, runs[0].len, 1);
        for run in runs[1..].iter().take_while(|_| joining) {
            let gap = run.displacement - start - span as isize;
            if gap < 0
                || gap as usize > max_gap_size.0
                || span + gap as usize + run.len > max_tmpbuf_size.0
            {
                break;
            }
            (span, bytes, count) = (span + gap as usize + run.len, bytes + run.len, count + 1);
        }
        Self { runs: &runs[..count], start: start as u64, span, bytes }
    }

    /// All but its last run.
    pub fn without_last(&self) -> Option<Self> {
        let (dropped, runs) = self.runs.split_last()?;
        let span =
            runs.last().map(|run| run.displacement as usize + run.len - self.start as usize)?;
        Some(Self { runs, start: self.start, span, bytes: self.bytes - dropped.len })
    }

    /// Each run's place in the span, and in the cluster's data.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize, usize)> + use<'a> {
        let (start, mut next) = (self.start, 0);
        self.runs.iter().map(move |run| {
            next += run.len;
            ((run.displacement as u64 - start) as usize, next - run.len, run.len)
        })
    }
}
