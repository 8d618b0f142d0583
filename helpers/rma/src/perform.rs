//! Carrying out an access on memory of this process.
//!
//! Invariant: the buffers that an action uses are alive and as long as its target. The host makes a
//! local access so, and `Server` one from a frame. They are reached only by pointer or as atomics,
//! since they may overlap and other ranks may use the window at the same time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use mortise_sdk::osc::{Access, Action};
use mortise_sdk::{Buffer, LayoutRef};

/// The widest element that can be compared and swapped.
const WIDEST: usize = 16;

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

/// Carries out `access` on `target`, which stands for its remote data.
///
/// # Safety
/// All its buffers and `target` are alive, and those that it writes are writable.
#[inline(always)]
pub(crate) unsafe fn perform(access: &Access, target: &Buffer) {
    // SAFETY: by the contract above; the buffers that an action uses are equally long.
    unsafe {
        if !access.result.is_empty() && access.action != Action::CompareSwap {
            target.copy_to(&access.result);
        }
        match access.action {
            Action::Get | Action::Fetch => {}
            Action::Put => access.origin.copy_to(target),
            Action::Accumulate => match (
                access.reduction.kernel(),
                access.origin.as_contiguous(),
                target.as_contiguous(),
            ) {
                (Some(kernel), Some(from), Some(to)) => {
                    kernel(from, to, to, access.reduction.items_in(target.len()))
                }
                _ => drop(access.reduction.apply(&[access.origin, *target, *target])),
            },
            Action::CompareSwap => compare_and_swap(access, target),
        }
    }
}

/// Programs pass one variable as both the comparand and the result, so that is written last.
unsafe fn compare_and_swap(access: &Access, target: &Buffer) {
    let (mut old, mut expected, len) = ([0; WIDEST], [0; WIDEST], target.len().min(WIDEST));
    // SAFETY: the contract of `perform`; the arrays hold `len` bytes.
    unsafe {
        target.read(0, old.as_mut_ptr(), len);
        access.compare.read(0, expected.as_mut_ptr(), len);
        if old == expected {
            access.origin.copy_to(target);
        }
        access.result.write(0, old.as_ptr(), len);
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
    unsafe { perform(&access, &Buffer::contiguous(new.as_mut_ptr(), len)) };
    new
}

/// Updates one aligned element of four or eight bytes without a lock. Says `false` for any other.
///
/// # Safety
/// As for [`perform`].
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
