//! Cross-memory attach (CMA): the kernel reads and writes another process's memory.

use std::hash::{BuildHasher, RandomState};
use std::io;

use mortise_sdk::tracing::info;
use mortise_sdk::{Class, Error, Result};

/// A process id, and a word in that process by which to recognise it: in another pid namespace
/// the same id is somebody else.
#[derive(Clone, Copy)]
pub struct Identity {
    pub pid: u64,
    pub address: u64,
    pub value: u64,
}

/// The word that an [`Identity`] points to.
pub struct Cookie(Box<u64>);

impl Cookie {
    pub fn new() -> Self {
        Self(Box::new(RandomState::new().hash_one(())))
    }

    pub fn identity(&self) -> Identity {
        let address = (&raw const *self.0).expose_provenance() as u64;
        Identity { pid: std::process::id().into(), address, value: *self.0 }
    }
}

/// Lets the parent's other descendants access this process under Yama. Elsewhere the call
/// fails, and is not needed.
pub fn allow_ptrace_by_siblings() {
    // SAFETY: neither call touches memory.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::getppid() as libc::c_ulong) };
}

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

/// A peer's address space.
pub struct Process {
    identity: Identity,
    /// Whether it can be reached, once that has been tried.
    access: Option<Result<(), String>>,
}

impl Process {
    pub fn new(identity: Identity) -> Self {
        Self { identity, access: None }
    }

    /// Copies `len` bytes between `local` and `remote`, or declines if that is forbidden.
    ///
    /// # Safety
    /// Both ranges are alive, and the one that is written is free to be.
    pub unsafe fn copy(
        &mut self,
        direction: Direction,
        local: *mut u8,
        remote: u64,
        len: usize,
    ) -> Result<()> {
        let identity = self.identity;
        self.access
            .get_or_insert_with(|| check_cookie(identity))
            .as_ref()
            .map_err(Error::declined)?;
        // SAFETY: by the contract above.
        unsafe { transfer(identity.pid, direction, local, remote, len) }.map_err(|cause| {
            let pid = identity.pid;
            Class::BUFFER
                .error(format!("cannot copy {len} bytes at {remote:#x} in process {pid}"))
                .because(cause)
                .help("check the buffers of both ranks, or set `btl_sm_single_copy` to `none`")
        })
    }
}

fn check_cookie(Identity { pid, address, value }: Identity) -> Result<(), String> {
    let mut found = [0; size_of::<u64>()];
    // SAFETY: only `found` is written.
    let access =
        match unsafe { transfer(pid, Direction::Read, found.as_mut_ptr(), address, found.len()) } {
            Ok(()) if found == value.to_ne_bytes() => Ok(()),
            Ok(()) => Err("the peer is in another pid namespace".into()),
            Err(cause) => Err(format!("process_vm_readv failed: {cause}")),
        };
    access.inspect_err(|why| info!("no single copy with process {pid}: {why}"))
}

/// # Safety
/// As for [`Process::copy`].
unsafe fn transfer(
    pid: u64,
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
        // SAFETY: the caller vouches for both ranges.
        match unsafe { call(pid as libc::pid_t, &here, 1, &there, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            moved => done += moved as usize,
        }
    }
    Ok(())
}
