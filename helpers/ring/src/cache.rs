//! Hints that fetch a line from another core before it is needed. Any address will do.

/// Asks for the line at `address`, in a state that lets it be written.
#[inline(always)]
pub fn prepare_write(_address: *const u8) {
    // SAFETY: a prefetch changes nothing, and cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address.addr(), options(nostack, readonly, preserves_flags));
    }
}

/// Asks for a copy of the line at `address`.
#[inline(always)]
pub fn prepare_read(_address: *const u8) {
    // SAFETY: as above.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) _address.addr(), options(nostack, readonly, preserves_flags));
    }
}
