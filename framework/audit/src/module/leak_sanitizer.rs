//! Keeps the `malloc` of gcc's LeakSanitizer from calling itself.
//!
//! It finds its thread-local variables through `__tls_get_addr`, which calls `malloc` when many libraries
//! have been loaded. glibc allows for that in the libraries that a program starts with, but with an audit
//! module it has listed those too early. The variables lie at a fixed distance from the thread pointer,
//! so we give that one library a `__tls_get_addr` that only adds. AArch64's code never calls the function.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::elf::{ElfFile, LinkMap};
use super::freestanding::syscall;

const PAGE: usize = 4096;

/// From the thread pointer to the library's variables.
static BLOCK: AtomicU64 = AtomicU64::new(0);

pub fn is_it(object: &LinkMap) -> bool {
    let name = object.path().to_bytes().rsplit(|byte| *byte == b'/').next();
    name.is_some_and(|name| name.starts_with(b"liblsan.so"))
}

/// # Safety
/// The loader has relocated `library`, and no other thread runs.
pub unsafe fn redirect(library: &LinkMap) -> Option<()> {
    // SAFETY: it has been relocated.
    BLOCK.store(unsafe { library.own_static_block() }?, Relaxed);
    let slot = library.jump_slot(c"__tls_get_addr")?;
    let page = slot.addr() / PAGE * PAGE;
    let read_only = ElfFile::open(library.path())?.read_only_after_relocation();
    let is_protected = read_only.contains(&library.offset_of(page + PAGE - 1));
    // SAFETY: the page holds the library's own table, and is left as it was found.
    unsafe {
        let protect = |access| syscall(libc::SYS_mprotect, [page, PAGE, access as usize, 0, 0, 0]);
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        slot.write(address_of as *const () as u64);
        if is_protected {
            protect(libc::PROT_READ)?;
        }
    }
    Some(())
}

/// It takes a module's number and the offset of a variable.
extern "C" fn address_of([_, offset]: &[u64; 2]) -> u64 {
    let thread: u64;
    // SAFETY: the first word of a thread's control block is its own address.
    unsafe { core::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, readonly)) };
    thread.wrapping_add(BLOCK.load(Relaxed)).wrapping_add(*offset)
}
