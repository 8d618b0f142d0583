//! Reading data that has gaps at a peer which is outside MPI, and so cannot pack it.

use std::cell::OnceCell;
use std::io;
use std::ops::Range;

use mortise_ring::single_copy::Process;
use mortise_sdk::{Buffer, Host, LayoutRef, Runs};

/// Runs that lie this close are read as one. Such a gap touches no page that the runs do not.
const MAX_GAP: u64 = 256;

/// Names such data, as its owner sees it.
#[derive(Clone)]
pub struct Scattered {
    /// The number of its registration.
    pub id: u64,
    base: u64,
    /// Where it starts in the stream of its layout.
    offset: u64,
    /// Where the layout's description lies.
    description: Range<u64>,
    layout: OnceCell<LayoutRef>,
}

impl Scattered {
    /// The key for `data`, if its layout has a description.
    ///
    /// # Safety
    /// The layout is alive.
    pub unsafe fn key(id: u64, data: &Buffer) -> Option<Vec<u8>> {
        // SAFETY: the same contract.
        let description = unsafe { data.layout() }?.description();
        let start = description.as_contiguous().filter(|_| !description.is_empty())?;
        let ((base, offset), start) = (data.origin(), start.expose_provenance());
        let words =
            [id as usize, base.expose_provenance(), offset, start, start + description.len()];
        Some(words.map(|word| (word as u64).to_le_bytes()).concat())
    }

    pub fn from_key(key: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; 5] = key.as_chunks().0.try_into().ok()?;
        let [id, base, offset, start, end] = words.map(u64::from_le_bytes);
        Some(Self { id, base, offset, description: start..end, layout: OnceCell::new() })
    }

    /// Leaves `part` of the data in `packed`.
    pub fn read(
        &self,
        (host, owner): (&Host, &mut Process),
        part: Range<usize>,
        packed: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (mut spans, mut bytes) = (Vec::<Range<u64>>::new(), Vec::new());
        let layout = match self.layout.get() {
            Some(layout) => layout,
            None => {
                owner.gather(std::slice::from_ref(&self.description), &mut bytes)?;
                let layout = host.layout(&bytes).map_err(|it| io::Error::other(it.summary()))?;
                self.layout.get_or_init(|| layout)
            }
        };
        let base = std::ptr::without_provenance_mut(self.base as usize);
        let start = self.offset as usize + part.start;
        let data = Buffer::with_layout(base, start + part.len(), layout).slice(start, part.len());
        // SAFETY: this keeps the layout.
        let (mut runs, mut places) = (unsafe { Runs::new(data) }, Vec::new());
        packed.clear();
        while let Some((batch, _)) = runs.next_batch() {
            let mut len = 0;
            for run in batch {
                let (start, end) =
                    (run.displacement as u64, run.displacement as u64 + run.len as u64);
                match spans.last_mut().filter(|last| start.wrapping_sub(last.end) <= MAX_GAP) {
                    Some(last) => len += (end - std::mem::replace(&mut last.end, end)) as usize,
                    None => {
                        spans.push(start..end);
                        len += run.len;
                    }
                }
                places.push(len - run.len..len);
            }
            owner.gather(&spans, &mut bytes)?;
            places.drain(..).for_each(|place| packed.extend_from_slice(&bytes[place]));
            spans.clear();
        }
        Ok(())
    }
}
