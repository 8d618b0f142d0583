//! The operating system. All of the launcher's `unsafe` is here.
//!
//! Invariant: each C call here gets only integers and pointers to its caller's locals. The one
//! thing that C lends us, the list of `getifaddrs`, is copied from and freed within `addresses`.

pub mod endpoint;
pub mod family;
pub mod keeper;
pub mod poller;
pub mod process;
pub mod program;
pub mod signals;

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, OptionalActions, OutputModes};

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // Requests of up to 256 bytes are never cut short.
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}

/// Raises the soft limit on descriptors to `wanted`, as far as the hard limit lets us.
pub fn allow_descriptors(wanted: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(wanted as u64);
    if current.is_some_and(|current| current < wanted) {
        // If this fails, whatever runs out of descriptors later says so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// The reading and the writing end of a terminal that leaves bytes as they are.
pub fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = openpt(flags)?;
    unlockpt(&reader)?;
    let writer = ioctl_tiocgptpeer(&reader, flags)?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    if let Ok(size) = termios::tcgetwinsize(io::stdout()) {
        termios::tcsetwinsize(&writer, size)?;
    }
    Ok((reader, writer))
}

/// The length of `bytes` up to and including the last newline, if there is one.
///
/// All of a job's output is searched, so this uses the C library's vectorised search.
pub fn end_of_last_line(bytes: &[u8]) -> Option<usize> {
    // SAFETY: `bytes` is readable for its length.
    let newline = unsafe { libc::memrchr(bytes.as_ptr().cast(), b'\n'.into(), bytes.len()) };
    (!newline.is_null()).then(|| newline.addr() - bytes.as_ptr().addr() + 1)
}

/// Makes the kernel kill process group `group` once the pipe of `reader` has no writer.
///
/// We hold the writing end and never write, so this outlasts even our own `SIGKILL`, and reaches
/// the children of a rank, which a parent-death signal does not.
pub fn kill_on_hangup(reader: &OwnedFd, group: i32) -> io::Result<()> {
    const F_SETSIG: i32 = 10;
    let settings =
        [(libc::F_SETOWN, -group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
    for (command, value) in settings {
        // SAFETY: these commands take an integer, and the descriptor is open.
        if unsafe { libc::fcntl(reader.as_raw_fd(), command, value) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// The addresses of the interfaces that are up, without loopback and link-local ones.
pub fn addresses() -> Vec<IpAddr> {
    let mut first = std::ptr::null_mut();
    // SAFETY: `first` is a valid place for the list's head.
    if unsafe { libc::getifaddrs(&mut first) } != 0 {
        return Vec::new();
    }
    // SAFETY: the list is valid until it is freed below, and ends with a null pointer.
    let follow = |entry: *mut libc::ifaddrs| unsafe { entry.as_ref() };
    let usable = |entry: &&libc::ifaddrs| {
        entry.ifa_flags as i32 & (libc::IFF_UP | libc::IFF_LOOPBACK) == libc::IFF_UP
    };
    let entries = std::iter::successors(follow(first), |entry| follow(entry.ifa_next));
    let addresses = entries.filter(usable).filter_map(|entry| {
        // SAFETY: `ifa_addr` is null or points to the structure that its family names.
        unsafe {
            match i32::from(entry.ifa_addr.as_ref()?.sa_family) {
                libc::AF_INET => {
                    let address = entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned();
                    Some(IpAddr::from(address.sin_addr.s_addr.to_ne_bytes()))
                }
                libc::AF_INET6 => {
                    let address = entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned();
                    let address = std::net::Ipv6Addr::from(address.sin6_addr.s6_addr);
                    (!address.is_unicast_link_local()).then_some(address.into())
                }
                _ => None,
            }
        }
    });
    let addresses = addresses.collect();
    // SAFETY: the list came from `getifaddrs`, and nothing refers to it any more.
    unsafe { libc::freeifaddrs(first) };
    addresses
}

/// The local time, as in `2026-03-01 14:05:09.120`.
pub fn timestamp() -> String {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    // SAFETY: all zeros is a valid `tm`, and both pointers are valid for the call.
    let time = unsafe {
        let mut time: libc::tm = std::mem::zeroed();
        libc::localtime_r(&now.tv_sec, &mut time);
        time
    };
    let date = format!("{}-{:02}-{:02}", time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    let millis = now.tv_nsec / 1_000_000;
    format!("{date} {:02}:{:02}:{:02}.{millis:03}", time.tm_hour, time.tm_min, time.tm_sec)
}
