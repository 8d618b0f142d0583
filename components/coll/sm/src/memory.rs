//! A team's segment, cut into its parts.
//!
//! | Part | How many | Holds |
//! |---|---|---|
//! | progress | one per rank | how many rounds it has left |
//! | cell | [`CELLS`] per rank | a flag, a length, and small data in the same line |
//! | board | a few per rank | larger data for all to read |
//! | mailbox | one per ordered pair, in each size | data for one reader |
//!
//! Invariants:
//! M1. The parts lie inside the mapping, are aligned to [`LINE`] and do not overlap. The mapping
//!     lives as long as the `Memory`.
//! M2. Words (progress, flag, length) are only used as atomics. Data is only seen through `Buf`s,
//!     which make no references.
//! M3. Data has one writer at a time, who writes it and then stores a flag (Release). A reader
//!     first loads that flag, or a later one that follows from it (Acquire).
//! M4. Data is written again only after each reader has stored a later flag or its progress
//!     (Release), and the writer has loaded that (Acquire).
//!
//! This module keeps M1 and M2; `channel`, its only user, keeps M3 and M4.

use std::iter::successors;
use std::sync::atomic::AtomicU64;

use mortise_ring::stores::{LONG, Stores};
use mortise_sdk::coll::{Buf, BufMut, Coll};
use mortise_sdk::{Buffer, Error, Result, Segment};

use crate::params::SmParams;

/// What different writers never share: a cache line of some processors, and a pair of lines that
/// is fetched together on others.
pub const LINE: usize = 128;

/// Cells of each rank: how many small rounds it can be ahead. No rank has more boards.
pub const CELLS: usize = 16;

/// Bytes of data in a cell.
pub const INLINE: usize = LINE - size_of::<Header>();

/// Mailboxes come in sizes this far apart, so that small calls touch few pages.
const MAILBOX_STEP: usize = 8;

const PAGE: usize = 4096;

/// The start of a cell.
#[repr(C)]
pub struct Header {
    /// One more than the last round that was posted here.
    pub flag: AtomicU64,
    /// Bytes of the whole call, as the writer sees it.
    pub len: AtomicU64,
}

/// Where the parts lie. It follows from agreed values alone.
pub struct Layout {
    ranks: usize,
    board: usize,
    boards: usize,
    first_board: usize,
    /// Each size of mailbox, ascending, and where those start.
    mailboxes: Vec<(usize, usize)>,
    len: usize,
}

impl Layout {
    pub fn new(params: &SmParams, ranks: usize) -> Self {
        let (board, boards) = (params.board(), params.boards());
        let first_board = ((1 + CELLS) * ranks * LINE).next_multiple_of(PAGE);
        let mut len = first_board + ranks * boards * board;
        let smaller =
            |&size: &usize| (size > LINE).then(|| (size / MAILBOX_STEP).next_multiple_of(LINE));
        let mut mailboxes = Vec::new();
        for size in successors(Some(params.mailbox(ranks)), smaller) {
            mailboxes.insert(0, (size, len));
            len += ranks * ranks * size;
        }
        Self { ranks, board, boards, first_board, mailboxes, len }
    }

    /// Bytes of the segment.
    pub fn bytes(&self) -> usize {
        self.len
    }
}

/// A mapped segment.
pub struct Memory {
    base: *mut u8,
    layout: Layout,
    stores: Stores,
    _mapping: Segment,
}

impl Memory {
    pub fn new(segment: Segment, layout: Layout) -> Result<Self> {
        if segment.size() < layout.len {
            let (has, needs) = (segment.size(), layout.len);
            return Err(Error::other(format!("the segment has {has} bytes, not {needs}")));
        }
        Ok(Self { base: segment.address(), layout, stores: Stores::default(), _mapping: segment })
    }

    /// How many ranks share it.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.layout.ranks
    }

    /// How many rounds `rank` has left behind.
    #[inline]
    pub fn progress(&self, rank: usize) -> &AtomicU64 {
        assert!(rank < self.layout.ranks);
        // SAFETY: M1 and M2.
        unsafe { &*self.base.add(rank * LINE).cast() }
    }

    #[inline]
    fn cell(&self, rank: usize, round: u64) -> usize {
        assert!(rank < self.layout.ranks);
        ((1 + round as usize % CELLS) * self.layout.ranks + rank) * LINE
    }

    /// The words of the cell that `rank` uses in `round`.
    #[inline]
    pub fn header(&self, rank: usize, round: u64) -> &Header {
        // SAFETY: M1 and M2.
        unsafe { &*self.base.add(self.cell(rank, round)).cast() }
    }

    /// The first `len` bytes of that cell's data.
    #[inline]
    pub fn inline(&self, rank: usize, round: u64, len: usize) -> BufMut<'_> {
        assert!(len <= INLINE);
        // SAFETY: they lie in the cell, after its header.
        unsafe { self.data(self.cell(rank, round) + size_of::<Header>(), len) }
    }

    /// The first `len` bytes of the board that goes with `rank` and `round`.
    #[inline]
    pub fn board(&self, rank: usize, round: u64, len: usize) -> BufMut<'_> {
        let Layout { ranks, board, boards, first_board, .. } = self.layout;
        assert!(rank < ranks && len <= board);
        let index = rank * boards + (round as usize & (boards - 1));
        // SAFETY: they lie in a board.
        unsafe { self.data(first_board + index * board, len) }
    }

    /// The smallest class of mailboxes that holds `len` bytes.
    pub fn mailbox_class(&self, len: usize) -> usize {
        self.layout.mailboxes.partition_point(|&(size, _)| size < len)
    }

    /// The first `len` bytes of one mailbox of a class.
    #[inline]
    pub fn mailbox(&self, class: usize, row: usize, column: usize, len: usize) -> BufMut<'_> {
        let (ranks, (size, first)) = (self.layout.ranks, self.layout.mailboxes[class]);
        assert!(row < ranks && column < ranks && len <= size);
        // SAFETY: they lie in a mailbox.
        unsafe { self.data(first + (row * ranks + column) * size, len) }
    }

    /// Copies a rank's own `data` to a `part` of the segment, for others to read.
    #[inline(always)]
    pub fn copy_in<A>(&self, cx: Coll<'_>, data: Buf<'_, A>, part: BufMut<'_>) -> Result<()> {
        match (data.raw().as_contiguous(), part.raw().as_contiguous()) {
            (Some(from), Some(to)) if (LONG..=part.len()).contains(&data.len()) => {
                // SAFETY: both are alive, the data fit, and only one of them lies in the segment.
                unsafe {
                    let ordinary = |from, to, len| Buffer::contiguous(to, len).write(0, from, len);
                    self.stores.copy(from, to, data.len(), ordinary);
                }
                Ok(())
            }
            _ => cx.copy(data, part),
        }
    }

    /// # Safety
    /// The range lies in the data of one part.
    #[inline]
    unsafe fn data(&self, offset: usize, len: usize) -> BufMut<'_> {
        // SAFETY: M1 and M2; by M3 and M4 nobody writes it while another uses it.
        unsafe { Buf::from_raw(Buffer::contiguous(self.base.add(offset), len)) }
    }
}
