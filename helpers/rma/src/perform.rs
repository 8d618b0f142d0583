//! Accesses to single words, and buffers that outlive their call.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use mortise_sdk::osc::Access;
use mortise_sdk::{Buffer, LayoutRef};

/// A buffer that keeps its layout alive.
#[derive(Clone)]
pub struct Held {
    /// The data. Only its layout is kept alive, not its memory.
    pub buffer: Buffer,
    _layout: Option<LayoutRef>,
}

impl Held {
    /// Takes a share in the layout of `buffer`.
    ///
    /// # Safety
    /// The buffer's layout is alive now.
    pub unsafe fn new(buffer: Buffer) -> Self {
        // SAFETY: the same contract.
        Self { buffer, _layout: unsafe { buffer.layout() }.map(|layout| (*layout).clone()) }
    }
}

/// What `access`, of one element of at most eight bytes, makes of the value `old`. Both values are
/// the element's bytes followed by zeros. The result buffer is left alone.
///
/// # Safety
/// The access's origin and comparand are alive.
pub unsafe fn updated_word(access: &Access, old: [u8; 8]) -> [u8; 8] {
    let (mut new, mut unused, mut access) = (old, [0; 8], access.clone());
    let len = access.remote.len().min(new.len());
    access.result = Buffer::contiguous(unused.as_mut_ptr(), len);
    // SAFETY: by the contract above; both arrays hold `len` bytes.
    unsafe { access.perform(&Buffer::contiguous(new.as_mut_ptr(), len)) };
    new
}

/// Updates one aligned element of four or eight bytes without a lock. Says `false` for any other.
///
/// # Safety
/// As for [`Access::perform`].
pub(crate) unsafe fn perform_lock_free(access: &Access, target: Option<*mut u8>) -> bool {
    let len = access.remote.len();
    let single = |at: &*mut u8| len == access.reduction.item() && at.addr().is_multiple_of(len);
    let Some(target) = target.filter(single) else { return false };
    let widen = |word: u32| std::array::from_fn(|at| *word.to_ne_bytes().get(at).unwrap_or(&0));
    // SAFETY: the element is aligned and alive, as are the access's buffers.
    unsafe {
        let old: [u8; 8] = match len {
            4 => widen(AtomicU32::from_ptr(target.cast()).update(SeqCst, SeqCst, |old| {
                u32::from_ne_bytes(updated_word(access, widen(old)).as_chunks().0[0])
            })),
            8 => AtomicU64::from_ptr(target.cast())
                .update(SeqCst, SeqCst, |old| {
                    u64::from_ne_bytes(updated_word(access, old.to_ne_bytes()))
                })
                .to_ne_bytes(),
            _ => return false,
        };
        access.result.write(0, old.as_ptr(), access.result.len());
    }
    true
}
