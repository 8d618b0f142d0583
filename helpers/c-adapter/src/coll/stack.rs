//! The stacks that algorithms run on.
//!
//! Invariant: a stack is one mapping, whose lowest `GUARD` bytes nothing may touch. They are
//! protected if `is_guarded`; otherwise they are zeros, and are looked at after each use.

use std::io;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;
use mortise_sdk::{Class, Result};

/// A multiple of every page size.
const GUARD: usize = 64 << 10;

/// A protected guard costs two of a process's 65,530 mappings, and a program or the simulator may
/// have more calls than that under way. The kernel joins unprotected stacks into one mapping.
const MAX_GUARDED: usize = 8192;

/// The limit is the process's, so all open components share this count.
static GUARDED: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Stack {
    start: *mut u8,
    len: usize,
    is_guarded: bool,
    _valgrind: ValgrindStackRegistration,
}

impl Stack {
    #[cold]
    pub fn new(size: usize) -> Result<Self> {
        let len = size.next_multiple_of(GUARD) + GUARD;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the mapping is new, and the other calls stay inside it.
        unsafe {
            let start =
                libc::mmap(ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                let cause = io::Error::last_os_error();
                return Err(Class::no_memory(format!(
                    "cannot map a stack of {len} bytes: {cause}"
                )));
            }
            // Only the top few pages are used, and a huge page would make all of it resident.
            libc::madvise(start, len, libc::MADV_NOHUGEPAGE);
            let is_guarded = GUARDED.load(Relaxed) < MAX_GUARDED
                && libc::mprotect(start, GUARD, libc::PROT_NONE) == 0;
            GUARDED.fetch_add(is_guarded.into(), Relaxed);
            let _valgrind = ValgrindStackRegistration::new(start.cast(), len);
            Ok(Self { start: start.cast(), len, is_guarded, _valgrind })
        }
    }

    /// What tells of an overflow, if the guard is not protected.
    #[inline(always)]
    pub fn canary(&self) -> Option<Canary> {
        let page = self.start.wrapping_add(GUARD - size_of::<Page>());
        (!self.is_guarded).then_some(Canary(page.cast()))
    }
}

type Page = [u64; 512];

/// The top of a guard that is not protected.
pub(crate) struct Canary(*const Page);

impl Canary {
    /// # Safety
    /// Its stack is alive.
    #[cold]
    pub unsafe fn is_intact(&self) -> bool {
        // SAFETY: by the contract above.
        unsafe { &*self.0 }.iter().all(|word| *word == 0)
    }
}

// SAFETY: the range is mapped as long as the stack lives, is aligned, and ends in a guard.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline(always)]
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(self.len)
    }

    #[inline(always)]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.start as usize).expect("no mapping starts at zero")
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        GUARDED.fetch_sub(self.is_guarded.into(), Relaxed);
        // SAFETY: `new` mapped it, and nothing runs on it any more.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}
