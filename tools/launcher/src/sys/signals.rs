//! Signals as bytes on a pipe. A `signalfd` would miss those that another thread of the caller takes.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::OnceLock;

use crate::error::{Context, Error, Result};

/// These end the job.
pub const FATAL: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

/// These are passed on to the ranks unless the user says otherwise.
pub const FORWARDED: [i32; 6] =
    [libc::SIGUSR1, libc::SIGUSR2, libc::SIGABRT, libc::SIGALRM, libc::SIGCONT, libc::SIGTSTP];

macro_rules! named {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

const NAMES: &[(i32, &str)] = named!(
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
    SIGPIPE SIGALRM SIGTERM SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ
    SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS
);

/// As in `signal 11 (SIGSEGV)`.
pub fn describe(signal: i32) -> String {
    match NAMES.iter().find(|(number, _)| *number == signal) {
        Some((_, name)) => format!("signal {signal} ({name})"),
        None => format!("signal {signal}"),
    }
}

/// The number of `USR1`, `SIGUSR1` or `10`, if the launcher can pass it on.
pub fn forwardable(name: &str) -> Result<i32> {
    const OWN: &[(i32, &str)] =
        named!(SIGKILL SIGSTOP SIGCHLD SIGPIPE SIGSEGV SIGBUS SIGILL SIGFPE SIGINT SIGTERM);
    let upper = name.to_ascii_uppercase();
    let fits = |(number, known): &&(i32, &str)| {
        *known == upper || known[3..] == upper || name.parse() == Ok(*number)
    };
    match NAMES.iter().find(fits) {
        Some(signal) if !OWN.contains(signal) => Ok(signal.0),
        Some(_) => Err(Error::usage(format!("signal `{name}` cannot be forwarded"))),
        None => Err(Error::usage(format!("there is no signal `{name}`"))),
    }
}

/// As `kill`, so a negative `pid` is a group. Returns whether it was sent.
pub(super) fn send(pid: i32, signal: i32) -> bool {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) == 0 }
}

/// Never closed, since a handler may be running on another thread at any time.
static PIPE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();

extern "C" fn on_signal(signal: i32) {
    let Some((_, writer)) = PIPE.get() else { return };
    // SAFETY: `write` may be called in a handler, and `errno` is this thread's and is put back.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(writer.as_raw_fd(), [signal as u8].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}

/// Catches some signals until it is dropped.
pub struct Signals {
    reader: &'static PipeReader,
    previous: Vec<(i32, libc::sigaction)>,
}

impl Signals {
    pub fn catch(signals: impl IntoIterator<Item = i32>) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        let mut caught =
            Self { reader: &PIPE.get_or_init(|| (reader, writer)).0, previous: vec![] };
        for signal in signals {
            let previous = install(signal, Some(on_signal as *const () as usize));
            // `nohup` ignores SIGHUP for a reason.
            if signal == libc::SIGHUP && previous.sa_sigaction == libc::SIG_IGN {
                install(signal, Some(libc::SIG_IGN));
            }
            caught.previous.push((signal, previous));
        }
        // With SIGCHLD ignored, the kernel would throw exit statuses away.
        if install(libc::SIGCHLD, None).sa_sigaction == libc::SIG_IGN {
            caught.previous.push((libc::SIGCHLD, install(libc::SIGCHLD, Some(libc::SIG_DFL))));
        }
        Ok(caught)
    }

    /// The signals that have come since the last call.
    pub fn take(&mut self) -> Vec<i32> {
        let mut bytes = [0; 64];
        let count = self.reader.read(&mut bytes).unwrap_or(0);
        bytes[..count].iter().map(|&signal| signal.into()).collect()
    }
}

/// Sets a signal's handler, if one is given, and returns the previous action.
fn install(signal: i32, handler: Option<libc::sighandler_t>) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and our handlers are `on_signal`, default or ignore.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = handler.unwrap_or_default();
        action.sa_flags = libc::SA_RESTART;
        let action = handler.map_or(std::ptr::null(), |_| &raw const action);
        libc::sigaction(signal, action, &mut previous);
        previous
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, action) in self.previous.iter().rev() {
            // SAFETY: this action was in force before.
            unsafe { libc::sigaction(*signal, action, std::ptr::null_mut()) };
        }
        self.take();
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

/// While it lives, a signal that would end a job does not end this process between two jobs.
pub struct Interrupts(Signals);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Signals::catch(FATAL).map(Self).doing("catch signals")
    }

    /// Whether one has come since the last call, outside any job.
    pub fn take(&mut self) -> bool {
        !self.0.take().is_empty()
    }
}
