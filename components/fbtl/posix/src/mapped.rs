//! Writes many small runs with few system calls, through a shared mapping of the file.
//!
//! A store to a mapping raises `SIGBUS` if the disk is full or the file has been cut, and no check
//! beforehand rules that out. So the kernel does the stores: the data's pages are lent to a pipe, and
//! `readv` scatters it from there into the mapping. A bad page is then only a failed call.
//!
//! Invariant: a `Mapping` is mapped until it is dropped, and this process never touches its memory.
//! Each `iovec` is a run of a cluster that the mapping covers. `fd` is open.

use std::cell::Cell;
use std::ffi::c_void;
use std::io::{PipeReader, PipeWriter};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::rc::Rc;

use mortise_sdk::Buffer;
use mortise_sdk::fs::StorageRef;
use rustix::fs::{FileType, OFlags, StatFs, fcntl_setfl, fstat, fstatfs};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use crate::mover::Cluster;
use crate::vectored::{IOV_MAX, count, first_pieces};

/// File systems on which all writers share one page cache: ext2-4, XFS, Btrfs, F2FS, bcachefs,
/// tmpfs and overlayfs. Elsewhere a page goes back whole, over what another node wrote in it.
const LOCAL: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0xca45_1a4e, 0x0102_1994, 0x794c_7630];

/// How much of a file stays mapped between calls, which saves the page faults of the next.
const MAPPING_LEN: u64 = 32 << 20;

/// A mapping starts at a multiple of this, and so of any page size.
const ALIGNMENT: u64 = 2 << 20;

/// With fewer runs, or with runs that start further apart, a `pwrite` for each is as fast.
const MIN_RUNS: usize = 4;
const MAX_STRIDE: usize = 2048;

/// What a pipe is asked to hold. Where that is refused, it is only filled more often.
const PIPE_LEN: i32 = 256 << 10;

/// The pipe, while it is empty. One serves all files of a thread, and is made at the first need.
#[derive(Default)]
pub struct Staging(Cell<Option<Pipe>>);

struct Pipe(PipeReader, PipeWriter);

impl Pipe {
    fn new() -> Option<Self> {
        let (reader, writer) = std::io::pipe().ok()?;
        fcntl_setfl(&writer, OFlags::NONBLOCK).ok()?;
        // SAFETY: it only resizes that pipe.
        unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, PIPE_LEN) };
        Some(Self(reader, writer))
    }

    /// Puts as much of `pieces` into the empty pipe as fits, and says how many bytes.
    ///
    /// # Safety
    /// They are readable, and stay as they are until the pipe is empty or dropped.
    unsafe fn fill(&self, pieces: &[libc::iovec]) -> Option<usize> {
        let (pipe, first) = (self.1.as_raw_fd(), pieces.as_ptr());
        // SAFETY: the same contract. Containers often forbid the first call, which saves a copy.
        let filled = unsafe {
            count(libc::vmsplice(pipe, first, pieces.len(), libc::SPLICE_F_NONBLOCK))
                .or_else(|_| count(libc::writev(pipe, first, pieces.len() as i32)))
        };
        filled.ok().filter(|bytes| *bytes > 0)
    }
}

pub struct MappedWriter {
    fd: RawFd,
    staging: Rc<Staging>,
    mapping: Option<Mapping>,
}

impl MappedWriter {
    /// # Safety
    /// `fd` stays open as long as the result is used.
    pub unsafe fn new(fd: RawFd, staging: &Rc<Staging>) -> Self {
        Self { fd, staging: staging.clone(), mapping: None }
    }

    /// Why the file must not be written so, unless it can be mapped and is local.
    pub fn obstacle(storage: &StorageRef) -> Option<&'static str> {
        let Some(fd) = storage.descriptor() else { return Some("the file has no descriptor") };
        // SAFETY: the storage keeps it open.
        let file = unsafe { BorrowedFd::borrow_raw(fd) };
        let is_local = |system: StatFs| LOCAL.contains(&(system.f_type as u32));
        if !storage.is_readable() {
            Some("the file is not readable")
        } else if storage.needs_locks() || !fstatfs(file).is_ok_and(is_local) {
            Some("the file system is not known to be local")
        } else if !fstat(file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file()) {
            Some("it is not a regular file")
        } else {
            None
        }
    }

    pub fn suits(cluster: &Cluster<'_>) -> bool {
        cluster.runs.len() >= MIN_RUNS && cluster.span / cluster.runs.len() <= MAX_STRIDE
    }

    /// Writes the cluster's runs, which lie before the end of the file. After `None`, any of them
    /// may be unwritten.
    ///
    /// # Safety
    /// `data` is readable, and has the cluster's data.
    pub unsafe fn write(
        &mut self,
        cluster: &Cluster<'_>,
        data: &Buffer,
        max_packed: usize,
    ) -> Option<()> {
        let base = self.address_of(cluster.start..cluster.start + cluster.span as u64)?;
        let pipe = self.staging.0.take().or_else(Pipe::new)?;
        let mut places = cluster.places().map(|(at, _, len)| at..at + len).peekable();
        let mut pieces = Vec::with_capacity(cluster.runs.len().min(IOV_MAX));
        let (mut packed, mut done, mut filled) = (Vec::new(), 0, 0);
        while done < cluster.bytes {
            if done == filled {
                let rest = data.slice(done, cluster.bytes - done);
                // SAFETY: the same contract; `packed` changes only while the pipe is empty.
                filled += unsafe { pipe.fill(&first_pieces(&rest, &mut packed, max_packed)) }?;
            }
            let mut wanted = 0;
            pieces.clear();
            while pieces.len() < IOV_MAX && done + wanted < filled {
                let place = places.peek_mut()?;
                let len = place.len().min(filled - done - wanted);
                pieces.push(libc::iovec {
                    iov_base: base.wrapping_byte_add(place.start),
                    iov_len: len,
                });
                (place.start, wanted) = (place.start + len, wanted + len);
                places.next_if(Range::is_empty);
            }
            // SAFETY: the pieces lie in the mapping.
            let read =
                unsafe { libc::readv(pipe.0.as_raw_fd(), pieces.as_ptr(), pieces.len() as i32) };
            done += count(read).ok().filter(|read| *read == wanted)?;
        }
        self.staging.0.set(Some(pipe));
        Some(())
    }

    /// Moves the mapping over `range` if need be, and says where that starts in memory.
    fn address_of(&mut self, range: Range<u64>) -> Option<*mut c_void> {
        self.mapping.take_if(|old| range.start < old.range.start || range.end > old.range.end);
        if self.mapping.is_none() {
            let start = range.start - range.start % ALIGNMENT;
            // SAFETY: the invariant.
            let file = unsafe { BorrowedFd::borrow_raw(self.fd) };
            self.mapping = Mapping::map(file, start..range.end.max(start + MAPPING_LEN));
        }
        self.mapping.as_ref().map(|mapping| mapping.prefetch(range))
    }
}

struct Mapping {
    address: *mut c_void,
    /// In the file.
    range: Range<u64>,
}

impl Mapping {
    fn map(file: BorrowedFd<'_>, range: Range<u64>) -> Option<Self> {
        let (len, access) =
            ((range.end - range.start) as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the mapping is new, and the advice changes none of its contents.
        unsafe {
            let address =
                mmap(null_mut(), len, access, MapFlags::SHARED, file, range.start).ok()?;
            // Reading around a fault makes large folios, and writing to one allocates all its holes.
            let _only_advice = madvise(address, len, Advice::Random);
            Some(Self { address, range })
        }
    }

    /// Has the kernel read what it lacks of `range` at once, not page by page. Returns its address.
    fn prefetch(&self, range: Range<u64>) -> *mut c_void {
        let (start, end) =
            ((range.start - self.range.start) as usize, (range.end - self.range.start) as usize);
        let page = start - start % rustix::param::page_size();
        // SAFETY: the range lies in the mapping, and the advice changes none of its contents.
        let _only_advice =
            unsafe { madvise(self.address.wrapping_byte_add(page), end - page, Advice::WillNeed) };
        self.address.wrapping_byte_add(start)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing refers to it.
        let _cannot_fail =
            unsafe { munmap(self.address, (self.range.end - self.range.start) as usize) };
    }
}
