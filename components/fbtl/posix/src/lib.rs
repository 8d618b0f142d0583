//! fbtl/posix: reads and writes on a descriptor, with data sieving.
//!
//! Runs that lie close together are read or written as one range, through a buffer. A sieved write
//! puts back the bytes between its runs, so it locks the range. That protects a neighbour only if
//! the neighbour locks too, so while sieving is on every write does.

mod calls;

use std::os::fd::RawFd;

use mortise_sdk::fbtl::{Channel, ChannelRef, Fbtl};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, SiteRef};
use mortise_sdk::{Buffer, ByteSize, Class, Counter, Host, Params, Result, Run, component};

component! {
    /// Reads and writes POSIX descriptors, with vectored calls and data sieving.
    fbtl, "posix", priority = 10, open = open
}

#[derive(Params, Clone, Copy)]
struct PosixParams {
    /// Read runs that lie close together in one call.
    #[param(default = true)]
    read_datasieving: bool,
    /// Write runs that lie close together by reading, changing and writing their whole range.
    #[param(default = true, agreed)]
    write_datasieving: bool,
    /// Largest gap between two runs that are sieved together.
    #[param(default = "4KiB", level = 6)]
    max_gap_size: ByteSize,
    /// Size of the buffer for sieving, and for packing data that is finely scattered in memory.
    #[param(default = "512KiB", range = "1B..=1GiB", level = 6)]
    max_tmpbuf_size: ByteSize,
}

#[derive(Clone, Copy)]
struct Posix {
    params: PosixParams,
    bytes_read: Counter,
    bytes_written: Counter,
}

fn open(host: &Host, params: PosixParams) -> Result<Posix> {
    Ok(Posix {
        params,
        bytes_read: host.counter("bytes_read", "Bytes of data read from files."),
        bytes_written: host.counter("bytes_written", "Bytes of data written to files."),
    })
}

impl Fbtl for Posix {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(&self, _: &SiteRef, storage: &StorageRef) -> Result<ChannelRef> {
        let fd = storage.descriptor();
        let fd = fd.ok_or_else(|| Class::IO.error("fbtl/posix needs a file with a descriptor"))?;
        Ok(ChannelRef::new(Sieve {
            posix: *self,
            fd,
            storage: storage.clone(),
            bounce: Vec::new(),
        }))
    }
}

struct Sieve {
    posix: Posix,
    fd: RawFd,
    storage: StorageRef,
    bounce: Vec<u8>,
}

/// Runs in ascending order that are handled together.
struct Cluster<'a> {
    runs: &'a [Run],
    start: u64,
    /// From the start of the first to the end of the last.
    span: usize,
    bytes: usize,
}

impl<'a> Cluster<'a> {
    /// Each run's place in the span, and in the cluster's data.
    fn places(&self) -> impl Iterator<Item = (usize, usize, usize)> + use<'a> {
        let (start, mut next) = (self.start, 0);
        self.runs.iter().map(move |run| {
            next += run.len;
            ((run.displacement as u64 - start) as usize, next - run.len, run.len)
        })
    }
}

impl Sieve {
    /// The first runs that are worth sieving together; at least one.
    fn cluster<'a>(&self, runs: &'a [Run], sieving: bool) -> Cluster<'a> {
        let PosixParams { max_gap_size, max_tmpbuf_size, .. } = self.posix.params;
        let (start, mut span, mut bytes, mut count) =
            (runs[0].displacement, runs[0].len, runs[0].len, 1);
        for run in runs[1..].iter().take_while(|_| sieving) {
            let gap = run.displacement - start - span as isize;
            if gap < 0
                || gap as usize > max_gap_size.0
                || span + gap as usize + run.len > max_tmpbuf_size.0
            {
                break;
            }
            (span, bytes, count) = (span + gap as usize + run.len, bytes + run.len, count + 1);
        }
        Cluster { runs: &runs[..count], start: start as u64, span, bytes }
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
            let cluster = self.cluster(runs, params.read_datasieving);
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
            let cluster = self.cluster(runs, sieving && self.storage.is_readable());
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
