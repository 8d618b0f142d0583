//! The stack of a rank that crashes.
//!
//! The heap may be what is broken, so the handler allocates nothing. It names each frame as far as the
//! dynamic loader can, with its file and its address there. Mortise's launcher adds source lines.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::io::{self, Cursor, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::Link;

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];

const MAX_FRAMES: usize = 48;

/// The handler's own, and the kernel's way back from it.
const OWN_FRAMES: usize = 2;

/// The loader's lock may be held by a thread that waits for the crashed one.
const MAX_SECONDS: u32 = 10;

struct Reporter {
    pid: u32,
    heading: String,
    program: PathBuf,
    link: Option<Link>,
    /// The first thread to crash takes this, and keeps it.
    text: Mutex<Vec<u8>>,
}

static REPORTER: OnceLock<Reporter> = OnceLock::new();

/// Handles those of the signals that the program leaves at their default.
pub fn show_stack_on_crash(me: impl std::fmt::Display) {
    let reporter = Reporter {
        pid: std::process::id(),
        heading: format!("mortise: error: {me} has crashed\n"),
        program: std::env::current_exe().unwrap_or_default(),
        link: Link::from_env(),
        text: Mutex::new(vec![0; 16 << 10]),
    };
    if REPORTER.set(reporter).is_err() {
        return;
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that the flags ask
    // for. The library is never unloaded.
    unsafe {
        // Its first call loads the unwinder, which allocates.
        libc::backtrace([ptr::null_mut()].as_mut_ptr(), 1);
        for signal in SIGNALS {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = on_crash as *const () as usize;
                action.sa_flags = if signal == libc::SIGSEGV { libc::SA_ONSTACK } else { 0 };
                libc::sigfillset(&mut action.sa_mask);
                libc::sigdelset(&mut action.sa_mask, libc::SIGALRM);
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
    add_signal_stack();
}

/// Lets the handler run when this thread's stack has overflowed.
fn add_signal_stack() {
    const SIZE: usize = 128 << 10;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: zeros are a valid `stack_t`. The new stack is a mapping of its own, which stays.
    unsafe {
        let mut present: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut present);
        if present.ss_flags & libc::SS_DISABLE != 0
            && let Ok(ss_sp) = mmap_anonymous(ptr::null_mut(), SIZE, access, MapFlags::PRIVATE)
        {
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIZE },
                ptr::null_mut(),
            );
        }
    }
}

extern "C" fn on_crash(signal: c_int) {
    // A forked child is no rank.
    if let Some(reporter) = REPORTER.get().filter(|it| it.pid == std::process::id())
        && let Ok(mut text) = reporter.text.lock()
    {
        let mut frames = [ptr::null_mut(); OWN_FRAMES + MAX_FRAMES];
        // SAFETY: the first two take no pointers, and `frames` has that length.
        let count = unsafe {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(MAX_SECONDS);
            libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int)
        };
        reporter.report(frames.get(OWN_FRAMES..count as usize).unwrap_or_default(), &mut text);
        mem::forget(text);
    }
    // SAFETY: they take no pointers. The signal is blocked until we return, so a core dump shows the
    // place of the fault.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl Reporter {
    fn report(&self, frames: &[*mut c_void], buffer: &mut [u8]) {
        let mut text = Cursor::new(buffer);
        let mut end = 0;
        let _it_fits = text.write_all(self.heading.as_bytes());
        for (depth, frame) in frames.iter().enumerate() {
            // A return address may lie in the next line, or the next function.
            let address = frame.wrapping_byte_sub(usize::from(depth > 0));
            if self.describe(&mut text, depth, address).is_ok() {
                end = text.position() as usize;
            }
        }
        let whole = &text.get_ref()[..end];
        let Some(stack) = whole.get(self.heading.len()..) else { return };
        if self.link.as_ref().is_none_or(|link| link.report_crash(stack).is_err()) {
            let _nowhere_to_say_so = rustix::io::write(rustix::stdio::stderr(), whole);
        }
    }

    /// Writes a line of [`Report::Crash`](crate::Report::Crash).
    fn describe(
        &self,
        text: &mut impl Write,
        depth: usize,
        address: *mut c_void,
    ) -> io::Result<()> {
        // SAFETY: the process is about to end, and unloads nothing.
        let Some(Location { file, address, symbol }) = (unsafe { locate(address) }) else {
            return writeln!(text, "#{depth} {address:p}");
        };
        let file = if file.is_empty() { self.program.as_os_str() } else { file };
        let function = symbol.unwrap_or("??".as_ref());
        writeln!(text, "#{depth} {} ({}+{address:#x})", function.display(), file.display())
    }
}

/// What the dynamic loader knows of an address.
pub struct Location<'a> {
    /// Empty for the program itself.
    pub file: &'a OsStr,
    /// As that file counts.
    pub address: usize,
    /// The exported symbol that covers it.
    pub symbol: Option<&'a OsStr>,
}

/// It allocates nothing.
///
/// # Safety
/// Whatever file is loaded at `address` stays so for `'a`.
pub unsafe fn locate<'a>(address: *const c_void) -> Option<Location<'a>> {
    const RTLD_DL_LINKMAP: c_int = 2;
    /// The start of the loader's `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        name: *const c_char,
    }

    // SAFETY: zeros are a valid `Dl_info`. On success the loader has set `object`, and the names
    // are those of an object that is loaded.
    unsafe {
        let (mut found, mut object): (libc::Dl_info, *mut c_void) = mem::zeroed();
        if libc::dladdr1(address, &mut found, &mut object, RTLD_DL_LINKMAP) == 0 {
            return None;
        }
        let name = |name: *const c_char| OsStr::from_bytes(CStr::from_ptr(name).to_bytes());
        let object = &*object.cast::<LinkMap>();
        Some(Location {
            file: name(object.name),
            address: address.addr().wrapping_sub(object.base),
            symbol: Some(found.dli_sname).filter(|it| !it.is_null()).map(name),
        })
    }
}
