//! One rank's part of a collective transfer.

use std::ops::Range;

use mortise_sdk::io::Live;
use mortise_sdk::{Buffer, LayoutRef, Run};

use crate::agreement::Summary;

/// Some bytes of a view whose displacements ascend.
pub struct Share {
    view: LayoutRef,
    displacement: u64,
    /// In the view's stream.
    bytes: Range<usize>,
}

impl Share {
    pub fn of(transfer: Live<'_>) -> Self {
        // SAFETY: the transfer is live.
        let view = unsafe { transfer.file.layout() }.expect("a file's bytes always have a layout");
        let (base, start) = transfer.file.origin();
        Self {
            view: (*view).clone(),
            displacement: base.addr() as u64,
            bytes: start..start + transfer.file.len(),
        }
    }

    /// That of another rank, whose file type is `view`.
    pub fn summarized(summary: &Summary, view: LayoutRef) -> Self {
        let Summary { displacement, start, len, .. } = *summary;
        Self { view, displacement, bytes: start..start + len }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn serialize_view(&self) -> Vec<u8> {
        self.view.serialize()
    }

    /// How many of its bytes lie before `offset` in the file.
    fn count_before(&self, offset: u64) -> usize {
        if self.bytes.is_empty() || offset > self.run_at(self.len() - 1).displacement as u64 {
            return self.len();
        }
        let position = self.view.position_of(offset.saturating_sub(self.displacement) as isize);
        position.unwrap_or(usize::MAX).clamp(self.bytes.start, self.bytes.end) - self.bytes.start
    }

    /// The run in the file that starts with its byte number `index`.
    fn run_at(&self, index: usize) -> Run {
        let mut run = [Run::default()];
        self.view.runs(self.bytes.start + index, self.len() - index, &mut run);
        Run { displacement: run[0].displacement + self.displacement as isize, ..run[0] }
    }

    /// The part that lies before `end` in the file.
    pub fn before(self, end: u64) -> Self {
        Self { bytes: self.bytes.start..self.bytes.start + self.count_before(end), ..self }
    }

    /// None of its bytes.
    pub fn emptied(self) -> Self {
        Self { bytes: self.bytes.start..self.bytes.start, ..self }
    }

    /// Which of its bytes lie in a range of the file.
    pub fn within(&self, range: &Range<u64>) -> Range<usize> {
        self.count_before(range.start)..self.count_before(range.end)
    }

    /// The offset in the file of its first byte at or past `offset`.
    pub fn first_at_or_past(&self, offset: u64) -> Option<u64> {
        let index = self.count_before(offset);
        (index < self.len()).then(|| self.run_at(index).displacement as u64)
    }

    /// Its bytes in `stripe`, as they lie in a buffer of the stripe at `buffer`.
    pub fn in_buffer(&self, stripe: &Range<u64>, buffer: *mut u8) -> Buffer {
        let base =
            buffer.wrapping_add(self.displacement as usize).wrapping_sub(stripe.start as usize);
        let part = self.within(stripe);
        Buffer::with_layout(base, self.bytes.end, &self.view)
            .slice(self.bytes.start + part.start, part.len())
    }

    pub fn summary(&self) -> Summary {
        let (displacement, start, len) = (self.displacement, self.bytes.start, self.len());
        let is_ascending = len == 0 || self.view.is_monotonic();
        let mut summary = Summary { displacement, start, len, is_ascending, ..Summary::default() };
        if len > 0 {
            summary.first = self.run_at(0).displacement as u64;
            summary.last = self.run_at(len - 1).displacement as u64;
            // The first run may be the tail of a piece, so the second is a sample too.
            let first = self.run_at(0).len;
            summary.piece = first.max(self.run_at(first % len).len);
        }
        summary
    }
}
