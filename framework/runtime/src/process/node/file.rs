//! An anonymous file that holds all the shared memory that one or more processes make.
//!
//! To whoever has the descriptor, a segment is just a range of the file: making and
//! attaching one needs no help from another process. A segment's last user punches a hole, which gives
//! back its pages and makes it zeros, and the range is then free for any rank's next segment.
//!
//! The list of holes lies in the file just after the last segment, so it needs no room of its own.
//! A rank changes it only while it holds the kernel's lock on the file.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use mortise_abi::{Class, Mapping, Segment, SegmentId};
use mortise_plugin::{Error, Result};
use rustix::fs::{
    FallocateFlags, FlockOperation, MemfdFlags, fallocate, fcntl_lock, fstat, memfd_create,
};
use rustix::io::{Errno, pread, pwrite, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::holes::FreeSpace;
use super::pools::PoolList;

/// The start of the file. A [`RankSlot`] for each rank follows.
#[repr(C, align(128))]
pub(crate) struct Header {
    /// Where the last segment ends, and the list of holes starts.
    end: AtomicU64,
    holes: AtomicU32,
    segments_made: AtomicU32,
    /// The process in which a rank has the lock, or 0.
    holder: AtomicU32,
    /// How many ranks make their segments here.
    pub attached: AtomicU32,
    /// How many of them reach the others through plain shared memory.
    pub sharing: AtomicU32,
    pub pools: PoolList,
}

#[repr(C, align(128))]
pub(crate) struct RankSlot {
    pub asleep: AtomicU32,
    /// It has finalized.
    pub has_left: AtomicU32,
    pub address: AtomicU64,
}

/// The last bytes of a segment's range.
#[repr(C, align(128))]
struct Trailer {
    /// Tells the segment from those that had its range before, or that are in another file.
    stamp: AtomicU64,
    /// Those that have it mapped, and those that are `expected` to.
    users: AtomicU32,
    expected: AtomicU32,
}

pub(crate) struct NodeFile {
    fd: OwnedFd,
    inode: u64,
    header: Map,
    slots: usize,
    /// The kernel does not overcommit, so a page that it refused at its first touch would raise `SIGBUS`.
    reserves_pages: bool,
    is_locked: Cell<bool>,
    /// Where this process has mapped segments that count it as a user, and their offsets and spans.
    in_use: RefCell<HashMap<*mut u8, (u64, usize)>>,
}

impl NodeFile {
    pub fn create(slots: usize) -> Result<Self> {
        let fd = memfd_create("mortise", MemfdFlags::CLOEXEC).map_err(failed("create"))?;
        let file = Self::open(fd, slots)?;
        file.extend(0, header_len(slots) as u64)?;
        file.header().end.store(header_len(slots) as u64, Relaxed);
        Ok(file)
    }

    pub fn open(fd: OwnedFd, slots: usize) -> Result<Self> {
        let inode = fstat(&fd).map_err(failed("examine"))?.st_ino;
        let header = Map::new(fd.as_fd(), 0, header_len(slots))?;
        let overcommit = std::fs::read("/proc/sys/vm/overcommit_memory");
        let reserves_pages = overcommit.is_ok_and(|mode| mode.starts_with(b"2"));
        let (is_locked, in_use) = Default::default();
        Ok(Self { header, fd, inode, slots, reserves_pages, is_locked, in_use })
    }

    pub fn is(&self, other: &Self) -> bool {
        self.inode == other.inode
    }

    /// Whether the segment was made in this file.
    pub fn holds(&self, id: &SegmentId) -> bool {
        words(id)[0] >> 32 == self.inode & u64::from(u32::MAX)
    }

    /// Unlike `ftruncate`, this cannot shrink the file when ranks race.
    fn extend(&self, offset: u64, len: u64) -> Result<()> {
        require_file_size(offset + len)?;
        let reserved = if self.reserves_pages { len } else { 1 };
        let grow =
            || fallocate(&self.fd, FallocateFlags::empty(), offset + len - reserved, reserved);
        retry_on_intr(grow).map_err(failed("grow"))
    }

    /// Whether `len` more bytes, which peers may map too, take nothing that a process may come to lack.
    pub fn can_spare(&self, len: usize) -> bool {
        let end = self.header().end.load(Relaxed).saturating_add(len as u64);
        !self.reserves_pages
            && getrlimit(Resource::As).current.is_none()
            && require_file_size(end.saturating_mul(2)).is_ok()
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping starts with one, and it is all atomics.
        unsafe { &*self.header.address.cast() }
    }

    pub fn slot(&self, index: usize) -> &RankSlot {
        assert!(index < self.slots);
        // SAFETY: `header_len` has room for it, and it is all atomics.
        unsafe { &*self.header.address.add(size_of::<Header>()).cast::<RankSlot>().add(index) }
    }

    pub fn create_segment(self: &Rc<Self>, len: usize, users: u32) -> Result<Segment> {
        let span = span(len)?;
        require_memory(span)?;
        let offset = self.change_free_space(|free| free.take(span as u64))?;
        let map = self
            .extend(offset, span as u64)
            .and_then(|()| Map::new(self.descriptor(), offset, span))
            .inspect_err(|_| self.release(offset, span as u64))?;
        let stamp = self.inode << 32 | u64::from(self.header().segments_made.fetch_add(1, Relaxed));
        map.trailer().stamp.store(stamp, Relaxed);
        map.trailer().users.store(users.max(1), Relaxed);
        map.trailer().expected.store(users.saturating_sub(1), Relaxed);
        Ok(self.segment(map, offset, len))
    }

    pub fn attach_segment(self: &Rc<Self>, id: &SegmentId) -> Result<Segment> {
        let [stamp, offset, len] = words(id);
        let gone = || Class::OTHER.error("that shared memory has been given back");
        let span = span(len as usize)?;
        if offset.saturating_add(span as u64) > self.header().end.load(Relaxed) {
            return Err(gone());
        }
        let map = Map::new(self.descriptor(), offset, span)?;
        if map.trailer().stamp.load(Relaxed) != stamp || !map.trailer().add_user() {
            return Err(gone());
        }
        Ok(self.segment(map, offset, len as usize))
    }

    /// Whether a segment of this file still has users. Asking does not make this process one.
    pub fn has(&self, id: &SegmentId) -> bool {
        let ([stamp, offset, len], mut start) = (words(id), [0; 12]);
        let Ok(span) = span(len as usize) else { return false };
        let trailer = offset + (span - size_of::<Trailer>()) as u64;
        let is_read = stamp != 0 && pread(&self.fd, &mut start, trailer) == Ok(start.len());
        is_read && start[..8] == stamp.to_ne_bytes() && start[8..] != [0; 4]
    }

    fn segment(self: &Rc<Self>, map: Map, offset: u64, len: usize) -> Segment {
        self.in_use.borrow_mut().insert(map.address, (offset, map.len));
        Segment::new(Range { file: self.clone(), map, offset, len })
    }

    /// Stops using every segment. Their handles stay valid, but show private memory.
    pub fn abandon_segments(&self) {
        for (address, (offset, len)) in self.in_use.take() {
            // It is listed only while its `Range` owns the mapping.
            let map = ManuallyDrop::new(Map { address, len });
            self.remove_user(&map, offset);
            map.make_private();
        }
    }

    fn remove_user(&self, map: &Map, offset: u64) {
        if map.trailer().users.fetch_sub(1, AcqRel) == 1 {
            self.release(offset, map.len as u64);
        }
    }

    /// A range that cannot be zeroed is not used again.
    fn release(&self, offset: u64, len: u64) {
        let _lost_until_the_job_ends = self
            .punch(offset, len)
            .and_then(|()| self.change_free_space(|free| free.give_back(offset..offset + len)));
    }

    fn punch(&self, offset: u64, len: u64) -> Result<()> {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        retry_on_intr(|| fallocate(&self.fd, hole, offset, len)).map_err(failed("free"))
    }

    /// Does `work` while this process holds the kernel's lock on the file.
    pub fn locked<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_locked.get() {
            return work();
        }
        let lock = |operation| retry_on_intr(|| fcntl_lock(&self.fd, operation));
        lock(FlockOperation::LockExclusive).map_err(failed("lock"))?;
        // That lock is the process's, and under a debugger the ranks are threads of one.
        let (holder, process) = (&self.header().holder, std::process::id());
        while holder.swap(process, Acquire) == process {
            std::thread::yield_now();
        }
        self.is_locked.set(true);
        let outcome = work();
        self.is_locked.set(false);
        holder.store(0, Release);
        lock(FlockOperation::Unlock).map_err(failed("unlock"))?;
        outcome
    }

    fn change_free_space<T>(&self, change: impl FnOnce(&mut FreeSpace) -> T) -> Result<T> {
        self.locked(|| {
            let mut free = self.read_free_space()?;
            let outcome = change(&mut free);
            self.write_free_space(&free).map(|()| outcome)
        })
    }

    fn read_free_space(&self) -> Result<FreeSpace> {
        let (end, count) = (self.header().end.load(Relaxed), self.header().holes.load(Relaxed));
        let mut list = vec![0; count as usize * HOLE_LEN];
        if count > 0 {
            pread(&self.fd, &mut list[..], end).map_err(failed("examine"))?;
        }
        let bounds = list.as_chunks::<8>().0.as_chunks().0.iter();
        let hole =
            |[start, end]: &[[u8; 8]; 2]| u64::from_ne_bytes(*start)..u64::from_ne_bytes(*end);
        Ok(FreeSpace { holes: bounds.map(hole).collect(), end })
    }

    /// After an error nothing has changed.
    fn write_free_space(&self, free: &FreeSpace) -> Result<()> {
        let bounds = free.holes.iter().flat_map(|hole| [hole.start, hole.end]);
        let list: Vec<u8> = bounds.flat_map(u64::to_ne_bytes).collect();
        require_file_size(free.end + list.len() as u64)?;
        let Header { end, holes, .. } = self.header();
        let old_len = holes.load(Relaxed) as usize * HOLE_LEN;
        if old_len > 0 {
            self.punch(end.load(Relaxed), old_len.next_multiple_of(page_size()) as u64)?;
        }
        // Holes for which the node has no memory left are only forgotten.
        let written =
            if list.is_empty() { 0 } else { pwrite(&self.fd, &list, free.end).unwrap_or(0) };
        holes.store((written / HOLE_LEN) as u32, Relaxed);
        end.store(free.end, Relaxed);
        Ok(())
    }
}

/// A segment's stamp, offset and length.
pub(super) fn words(id: &SegmentId) -> [u64; 3] {
    std::array::from_fn(|index| u64::from_le_bytes(id.0.as_chunks().0[index]))
}

pub(super) fn offset_in_file(id: &SegmentId) -> u64 {
    words(id)[1]
}

pub(super) fn id_from_words(words: [u64; 3]) -> SegmentId {
    SegmentId(std::array::from_fn(|index| words.map(u64::to_le_bytes).as_flattened()[index]))
}

/// A page at a fixed address, which shows the slot of one process after another.
pub(super) struct SlotPage {
    page: Map,
    offset: usize,
}

impl SlotPage {
    pub fn new() -> Result<Self> {
        let page = Map::reserve(page_size())?;
        page.make_private();
        Ok(Self { page, offset: 0 })
    }

    pub fn show(&mut self, file: &NodeFile, slot: usize) -> Result<()> {
        let at = size_of::<Header>() + slot * size_of::<RankSlot>();
        self.offset = at % page_size();
        self.page.replace(file.descriptor(), (at - self.offset) as u64)
    }

    pub fn clear(&mut self) {
        self.page.make_private();
    }

    pub fn get(&self) -> &RankSlot {
        // SAFETY: a slot's size and alignment divide a page, and it is all atomics.
        unsafe { &*self.page.address.add(self.offset).cast() }
    }
}

/// A hole in the list is its start and its end.
const HOLE_LEN: usize = 2 * size_of::<u64>();

impl Trailer {
    /// False if the last user has gone. One that was not expected keeps the range in use too.
    fn add_user(&self) -> bool {
        let one_more = |users: u32| (users > 0).then(|| users + 1);
        self.expected.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
            || self.users.fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }
}

fn header_len(slots: usize) -> usize {
    (size_of::<Header>() + slots * size_of::<RankSlot>()).next_multiple_of(page_size())
}

/// A segment's length in the file. Its [`Trailer`] comes last.
fn span(len: usize) -> Result<usize> {
    const LARGEST: usize = 1 << 46;
    if len > LARGEST {
        return Err(Class::NO_MEM.error(format!("cannot make {len} bytes of shared memory")));
    }
    Ok((len + size_of::<Trailer>()).next_multiple_of(page_size()))
}

/// The file is sparse, so the kernel would allow this, and kill a process once it is touched.
fn require_memory(len: usize) -> Result<()> {
    let all = mortise_hardware::limits::memory().with_swap;
    if len > all {
        let error = Class::NO_MEM.error(format!("cannot make {len} bytes of shared memory"));
        return Err(
            error.because(format!("the job may use {all} bytes of memory and swap on this node"))
        );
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

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

struct Map {
    address: *mut u8,
    len: usize,
}

impl Map {
    /// It starts at a multiple of the largest power of two within its length, up to 1 GiB. So
    /// what is aligned in one process is aligned in all.
    fn new(fd: BorrowedFd<'_>, offset: u64, len: usize) -> Result<Self> {
        let alignment = 1 << len.ilog2().min(30);
        let reserved = Self::reserve(len + alignment - page_size())?;
        let before = reserved.address.addr().next_multiple_of(alignment) - reserved.address.addr();
        let start = reserved.address.wrapping_add(before);
        ManuallyDrop::new(Self { address: start, len }).replace(fd, offset)?;
        let reserved = ManuallyDrop::new(reserved);
        drop(Self { address: reserved.address, len: before });
        drop(Self { address: start.wrapping_add(len), len: reserved.len - before - len });
        Ok(Self { address: start, len })
    }

    /// Shows part of a file at these addresses.
    fn replace(&self, fd: BorrowedFd<'_>, offset: u64) -> Result<()> {
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: it replaces this value's own mapping.
        let mapped = unsafe { mmap(self.address.cast(), self.len, READ_WRITE, flags, fd, offset) };
        mapped.map(drop).map_err(failed("map"))
    }

    /// Shows zeros at these addresses.
    fn make_private(&self) {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: it replaces this value's own mapping.
        let _then_the_old_one_stays =
            unsafe { mmap_anonymous(self.address.cast(), self.len, READ_WRITE, flags) };
    }

    fn trailer(&self) -> &Trailer {
        // SAFETY: the mapping is whole pages, and a trailer is all atomics.
        unsafe { &*self.address.add(self.len - size_of::<Trailer>()).cast() }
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
    /// Pages go back through the C library, where UCX and libfabric watch for that. rustix would call
    /// the kernel itself, and their caches would go on sending from the old pages at this address.
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: it is this value's own mapping.
            let _cannot_fail = unsafe { libc::munmap(self.address.cast(), self.len) };
        }
    }
}

struct Range {
    file: Rc<NodeFile>,
    map: Map,
    offset: u64,
    len: usize,
}

impl Mapping for Range {
    fn address(&self) -> *mut u8 {
        self.map.address
    }

    fn size(&self) -> usize {
        self.len
    }

    fn id(&self) -> SegmentId {
        let stamp = self.map.trailer().stamp.load(Relaxed);
        id_from_words([stamp, self.offset, self.len as u64])
    }

    unsafe fn discard(&self, offset: usize, len: usize) {
        let end = offset.saturating_add(len).min(self.len) / page_size() * page_size();
        let start = offset.min(end).next_multiple_of(page_size());
        if start < end && !self.file.reserves_pages {
            let pages = self.map.address.wrapping_add(start).cast();
            // SAFETY: they lie in the segment, and the caller vouches that nobody needs them.
            let _then_they_stay = unsafe { libc::madvise(pages, end - start, libc::MADV_REMOVE) };
        }
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        if self.file.in_use.borrow_mut().remove(&self.map.address).is_some() {
            self.file.remove_user(&self.map, self.offset);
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

    #[test]
    fn a_range_has_one_segment_at_a_time() {
        let file = Rc::new(NodeFile::create(2).unwrap());
        let made = file.create_segment(100, 1).unwrap();
        let (id, unexpected) = (made.id(), file.attach_segment(&made.id()).unwrap());
        drop(made);
        let place = |id: SegmentId| id.0[8..].to_vec();
        assert_ne!(place(file.create_segment(100, 1).unwrap().id()), place(id));
        drop(unexpected);
        let next = file.create_segment(100, 2).unwrap();
        assert_eq!(place(next.id()), place(id));
        assert!(file.attach_segment(&id).is_err());
    }

    #[test]
    fn ranks_that_are_threads_take_turns() {
        let home = NodeFile::create(2).unwrap();
        let (descriptor, inside) = (home.descriptor(), AtomicU32::new(0));
        let rank = || {
            let file = NodeFile::open(descriptor.try_clone_to_owned().unwrap(), 2).unwrap();
            let visit = || {
                let others = inside.fetch_add(1, Relaxed);
                std::thread::sleep(std::time::Duration::from_millis(1));
                inside.fetch_sub(1, Relaxed);
                Ok(others)
            };
            (0..20).for_each(|_| assert_eq!(file.locked(visit).unwrap(), 0));
        };
        std::thread::scope(|scope| {
            scope.spawn(rank);
            rank();
        });
    }

    #[test]
    fn ranges_are_zeroed_and_used_again_in_any_order() {
        let file = Rc::new(NodeFile::create(2).unwrap());
        let mut live: Vec<Option<Segment>> = vec![None; 600];
        for step in 0..6000_usize {
            let random = step.wrapping_mul(step).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let slot = &mut live[random % 600];
            if slot.take().is_none() {
                let segment = slot.insert(file.create_segment(1 + random % 20_011, 1).unwrap());
                // SAFETY: the segment is that long, and has no other user.
                let bytes =
                    unsafe { std::slice::from_raw_parts_mut(segment.address(), segment.size()) };
                assert!(bytes == vec![0; bytes.len()]);
                bytes.fill(0xff);
            }
        }
        assert!(fstat(file.descriptor()).unwrap().st_size < 600 * span(20_011).unwrap() as i64);
        live.clear();
        assert_eq!(file.header().end.load(Relaxed), header_len(2) as u64);
    }
}
