//! Copies between algorithms' scratch memory, without touching the pages that none has written.

use std::fs::File;
use std::os::unix::fs::FileExt;

use mortise_abi::Buffer;
use mortise_plugin::{Error, Result};

const PAGE_MAP: &str = "/proc/self/pagemap";

/// In an entry of the page map: the page is in memory, or in swap. Any other reads as zeros.
const IS_BACKED: u64 = 0b11 << 62;

/// Less is copied sooner than the kernel is asked.
const FEW_BYTES: usize = 16 << 10;

pub(crate) struct Pages(File);

impl Pages {
    pub fn open() -> Result<Self> {
        // By default glibc raises this limit as large blocks are freed, and then clears them by writing.
        #[cfg(target_env = "gnu")]
        // SAFETY: it only changes where later blocks come from.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
        };
        File::open(PAGE_MAP).map(Self).map_err(unreadable)
    }

    /// Does nothing if either is one of the program's buffers.
    ///
    /// # Safety
    /// As for [`Buffer::copy_to`], and they are equally long.
    pub unsafe fn copy(&self, source: &Buffer, target: &Buffer) -> Result<()> {
        let (Some(from), Some(to)) = (source.as_contiguous(), target.as_contiguous()) else {
            return Ok(());
        };
        let (len, page) = (source.len(), rustix::param::page_size());
        if len <= FEW_BYTES {
            // SAFETY: the same contract.
            unsafe { source.copy_to(target) };
            return Ok(());
        }
        let (read, written) = (self.backed(from, len)?, self.backed(to, len)?);
        let mut done = 0;
        while done < len {
            let [in_source, in_target] = [from, to].map(|start| start.addr() % page + done);
            let step = (page - in_source % page).min(page - in_target % page).min(len - done);
            if read[in_source / page] || written[in_target / page] {
                // SAFETY: the part lies in both, which are initialised, and the slices end before the copy.
                unsafe {
                    let [new, old] =
                        [from, to].map(|start| std::slice::from_raw_parts(start.add(done), step));
                    if new != old {
                        from.add(done).copy_to(to.add(done), step);
                    }
                }
            }
            done += step;
        }
        Ok(())
    }

    /// For each page of a range, whether it may hold anything but zeros.
    fn backed(&self, start: *mut u8, len: usize) -> Result<Vec<bool>> {
        let page = rustix::param::page_size();
        let (first, end) = (start.addr() / page, (start.addr() + len).div_ceil(page));
        let mut entries = vec![[0; 8]; end - first];
        self.0.read_exact_at(entries.as_flattened_mut(), 8 * first as u64).map_err(unreadable)?;
        Ok(entries.into_iter().map(|entry| u64::from_ne_bytes(entry) & IS_BACKED != 0).collect())
    }
}

fn unreadable(cause: std::io::Error) -> Error {
    Error::other(format!("cannot read {PAGE_MAP}")).because(cause)
}
