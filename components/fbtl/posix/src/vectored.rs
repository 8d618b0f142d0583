//! One range of a file, to or from memory of any layout. Short and interrupted calls are continued.

use std::io::{self, ErrorKind};
use std::os::fd::RawFd;

use mortise_sdk::io::system_error;
use mortise_sdk::{Buffer, Result, Runs};

/// The kernel's limit on the pieces of one call.
pub const IOV_MAX: usize = 1024;

/// Below this many bytes a piece, packing beats a vectored call.
const MIN_PIECE: usize = 1024;

type VectoredCall = unsafe extern "C" fn(RawFd, *const libc::iovec, i32, libc::off_t) -> isize;

/// Reads until `into` is full or the file ends. `max_packed` bounds the memory for unpacking.
///
/// # Safety
/// `into` is writable, and the descriptor open.
pub unsafe fn read(fd: RawFd, start: u64, into: &Buffer, max_packed: usize) -> Result<usize> {
    let mut packed = Vec::new();
    // SAFETY: the same contract; `packed` is as long as each part.
    let outcome = unsafe {
        repeat(into, |done, rest| {
            if let Some(place) = rest.as_contiguous() {
                return count(libc::pread(fd, place.cast(), rest.len(), (start + done) as _));
            }
            let Some(pieces) = coarse_pieces(rest) else {
                let got =
                    call(libc::preadv, fd, start + done, &[stage(&mut packed, rest, max_packed)])?;
                rest.write(0, packed.as_ptr(), got);
                return Ok(got);
            };
            call(libc::preadv, fd, start + done, &pieces)
        })
    };
    outcome.map_err(|cause| system_error("read it", cause))
}

/// Writes all of `data`. `max_packed` bounds the memory for packing.
///
/// # Safety
/// `data` is readable, and the descriptor open.
pub unsafe fn write(fd: RawFd, start: u64, data: &Buffer, max_packed: usize) -> Result<()> {
    let mut packed = Vec::new();
    // SAFETY: the same contract; `packed` is as long as each part.
    let outcome = unsafe {
        repeat(data, |done, rest| {
            let written = match rest.as_contiguous() {
                Some(from) => count(libc::pwrite(fd, from.cast(), rest.len(), (start + done) as _)),
                None => call(
                    libc::pwritev,
                    fd,
                    start + done,
                    &first_pieces(rest, &mut packed, max_packed),
                ),
            };
            match written? {
                0 => Err(ErrorKind::WriteZero.into()),
                written => Ok(written),
            }
        })
    };
    outcome.map(drop).map_err(|cause| system_error("write it", cause))
}

/// The start of `data`: where it lies, or else up to `max_packed` bytes of it in `packed`.
///
/// # Safety
/// `data` is readable.
pub unsafe fn first_pieces(
    data: &Buffer,
    packed: &mut Vec<u8>,
    max_packed: usize,
) -> Vec<libc::iovec> {
    // SAFETY: the same contract; the piece is no longer than the data.
    unsafe {
        coarse_pieces(data).unwrap_or_else(|| {
            let piece = stage(packed, data, max_packed);
            data.read(0, piece.iov_base.cast(), piece.iov_len);
            vec![piece]
        })
    }
}

/// Calls `step` with the bytes done and the rest, until it moves nothing or nothing is left.
fn repeat(
    buffer: &Buffer,
    mut step: impl FnMut(u64, &Buffer) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match step(done as u64, &buffer.slice(done, buffer.len() - done)) {
            Ok(0) => break,
            Ok(moved) => done += moved,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(done)
}

/// The first pieces of `buffer`, unless they are too fine for a vectored call.
unsafe fn coarse_pieces(buffer: &Buffer) -> Option<Vec<libc::iovec>> {
    // SAFETY: the caller's buffer is alive.
    let mut runs = unsafe { Runs::new(*buffer) };
    let mut pieces = Vec::new();
    while pieces.len() < IOV_MAX / 2
        && let Some((batch, bytes)) = runs.next_batch()
    {
        if batch.len() > 1 && bytes / batch.len() < MIN_PIECE {
            break;
        }
        pieces.extend(batch.iter().map(|run| libc::iovec {
            iov_base: std::ptr::with_exposed_provenance_mut(run.displacement as usize),
            iov_len: run.len,
        }));
    }
    pieces.truncate(IOV_MAX);
    (!pieces.is_empty()).then_some(pieces)
}

/// Space in `packed` for the start of `rest`.
fn stage(packed: &mut Vec<u8>, rest: &Buffer, max_packed: usize) -> libc::iovec {
    packed.resize(rest.len().min(max_packed), 0);
    libc::iovec { iov_base: packed.as_mut_ptr().cast(), iov_len: packed.len() }
}

unsafe fn call(
    call: VectoredCall,
    fd: RawFd,
    at: u64,
    pieces: &[libc::iovec],
) -> io::Result<usize> {
    // SAFETY: the pieces are the caller's live memory.
    count(unsafe { call(fd, pieces.as_ptr(), pieces.len() as i32, at as libc::off_t) })
}

/// What a call of the system has just returned.
pub fn count(moved: isize) -> io::Result<usize> {
    usize::try_from(moved).map_err(|_| io::Error::last_os_error())
}
