//! Locks on ranges of a file. They belong to the open file, not to the process, so closing another
//! leaves them be. Neither std nor rustix has this kind.
//!
//! Invariant: the one command given to `fcntl` is `F_OFD_SETLKW`, which only reads the `flock` that
//! it is passed, on a descriptor that the borrowed `File` keeps open.

use std::fs::File;
use std::os::fd::AsRawFd;

use mortise_sdk::Result;
use mortise_sdk::io::system_error;

/// Waits for a lock of this `kind`, or releases one. `false` if the file system has no locks.
pub fn set(file: &File, kind: libc::c_int, start: libc::off_t, len: libc::off_t) -> Result<bool> {
    let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
    let range = libc::flock { l_type, l_whence, l_start: start, l_len: len, l_pid: 0 };
    // SAFETY: the command takes a pointer to a `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &range) } != 0 {
        let cause = std::io::Error::last_os_error();
        match cause.raw_os_error() {
            Some(libc::EINTR) => {}
            Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP | libc::EINVAL) => {
                return Ok(false);
            }
            _ => return Err(system_error("lock it", cause)),
        }
    }
    Ok(true)
}
