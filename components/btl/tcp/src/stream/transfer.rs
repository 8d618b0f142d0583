//! Bulk data between a client's buffer and a socket.
//!
//! Invariants:
//! T1. A transfer's buffer is alive, and writable if it receives, until `done` is reported.
//! T2. `moved` never exceeds the buffer's length, and no method goes beyond that.

use std::io;
use std::os::fd::AsRawFd;

use libc::iovec;
use mortise_sdk::btl::Completion;
use mortise_sdk::{Buffer, Run};
use socket2::Socket;

/// The most pieces in one system call.
const MAX_RUNS: usize = 256;
/// Runs that are shorter on average cost the kernel more than a copy costs us.
const MIN_RUN: usize = 1024;
/// How much of a finely scattered buffer is packed at a time.
const PACKED: usize = 128 << 10;

pub struct Transfer {
    buffer: Buffer,
    moved: usize,
    pub name: u64,
    pub done: Completion,
}

impl Transfer {
    /// # Safety
    /// T1 holds, and only a writable buffer is asked to `fill` or `receive`.
    pub unsafe fn new(buffer: &Buffer, name: u64, done: Completion) -> Self {
        Self { buffer: *buffer, moved: 0, name, done }
    }

    /// Bytes still to move.
    pub fn left(&self) -> usize {
        self.buffer.len() - self.moved
    }

    /// Copies `bytes` to the buffer.
    pub fn fill(&mut self, bytes: &[u8]) {
        // SAFETY: T1, and `slice` checks the range.
        unsafe { self.next(bytes.len()).write(0, bytes.as_ptr(), bytes.len()) };
        self.moved += bytes.len();
    }

    /// Reads up to `len` bytes straight into the buffer, unless it is too finely scattered.
    pub fn receive(&mut self, socket: &Socket, len: usize) -> Option<io::Result<usize>> {
        let mut pieces = [piece(&[]); MAX_RUNS];
        let count = list_runs(&self.next(len), &mut pieces)?;
        // SAFETY: the pieces lie in the buffer (T1, T2).
        let read = unsafe { libc::readv(socket.as_raw_fd(), pieces.as_ptr(), count as i32) };
        Some(outcome(read).inspect(|read| self.moved += read))
    }

    /// Writes `prefix` and then up to `len` bytes of the buffer. Gives how many bytes of the two
    /// the socket took.
    pub fn send(
        &mut self,
        socket: &Socket,
        prefix: &[u8],
        len: usize,
        scratch: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let (data, mut pieces) = (self.next(len), [piece(prefix); 1 + MAX_RUNS]);
        let count = list_runs(&data, &mut pieces[1..]).unwrap_or_else(|| {
            let packed = super::spare(scratch, len.min(PACKED));
            // SAFETY: T1, and `data` is at least as long as `packed`.
            unsafe { data.read(0, packed.as_mut_ptr(), packed.len()) };
            pieces[1] = piece(packed);
            1
        });
        // SAFETY: zero is valid for every field.
        let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (pieces.as_mut_ptr(), (1 + count) as _);
        // SAFETY: the pieces lie in `prefix`, `scratch` or the buffer (T1, T2).
        let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) };
        outcome(sent).inspect(|sent| self.moved += sent.saturating_sub(prefix.len()))
    }

    fn next(&self, len: usize) -> Buffer {
        self.buffer.slice(self.moved, len)
    }
}

/// Lists where the start of `data` lies, unless it is too finely scattered.
fn list_runs(data: &Buffer, pieces: &mut [iovec]) -> Option<usize> {
    let (base, offset) = data.origin();
    // SAFETY: T1.
    let Some(layout) = (unsafe { data.layout() }) else {
        pieces[0] = iovec { iov_base: base.cast(), iov_len: data.len() };
        return Some(1);
    };
    let mut runs = [Run::default(); MAX_RUNS];
    let count = layout.runs(offset, data.len(), &mut runs);
    for (piece, run) in pieces.iter_mut().zip(&runs[..count]) {
        *piece =
            iovec { iov_base: base.wrapping_offset(run.displacement).cast(), iov_len: run.len };
    }
    (runs[..count].iter().map(|run| run.len).sum::<usize>() >= count * MIN_RUN).then_some(count)
}

fn piece(bytes: &[u8]) -> iovec {
    iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() }
}

fn outcome(returned: isize) -> io::Result<usize> {
    usize::try_from(returned).map_err(|_| io::Error::last_os_error())
}
