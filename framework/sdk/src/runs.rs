//! Walking a buffer's layout.

use mortise_abi::{Buffer, Run};

/// The runs of a buffer, a batch at a time, with displacements that include its base address.
///
/// ```
/// use mortise_sdk::{Buffer, Run, Runs};
///
/// let range = Buffer::contiguous(std::ptr::without_provenance_mut(4096), 100);
/// // SAFETY: it has no layout.
/// let mut runs = unsafe { Runs::new(range) };
/// assert_eq!(runs.next_batch(), Some((&[Run { displacement: 4096, len: 100 }][..], 100)));
/// assert_eq!(runs.next_batch(), None);
/// ```
pub struct Runs {
    rest: Buffer,
    /// That of a contiguous buffer.
    only: [Run; 1],
    batch: Vec<Run>,
}

impl Runs {
    /// # Safety
    /// The buffer's layout outlives the result.
    pub unsafe fn new(buffer: Buffer) -> Self {
        Self { rest: buffer, only: [Run::default()], batch: Vec::new() }
    }

    /// The next runs, and their bytes together.
    pub fn next_batch(&mut self) -> Option<(&[Run], usize)> {
        const LONGEST_BATCH: usize = 4096;
        if self.rest.is_empty() {
            return None;
        }
        let (base, offset) = self.rest.origin();
        // SAFETY: by the contract of `new`.
        let runs = match unsafe { self.rest.layout() } {
            Some(layout) => {
                // Most buffers have few runs, so batches start small.
                self.batch.resize((8 * self.batch.len()).clamp(8, LONGEST_BATCH), Run::default());
                let count = layout.runs(offset, self.rest.len(), &mut self.batch);
                &mut self.batch[..count]
            }
            None => {
                self.only = [Run { displacement: 0, len: self.rest.len() }];
                &mut self.only[..]
            }
        };
        runs.iter_mut().for_each(|run| run.displacement += base.expose_provenance() as isize);
        let bytes = runs.iter().map(|run| run.len).sum();
        self.rest = self.rest.slice(bytes, self.rest.len() - bytes);
        Some((runs, bytes))
    }
}
