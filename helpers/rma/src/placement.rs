//! Where the allocated windows of one node lie in their block of memory.

use mortise_sdk::{Class, Result};

use crate::control::Control;

const LINE: usize = align_of::<Control>();

pub(crate) const PAGE: usize = 4096;

/// In every process, a segment is aligned to any power of two within its length, up to this.
const MOST_ALIGNED: usize = 1 << 30;

/// How allocated windows lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Each starts where the one before ends.
    Contiguous,
    /// Each starts on a cache line of its own.
    Apart,
}

impl Placement {
    /// Places windows of these `sizes` from `start` on. Returns their offsets, and their end.
    pub(crate) fn arrange(
        self,
        start: usize,
        sizes: impl Iterator<Item = usize>,
        alignment: usize,
    ) -> Result<(Vec<usize>, usize)> {
        if alignment > MOST_ALIGNED {
            return Err(Class::NO_MEM
                .error(format!("a window cannot be aligned to {alignment} bytes"))
                .help(format!(
                    "ask for at most {MOST_ALIGNED}, or use MPI_Alloc_mem and MPI_Win_create"
                )));
        }
        let mut end = start.next_multiple_of(alignment);
        let place = |size| {
            let offset = self.offset_after(end, size, alignment)?;
            end = offset.checked_add(size)?;
            Some(offset)
        };
        let offsets = sizes.map(place).collect::<Option<_>>();
        Ok((offsets.ok_or_else(|| Class::NO_MEM.error("the windows are too large"))?, end))
    }

    fn offset_after(self, end: usize, size: usize, alignment: usize) -> Option<usize> {
        match self {
            Self::Contiguous => Some(end),
            // Large buffers start near a page's start, and a load waits for earlier stores to the
            // same place in any other page. So a large window starts in the middle of one.
            Self::Apart if size >= PAGE && alignment < PAGE => {
                end.checked_next_multiple_of(PAGE)?.checked_add(PAGE / 2)
            }
            Self::Apart => end.checked_next_multiple_of(alignment.max(LINE)),
        }
    }
}
