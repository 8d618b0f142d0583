//! Memory on which a rank notes what it is doing, for its launcher to read at any time.
//!
//! The launcher makes a nameless file of a sealed size for each rank, and both map it. Reading needs
//! no help from the rank, which may be stopped.
//!
//! Invariants:
//! N1. One thread at a time writes, so no write is a read-modify-write.
//! N2. `version` is odd while the detail is rewritten. A reader drops what it read across a change.
//! N3. All fields are atomic integers, so any bits are valid, whatever the other process writes.
//! N4. `map` takes only a file of a page's size, or of a page and a sheet, which `create` has sealed
//!     against shrinking.

use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use crate::detail::Detail;
use crate::env;
use crate::profile::Sheet;
use crate::socket::inherited;

const TALLIES: usize = 1024;
const DETAIL_BYTES: usize = 64 << 10;

/// A function, and whether the rank is still inside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call(u32);

impl Call {
    /// Being inside the function of that name. A reader finds the name by trying those it knows.
    pub const fn to(name: &str) -> Self {
        let (mut hash, mut rest) = (0x811c_9dc5_u32, name.as_bytes());
        while let [byte, tail @ ..] = rest {
            (hash, rest) = ((hash ^ *byte as u32).wrapping_mul(0x0100_0193), tail);
        }
        Self(hash << 1 | 1)
    }

    /// Having returned from the same function.
    #[inline(always)]
    pub const fn returned(self) -> Self {
        Self(self.0 & !1)
    }

    pub const fn is_inside(self) -> bool {
        self.0 & 1 == 1
    }
}

/// How many collectives have been entered in one context. Contexts share these by their hash.
#[repr(C)]
struct Tally {
    context: AtomicU64,
    entered: AtomicU64,
}

/// A copy of the tallies that are in use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tallies(Vec<(u64, u64)>);

impl Tallies {
    /// How many collectives were entered in `context`; `None` if another has taken its place.
    pub fn entered(&self, context: u64) -> Option<u64> {
        match self.0.iter().find(|(other, _)| place(*other) == place(context)) {
            Some(&(other, entered)) => (other == context).then_some(entered),
            None => Some(0),
        }
    }
}

#[inline(always)]
fn place(context: u64) -> usize {
    context as usize % TALLIES
}

/// What one rank notes. Only the parts that are written take memory.
#[repr(C, align(64))]
pub struct Page {
    call: AtomicU32,
    calls: AtomicU32,
    /// Of the process that uses MPI, which may be a descendant of the one that was launched.
    pid: AtomicU32,
    version: AtomicU32,
    detail_len: AtomicU32,
    world: AtomicU64,
    tallies: [Tally; TALLIES],
    detail: [AtomicU8; DETAIL_BYTES],
}

impl Page {
    /// The page of a process that has no launcher to read it.
    pub const fn unwatched() -> &'static Self {
        // SAFETY: zeros are valid (N3).
        static UNWATCHED: Page = unsafe { std::mem::zeroed() };
        &UNWATCHED
    }

    /// Whether a launcher reads it.
    pub fn is_watched(&self) -> bool {
        !ptr::eq(self, Self::unwatched())
    }

    /// The page that this process inherited, if it did, and its sheet if it is to be profiled.
    /// They stay mapped for good.
    pub fn from_env() -> Option<(&'static Self, Option<&'static Sheet>)> {
        let (fd, _) = inherited(&crate::rejoin::variable(env::PAGE)?)?;
        // SAFETY: `inherited` has just found it open.
        let shared = SharedPage::map(unsafe { BorrowedFd::borrow_raw(fd) }).ok()?;
        shared.pid.store(std::process::id(), Relaxed);
        let shared = std::mem::ManuallyDrop::new(shared);
        // SAFETY: the mapping is never undone.
        Some(unsafe { (shared.page.as_ref(), shared.sheet.map(|sheet| sheet.as_ref())) })
    }

    #[inline(always)]
    pub fn call(&self) -> Call {
        Call(self.call.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_call(&self, call: Call) {
        self.call.store(call.0, Relaxed);
    }

    /// How many calls have begun. It wraps round.
    #[inline(always)]
    pub fn calls(&self) -> u32 {
        self.calls.load(Relaxed)
    }

    #[inline(always)]
    pub fn begin_call(&self, call: Call) {
        self.set_call(call);
        self.calls.store(self.calls().wrapping_add(1), Relaxed);
    }

    /// The process that writes here, once there is one.
    pub fn pid(&self) -> Option<u32> {
        Some(self.pid.load(Relaxed)).filter(|pid| *pid != 0)
    }

    /// The number by which other worlds know this rank's; 0 until it has met one.
    pub fn world(&self) -> u64 {
        self.world.load(Relaxed)
    }

    pub fn set_world(&self, number: u64) {
        self.world.store(number, Relaxed);
    }

    #[inline(always)]
    pub fn enter_collective(&self, context: u64, number: u64) {
        let tally = &self.tallies[place(context)];
        tally.context.store(context, Relaxed);
        tally.entered.store(number, Relaxed);
    }

    pub fn tallies(&self) -> Tallies {
        let read = |tally: &Tally| (tally.context.load(Relaxed), tally.entered.load(Relaxed));
        Tallies(self.tallies.iter().map(read).filter(|(_, entered)| *entered > 0).collect())
    }

    /// Replaces the detail, and says whether it fitted. One that does not leaves none.
    pub fn set_detail(&self, detail: Option<&Detail>) -> bool {
        let bytes = detail.and_then(|detail| postcard::to_allocvec(detail).ok());
        let bytes = bytes.filter(|bytes| bytes.len() <= DETAIL_BYTES).unwrap_or_default();
        let version = self.version.load(Relaxed) | 1;
        self.version.store(version, Relaxed);
        fence(Release);
        self.detail.iter().zip(&bytes).for_each(|(cell, byte)| cell.store(*byte, Relaxed));
        self.detail_len.store(bytes.len() as u32, Relaxed);
        self.version.store(version.wrapping_add(1), Release);
        detail.is_none() || !bytes.is_empty()
    }

    pub fn detail(&self) -> Option<Detail> {
        const TRIES: usize = 8;
        let read = || {
            let version = self.version.load(Acquire);
            let cells = self.detail.iter().take(self.detail_len.load(Relaxed) as usize);
            let bytes: Vec<u8> = cells.map(|cell| cell.load(Relaxed)).collect();
            fence(Acquire);
            let steady = version.is_multiple_of(2) && self.version.load(Relaxed) == version;
            steady.then_some(bytes)
        };
        postcard::from_bytes(&(0..TRIES).find_map(|_| read())?).ok()
    }
}

/// A mapping of a [`Page`].
pub struct SharedPage {
    page: NonNull<Page>,
    sheet: Option<NonNull<Sheet>>,
}

const fn file_size(has_sheet: bool) -> usize {
    size_of::<Page>() + if has_sheet { size_of::<Sheet>() } else { 0 }
}

impl SharedPage {
    /// For the launcher: a blank page, and the file for a rank to inherit.
    pub fn create(has_sheet: bool) -> io::Result<(Self, OwnedFd)> {
        let size = file_size(has_sheet) as u64;
        // Passing this limit would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < size) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = memfd_create("mortise-page", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, size)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        Ok((Self::map(file.as_fd())?, file))
    }

    fn map(file: BorrowedFd<'_>) -> io::Result<Self> {
        let size = rustix::fs::fstat(file)?.st_size as usize;
        let (has_sheet, access) = (size == file_size(true), ProtFlags::READ | ProtFlags::WRITE);
        // A launcher of another version may have another layout.
        if size != file_size(has_sheet) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the kernel chooses a free address.
        let address = unsafe { mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, 0) }?;
        let page = NonNull::new(address.cast::<Page>()).ok_or(io::ErrorKind::OutOfMemory)?;
        let sheet = NonNull::new(page.as_ptr().wrapping_add(1).cast()).filter(|_| has_sheet);
        Ok(Self { page, sheet })
    }

    pub fn sheet(&self) -> Option<&Sheet> {
        // SAFETY: the mapping stays that long (N4), and any bits are valid (N3).
        self.sheet.map(|sheet| unsafe { sheet.as_ref() })
    }
}

impl Deref for SharedPage {
    type Target = Page;

    fn deref(&self) -> &Page {
        // SAFETY: the mapping stays that long (N4), and any bits are valid (N3).
        unsafe { self.page.as_ref() }
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        let size = file_size(self.sheet.is_some());
        // SAFETY: it is this value's own mapping.
        let _cannot_fail = unsafe { munmap(self.page.as_ptr().cast(), size) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_rank_notes_is_read_through_another_mapping() {
        let (launcher, file) = SharedPage::create(false).unwrap();
        let rank = SharedPage::map(file.as_fd()).unwrap();
        assert!(ftruncate(&file, 0).is_err());

        rank.begin_call(Call::to("MPI_Recv"));
        assert_eq!((launcher.call(), launcher.calls()), (Call::to("MPI_Recv"), 1));

        rank.enter_collective(5, 3);
        let entered = [5, 6, 5 + TALLIES as u64].map(|context| launcher.tallies().entered(context));
        assert_eq!(entered, [Some(3), Some(0), None]);

        let mut detail = Detail { written: 7, ..Detail::default() };
        assert!(rank.set_detail(Some(&detail)));
        assert_eq!(launcher.detail().unwrap().written, 7);
        detail.worlds.push(crate::detail::World::Named("x".repeat(DETAIL_BYTES)));
        assert!(!rank.set_detail(Some(&detail)));
        assert!(launcher.detail().is_none());
    }
}
