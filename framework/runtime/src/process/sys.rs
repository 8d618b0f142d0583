//! What the C library offers and `rustix` does not, and the descriptors of components.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mortise_abi::btl::BtlRef;
use mortise_abi::pmi::PmiRef;
use mortise_plugin::{Error, Result};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Comes before a report, since the launcher may answer that by ending this process.
///
/// Another thread may hold a stream's lock for ever, as one that waits in `fgets` does. So threads of
/// our own do the flushing, and are not waited for long.
pub(crate) fn flush_user_output() {
    // SAFETY: the C library keeps `stdout` valid, and a null stream means all of them.
    let flushes: [fn() -> i32; 2] =
        unsafe { [|| libc::fflush(stdout), || libc::fflush(std::ptr::null_mut())] };
    let threads = flushes.map(|flush| thread::Builder::new().stack_size(256 << 10).spawn(flush));
    let deadline = Instant::now() + Duration::from_secs(1);
    while !threads.iter().flatten().all(JoinHandle::is_finished) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Has C's standard output flush each line, as it does on a terminal.
pub(crate) fn buffer_output_by_line() {
    // Without a new buffer, glibc goes on filling the old one.
    let buffer = vec![0; libc::BUFSIZ as usize].leak();
    // SAFETY: the C library keeps `stdout` valid, and the buffer is its own for good.
    unsafe { libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, buffer.len()) };
}

/// Skips exit handlers, which may call MPI or wait for other threads.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Those of the whole machine, whatever this process is bound to.
pub(crate) fn online_processors() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.try_into().unwrap_or(0)
}

/// The program or library that is loaded at `address`.
pub(crate) fn file_at(address: *const c_void) -> Option<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills `found`, with the name of a file that stays loaded.
    let name = unsafe {
        (libc::dladdr(address, found.as_mut_ptr()) != 0).then_some(())?;
        CStr::from_ptr(found.assume_init().dli_fname)
    };
    let file = Path::new(OsStr::from_bytes(name.to_bytes()));
    Some(file.canonicalize().unwrap_or_else(|_| file.into()))
}

/// Where the loader's search finds `symbol` after this library, or null.
pub(crate) fn next_definition(symbol: &CStr) -> *const c_void {
    // SAFETY: the name ends in a zero.
    unsafe { libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()) }
}

/// It turns readable when the launcher has answered.
pub(crate) fn pmi_descriptor(pmi: &PmiRef) -> Option<BorrowedFd<'_>> {
    // SAFETY: it is open while the component lives, which the result borrows.
    pmi.descriptor().map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// It turns readable when the btl has news.
pub(crate) fn btl_descriptor(btl: &BtlRef) -> Option<BorrowedFd<'_>> {
    // SAFETY: it is open while the component lives, which the result borrows.
    btl.descriptor().map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// Bytes for a secret, a challenge or a name.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    mortise_auth::random().map_err(|cause| Error::other("cannot get random numbers").because(cause))
}

/// A number that no other live thread of the process has: its thread pointer.
#[inline(always)]
pub(crate) fn thread_id() -> usize {
    let id;
    // SAFETY: each only reads a register, or the word at which the thread pointer points to itself.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            id = libc::pthread_self() as usize;
        }
    }
    id
}
