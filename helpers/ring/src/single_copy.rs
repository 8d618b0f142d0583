//! Cross-memory attach (CMA): the kernel reads and writes another process's memory.
//!
//! Containers and security modules often forbid it, at any time, and it fails on a device's memory.
//! So every copy may fail, and its caller then moves the bytes some other way.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::sync::Once;

/// What a peer needs to reach a process. It names a word there by which to recognise the process,
/// since in another pid namespace the same id is somebody else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pid: u32,
    /// Its memory is tracked by memcheck, which would not see another process write there.
    is_tracked: bool,
    address: u64,
    value: u64,
}

impl Identity {
    /// As it is sent to peers.
    pub fn to_words(self) -> [u64; 3] {
        [u64::from(self.pid) | u64::from(self.is_tracked) << 32, self.address, self.value]
    }

    /// The inverse of [`Self::to_words`].
    pub fn from_words([process, address, value]: [u64; 3]) -> Self {
        Self { pid: process as u32, is_tracked: process >> 32 != 0, address, value }
    }
}

/// The word that an [`Identity`] names. Peers can reach this process while it lives.
pub struct Cookie {
    word: Box<u64>,
    opened: Once,
}

impl Default for Cookie {
    fn default() -> Self {
        Self { word: Box::new(RandomState::new().hash_one(())), opened: Once::new() }
    }
}

impl Cookie {
    /// This process's.
    pub fn identity(&self) -> Identity {
        let address = (&raw const *self.word).expose_provenance() as u64;
        Identity { pid: std::process::id(), is_tracked: is_tracked(), address, value: *self.word }
    }

    /// Lets the parent's other descendants reach this process under Yama. Call it before a peer
    /// is told an address. Only the first call costs anything.
    pub fn admit_siblings(&self) {
        self.opened.call_once(|| {
            // SAFETY: neither call touches memory. Without Yama it fails, and is not needed.
            unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::getppid() as libc::c_ulong) };
        });
    }
}

fn is_tracked() -> bool {
    let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    preloaded.to_string_lossy().contains("vgpreload_memcheck")
}

/// Which way bytes go, as the caller sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer.
    Read,
    /// To the peer.
    Write,
}

/// A peer's address space.
pub struct Process {
    identity: Identity,
    /// Whether it can be reached, once that has been tried.
    is_open: Option<bool>,
}

impl Process {
    /// It makes no system call.
    pub fn new(identity: Identity) -> Self {
        Self { identity, is_open: None }
    }

    /// Whether such a copy is allowed, as far as is known. The first call asks the kernel, and so
    /// must follow the peer's [`Cookie::admit_siblings`].
    pub fn allows(&mut self, direction: Direction) -> bool {
        let Identity { pid, is_tracked, address, value } = self.identity;
        let has_cookie = || {
            let mut found = [0; size_of::<u64>()];
            // SAFETY: only `found` is written.
            unsafe { transfer(pid, Direction::Read, found.as_mut_ptr(), address, found.len()) }
                .is_ok_and(|()| found == value.to_ne_bytes())
        };
        !(is_tracked && direction == Direction::Write)
            && *self.is_open.get_or_insert_with(has_cookie)
    }

    /// Copies `len` bytes between `local` and `remote`. After an error, any part may have been copied.
    ///
    /// # Safety
    /// The range that is written is alive, and free to be written.
    pub unsafe fn copy(
        &mut self,
        direction: Direction,
        local: *mut u8,
        remote: u64,
        len: usize,
    ) -> io::Result<()> {
        // SAFETY: by the contract above.
        self.attempt(direction, |pid| unsafe { transfer(pid, direction, local, remote, len) })
    }

    /// Reads the peer's `ranges` into `bytes`, one after another. They are less than 2 GiB together.
    pub fn gather(&mut self, ranges: &[Range<u64>], bytes: &mut Vec<u8>) -> io::Result<()> {
        let piece = |range: &Range<u64>| libc::iovec {
            iov_base: range.start as *mut _,
            iov_len: (range.end - range.start) as usize,
        };
        bytes.clear();
        ranges.chunks(libc::UIO_MAXIOV as usize).try_for_each(|ranges| {
            let (there, start) = (Vec::from_iter(ranges.iter().map(piece)), bytes.len());
            let len = there.iter().map(|piece| piece.iov_len).sum();
            bytes.resize(start + len, 0);
            let here = libc::iovec { iov_base: bytes[start..].as_mut_ptr().cast(), iov_len: len };
            self.attempt(Direction::Read, |pid| {
                // SAFETY: only `bytes` is written.
                match unsafe {
                    libc::process_vm_readv(pid as _, &here, 1, there.as_ptr(), there.len() as _, 0)
                } {
                    ..0 => Err(io::Error::last_os_error()),
                    read if read as usize == len => Ok(()),
                    _ => Err(io::Error::from_raw_os_error(libc::EFAULT)),
                }
            })
        })
    }

    fn attempt(
        &mut self,
        direction: Direction,
        copy: impl FnOnce(u32) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.allows(direction) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        copy(self.identity.pid)
            .inspect_err(|cause| self.is_open = Some(cause.raw_os_error() == Some(libc::EFAULT)))
    }
}

/// # Safety
/// As for [`Process::copy`].
unsafe fn transfer(
    pid: u32,
    direction: Direction,
    local: *mut u8,
    remote: u64,
    len: usize,
) -> io::Result<()> {
    let call = match direction {
        Direction::Read => libc::process_vm_readv,
        Direction::Write => libc::process_vm_writev,
    };
    // One call moves less than 2 GiB.
    let mut done = 0;
    while done < len {
        let [here, there] = [local, remote as *mut u8].map(|start| libc::iovec {
            iov_base: start.wrapping_add(done).cast(),
            iov_len: len - done,
        });
        // SAFETY: the caller vouches for the range that is written; the kernel checks the other.
        match unsafe { call(pid as libc::pid_t, &here, 1, &there, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            moved => done += moved as usize,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(process: &mut Process, remote: u64) -> io::Result<u8> {
        let mut byte = 0;
        // SAFETY: only `byte` is written.
        unsafe { process.copy(Direction::Read, &raw mut byte, remote, 1) }.map(|()| byte)
    }

    #[test]
    fn a_bad_address_fails_only_its_own_copy() {
        let (cookie, byte) = (Cookie::default(), 7u8);
        let mut process = Process::new(Identity::from_words(cookie.identity().to_words()));
        let is_allowed = process.allows(Direction::Read);
        assert!(read(&mut process, 8).is_err());
        let got = read(&mut process, (&raw const byte).expose_provenance() as u64);
        assert_eq!(got.ok(), is_allowed.then_some(7));
    }

    #[test]
    fn another_process_with_the_same_id_is_left_alone() {
        let cookie = Cookie::default();
        let stranger = Identity { value: !*cookie.word, ..cookie.identity() };
        assert!(read(&mut Process::new(stranger), stranger.address).is_err());
    }

    #[test]
    fn nothing_is_written_behind_memcheck() {
        let cookie = Cookie::default();
        let tracked = Identity { is_tracked: true, ..cookie.identity() };
        assert!(!Process::new(Identity::from_words(tracked.to_words())).allows(Direction::Write));
    }
}
