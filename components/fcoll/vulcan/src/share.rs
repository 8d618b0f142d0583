//! One rank's part of a collective transfer, and what it tells the others of it.

use std::ops::Range;

use mortise_sdk::io::Live;
use mortise_sdk::{Buffer, LayoutRef, Run};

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

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_ascending(&self) -> bool {
        self.bytes.is_empty() || self.view.is_monotonic()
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
        let mut summary = Summary { displacement, start, len, ..Summary::default() };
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

/// What all ranks learn of each one at the start of a call.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub displacement: u64,
    pub start: usize,
    pub len: usize,
    /// The offsets in the file of its first and last byte.
    pub first: u64,
    pub last: u64,
    /// The length of a typical run.
    pub piece: usize,
    /// It can take part in aggregation.
    pub can_aggregate: bool,
    /// It moves its own data, and has left them out of `len`.
    pub went_ahead: bool,
    pub file_size: u64,
    /// Rank 0's hints hold for all.
    pub stripe: u64,
    pub aggregators: usize,
    pub buffer_size: usize,
}

const WORDS: usize = 12;

impl Summary {
    pub fn share(&self, view: LayoutRef) -> Share {
        Share { view, displacement: self.displacement, bytes: self.start..self.start + self.len }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { displacement, first, last, file_size, stripe, .. } = *self;
        let Self { start, len, piece, aggregators, buffer_size, can_aggregate, .. } = *self;
        let sizes = [
            start,
            len,
            piece,
            aggregators,
            buffer_size,
            can_aggregate.into(),
            self.went_ahead.into(),
        ];
        let words = [displacement, first, last, file_size, stripe].into_iter();
        words.chain(sizes.map(|size| size as u64)).flat_map(u64::to_le_bytes).collect()
    }

    pub fn decode(bytes: &[u8; 8 * WORDS]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let [displacement, first, last, file_size, stripe] = std::array::from_fn(word);
        let [start, len, piece, aggregators, buffer_size, can_aggregate, went_ahead] =
            std::array::from_fn(|at| word(5 + at) as usize);
        let (can_aggregate, went_ahead) = (can_aggregate != 0, went_ahead != 0);
        Self {
            displacement,
            start,
            len,
            first,
            last,
            piece,
            can_aggregate,
            went_ahead,
            file_size,
            stripe,
            aggregators,
            buffer_size,
        }
    }
}
