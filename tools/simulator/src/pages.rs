//! Bytes that the runtime may write at any time, perhaps beside a page that nothing may touch.
//!
//! Invariant: `start` and `len` lie inside the backing memory, which never moves. No reference to the
//! bytes outlives a method of [`Memory`](crate::memory::Memory).

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use rustix::param::page_size;

/// Which end of a buffer meets a page that nothing may touch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guard {
    /// Neither, and the buffer cannot be [protected](crate::memory::Memory::protect).
    #[default]
    None,
    End,
    Start,
}

/// What may be done with a guarded buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
    None,
}

/// The length and the access of each mapping, by its address.
static MAPPINGS: Mutex<BTreeMap<usize, (usize, Access)>> = Mutex::new(BTreeMap::new());

/// What was done wrong, if a segmentation fault at `address` lies in a guarded buffer or beside it.
pub fn explain_fault(address: usize) -> Option<&'static str> {
    let mappings = MAPPINGS.try_lock().ok()?;
    let (start, &(len, access)) = mappings.range(..=address).next_back()?;
    Some(match (address - start, access) {
        (at, _) if at >= len => return None,
        (at, _) if at < page_size() => "it touched memory before the start of a buffer",
        (at, _) if at >= len - page_size() => "it touched memory past the end of a buffer",
        (_, Access::ReadOnly) => "it wrote to a buffer that it may only read",
        _ => "it touched a buffer after its call had ended",
    })
}

enum Backing {
    Heap(#[expect(dead_code, reason = "it owns the bytes")] Vec<u128>),
    /// With a guard page at each end.
    Mapped {
        base: *mut u8,
        len: usize,
    },
}

pub(crate) struct Pages {
    start: *mut u8,
    len: usize,
    backing: Backing,
}

impl Pages {
    /// `len` bytes of `fill`. They start or end at a multiple of 16.
    pub fn new(len: usize, guard: Guard, fill: u8) -> Self {
        if guard == Guard::None {
            let mut words = vec![u128::from_ne_bytes([fill; 16]); len.div_ceil(16)];
            return Self { start: words.as_mut_ptr().cast(), len, backing: Backing::Heap(words) };
        }
        let (page, inner) = (page_size(), len.next_multiple_of(page_size()));
        let total = inner + 2 * page;
        // SAFETY: it asks for no particular address.
        let base = unsafe {
            mmap_anonymous(std::ptr::null_mut(), total, ProtFlags::empty(), MapFlags::PRIVATE)
        };
        let base = base.expect("there is memory for a case's buffers").cast::<u8>();
        let start = base.wrapping_add(if guard == Guard::End { page + inner - len } else { page });
        let pages = Self { start, len, backing: Backing::Mapped { base, len: total } };
        pages.protect(Access::ReadWrite);
        // SAFETY: they have just become writable.
        unsafe { start.write_bytes(fill, len) };
        pages
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn protect(&self, access: Access) {
        let Backing::Mapped { base, len } = self.backing else { return };
        let flags = match access {
            Access::ReadWrite => MprotectFlags::READ | MprotectFlags::WRITE,
            Access::ReadOnly => MprotectFlags::READ,
            Access::None => MprotectFlags::empty(),
        };
        let (inner, page) = (base.wrapping_add(page_size()), page_size());
        // SAFETY: it is our mapping, and no reference covers it.
        unsafe { mprotect(inner.cast(), len - 2 * page, flags) }.expect("pages can be protected");
        MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner).insert(base.addr(), (len, access));
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Backing::Mapped { base, len } = self.backing {
            MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner).remove(&base.addr());
            // SAFETY: it is our mapping.
            let _stays_mapped = unsafe { munmap(base.cast(), len) };
        }
    }
}
