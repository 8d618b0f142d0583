//! One nameless file holds all the shared memory of a job on a node.
//!
//! Once every rank has the descriptor, a segment is just a range of the file: making and
//! attaching one needs no help from another process. Offsets are never used again; a segment's
//! pages are given back by punching a hole.
//!
//! Invariant: a [`Map`] owns its addresses until it is dropped, and Rust sees what other processes
//! write there only as atomics.

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use mortise_abi::{Class, Mapping, Segment, SegmentId};
use mortise_plugin::{Error, Result};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, fstat, memfd_create};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

/// The start of the file. A [`Seat`] for each rank follows.
#[repr(C, align(128))]
pub(crate) struct Header {
    end: AtomicU64,
    /// How many ranks reach the others through plain shared memory.
    pub sharing: AtomicU32,
}

#[repr(C, align(128))]
pub(crate) struct Seat {
    pub asleep: AtomicU32,
    pub address: AtomicU64,
}

pub(crate) struct NodeFile {
    fd: OwnedFd,
    inode: u64,
    header: Map,
    seats: usize,
}

impl NodeFile {
    pub fn create(seats: usize) -> Result<Self> {
        let fd = memfd_create("mortise", MemfdFlags::CLOEXEC).map_err(failed("create"))?;
        extend(fd.as_fd(), 0, header_len(seats) as u64)?;
        let file = Self::open(fd, seats)?;
        file.header().end.store(header_len(seats) as u64, Relaxed);
        Ok(file)
    }

    pub fn open(fd: OwnedFd, seats: usize) -> Result<Self> {
        let inode = fstat(&fd).map_err(failed("examine"))?.st_ino;
        Ok(Self { header: Map::new(fd.as_fd(), 0, header_len(seats))?, fd, inode, seats })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping starts with one, and it is all atomics.
        unsafe { &*self.header.address.cast() }
    }

    pub fn seat(&self, index: usize) -> &Seat {
        assert!(index < self.seats);
        // SAFETY: `header_len` has room for it, and it is all atomics.
        unsafe { &*self.header.address.add(size_of::<Header>()).cast::<Seat>().add(index) }
    }

    pub fn create_segment(self: &Rc<Self>, len: usize, users: u32) -> Result<Segment> {
        let span = span(len)?;
        require_memory(span)?;
        // A refusal must not use up the offsets below the limit.
        require_file_size(self.header().end.load(Relaxed) + span as u64)?;
        let offset = self.header().end.fetch_add(span as u64, Relaxed);
        extend(self.descriptor(), offset, span as u64)?;
        let range = Range::map(self, offset, len)?;
        range.users().store(users, Relaxed);
        Ok(Segment::new(range))
    }

    pub fn attach_segment(self: &Rc<Self>, id: &SegmentId) -> Result<Segment> {
        let [inode, offset, len] =
            std::array::from_fn(|i| u64::from_le_bytes(id.0.as_chunks().0[i]));
        let end = offset.saturating_add(span(len as usize)? as u64);
        if inode != self.inode || end > self.header().end.load(Relaxed) {
            return Err(Class::OTHER.error("that shared memory belongs to another node or job"));
        }
        Ok(Segment::new(Range::map(self, offset, len as usize)?))
    }
}

fn header_len(seats: usize) -> usize {
    (size_of::<Header>() + seats * size_of::<Seat>()).next_multiple_of(page_size())
}

/// A segment's length in the file. The count of its users comes last, on a line of its own.
fn span(len: usize) -> Result<usize> {
    const LARGEST: usize = 1 << 46;
    if len > LARGEST {
        return Err(Class::NO_MEM.error(format!("cannot make {len} bytes of shared memory")));
    }
    Ok((len + 128).next_multiple_of(page_size()))
}

/// The file is sparse, so the kernel would grant this, and kill a process once it is touched.
fn require_memory(len: usize) -> Result<()> {
    let system = rustix::system::sysinfo();
    let all = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
    if len > all {
        let error = Class::NO_MEM.error(format!("cannot make {len} bytes of shared memory"));
        return Err(error.because(format!("this node has {all} bytes of memory and swap")));
    }
    Ok(())
}

/// Passing the limit would raise `SIGXFSZ`.
fn require_file_size(end: u64) -> Result<()> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| end > limit) {
        let error = Class::NO_MEM.error("cannot grow shared memory");
        return Err(error.because("it would pass the limit on file size (`ulimit -f`)"));
    }
    Ok(())
}

/// Unlike `ftruncate`, this cannot shrink the file when ranks race.
fn extend(fd: BorrowedFd<'_>, offset: u64, len: u64) -> Result<()> {
    static NO_OVERCOMMIT: LazyLock<bool> = LazyLock::new(|| {
        std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
    });
    require_file_size(offset + len)?;
    // Without overcommit, a page that is refused at its first touch raises `SIGBUS`.
    let reserved = if *NO_OVERCOMMIT { len } else { 1 };
    let grow = || fallocate(fd, FallocateFlags::empty(), offset + len - reserved, reserved);
    rustix::io::retry_on_intr(grow).map_err(failed("grow"))
}

fn failed(verb: &'static str) -> impl Fn(Errno) -> Error {
    move |cause| {
        let what = format!("cannot {verb} shared memory");
        match cause {
            Errno::NOMEM | Errno::NOSPC => Class::no_memory(what),
            Errno::MFILE => Class::NO_MEM.error(what).because("too many open files (`ulimit -n`)"),
            _ => Class::NO_MEM.error(what).because(cause),
        }
    }
}

struct Map {
    address: *mut u8,
    len: usize,
}

impl Map {
    /// It starts at a multiple of the largest power of two within its length, up to 1 GiB. So
    /// what is aligned in one process is aligned in all.
    fn new(fd: BorrowedFd<'_>, offset: u64, len: usize) -> Result<Self> {
        let alignment = 1 << len.ilog2().min(30);
        let room = Self::reserve(len + alignment - page_size())?;
        let before = room.address.addr().next_multiple_of(alignment) - room.address.addr();
        let start = room.address.wrapping_add(before);
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: it replaces part of the reservation.
        unsafe { mmap(start.cast(), len, access, flags, fd, offset) }.map_err(failed("map"))?;
        let room = ManuallyDrop::new(room);
        drop(Self { address: room.address, len: before });
        drop(Self { address: start.wrapping_add(len), len: room.len - before - len });
        Ok(Self { address: start, len })
    }

    /// Addresses with no memory behind them.
    fn reserve(len: usize) -> Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel chooses a free address.
        let address = unsafe { mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), flags) };
        Ok(Self { address: address.map_err(failed("map"))?.cast(), len })
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: it is this value's own mapping.
            let _cannot_fail = unsafe { munmap(self.address.cast(), self.len) };
        }
    }
}

struct Range {
    file: Rc<NodeFile>,
    map: Map,
    offset: u64,
    len: usize,
}

impl Range {
    fn map(file: &Rc<NodeFile>, offset: u64, len: usize) -> Result<Self> {
        let map = Map::new(file.descriptor(), offset, span(len)?)?;
        Ok(Self { file: file.clone(), map, offset, len })
    }

    fn users(&self) -> &AtomicU32 {
        // SAFETY: `span` left room for it, after the data.
        unsafe { &*self.map.address.add(self.map.len - size_of::<AtomicU32>()).cast() }
    }
}

impl Mapping for Range {
    fn address(&self) -> *mut u8 {
        self.map.address
    }

    fn size(&self) -> usize {
        self.len
    }

    fn id(&self) -> SegmentId {
        let words = [self.file.inode, self.offset, self.len as u64].map(u64::to_le_bytes);
        SegmentId(std::array::from_fn(|index| words.as_flattened()[index]))
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        if self.users().fetch_sub(1, AcqRel) == 1 {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _kept_until_the_job_ends =
                fallocate(self.file.descriptor(), hole, self.offset, self.map.len as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_is_shared_and_its_last_user_gives_it_back() {
        let file = Rc::new(NodeFile::create(2).unwrap());
        let blocks = || fstat(file.descriptor()).unwrap().st_blocks;
        let before = blocks();
        let made = file.create_segment(1 << 20, 2).unwrap();
        // SAFETY: the segment is that long.
        unsafe { made.address().write_bytes(7, made.size()) };
        let id = made.id();
        drop(made);

        let attached = file.attach_segment(&id).unwrap();
        // SAFETY: as above.
        assert_eq!(unsafe { *attached.address().add((1 << 20) - 1) }, 7);
        drop(attached);
        assert_eq!(blocks(), before);

        let other = Rc::new(NodeFile::create(2).unwrap());
        assert!(other.attach_segment(&id).is_err());
    }
}
