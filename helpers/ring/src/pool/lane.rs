//! The cells that pass between a member and one peer, in both directions.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::backlog::Backlog;
use super::{Bell, INLINE, Label, Piece, Shape};
use crate::cache::{prepare_read, prepare_write};
use crate::memory::AtomicU64;
use crate::{LINE, Region};

// A cell is a header, a key, a total, and then the data or its offset in the pool.
const KEY: usize = 8;
const TOTAL: usize = 16;
pub(super) const DATA: usize = 24;

const BLOCKED: usize = 0;
const FAILED: usize = 8;

/// Where the data of a cell is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Inline,
    /// In the cell, and the piece goes on in the next one of its key.
    Crumb,
    Mailbox,
    Slot,
}

pub(super) struct Lane<B> {
    outgoing: Region,
    incoming: Region,
    /// The cells of a direction, less one.
    mask: u64,
    pub sent: u64,
    /// The position up to which it may write (P2).
    limit: u64,
    pub received: u64,
    reported: u64,
    pub backlog: Backlog,
    /// The offsets of the two mailboxes, and a bit for each that this member holds (P4).
    mailboxes: [usize; 2],
    held: u8,
    /// The position after the last cell whose data lies in a slot.
    pub slots_end: u64,
    pub bell: B,
    pool: Region,
    taken_by_peer: Region,
    taken_here: Region,
    own_notices: Region,
    peers_notices: Region,
    saved: Region,
}

/// # Safety
/// The word lies in the pool.
#[inline(always)]
unsafe fn word(region: &Region, offset: usize) -> &AtomicU64 {
    // SAFETY: the pool stays mapped (P7).
    unsafe { region.word(offset) }
}

impl<B: Bell> Lane<B> {
    /// # Safety
    /// As for [`Pool::new`](super::Pool::new).
    pub unsafe fn new(pool: Region, shape: &Shape, me: usize, peer: usize, bell: B) -> Self {
        let saved = pool.skip(shape.saved(me, peer));
        // SAFETY: the shape has three words there.
        let [sent, received, held] = [0, 8, 16].map(|at| unsafe { word(&saved, at) }.load(Relaxed));
        Self {
            outgoing: pool.skip(shape.cells(peer, me)),
            incoming: pool.skip(shape.cells(me, peer)),
            mask: shape.cells as u64 - 1,
            sent,
            limit: shape.cells as u64,
            received,
            reported: received,
            backlog: Backlog::default(),
            mailboxes: [shape.mailbox_of(me, peer), shape.mailbox_of(peer, me)],
            held: held as u8 ^ 1,
            slots_end: 0,
            bell,
            pool,
            taken_by_peer: pool.skip(shape.taken(me, peer)),
            taken_here: pool.skip(shape.taken(peer, me)),
            own_notices: pool.skip(shape.notices(peer, me)),
            peers_notices: pool.skip(shape.notices(me, peer)),
            saved,
        }
    }

    /// Leaves what [`Lane::new`] needs to carry on.
    pub fn save(&self) {
        for (at, value) in [(0, self.sent), (8, self.received), (16, u64::from(self.held ^ 1))] {
            // SAFETY: the shape has three words there.
            unsafe { word(&self.saved, at) }.store(value, Relaxed);
        }
    }

    #[inline(always)]
    fn offset(&self, position: u64) -> usize {
        (position & self.mask) as usize * LINE
    }

    #[inline(always)]
    pub fn has_cell(&mut self) -> bool {
        self.sent < self.limit || self.has_taken(self.sent - self.mask)
    }

    /// Whether the peer has taken the cells before `position`.
    pub fn has_taken(&mut self, position: u64) -> bool {
        if self.limit <= position + self.mask {
            // SAFETY: the shape has a word there.
            self.limit = unsafe { word(&self.taken_by_peer, 0) }.load(Acquire) + self.mask + 1;
        }
        self.limit > position + self.mask
    }

    /// Whether a writer may have to wait for the peer (P6).
    pub fn is_blocking(&mut self) -> bool {
        !self.has_cell() || !self.has_taken(self.slots_end)
    }

    /// Gives up a mailbox, if this member holds one.
    #[inline]
    pub fn take_mailbox(&mut self) -> Option<usize> {
        let offset = *self.mailboxes.get(self.held.trailing_zeros() as usize)?;
        self.held &= self.held - 1;
        Some(offset)
    }

    /// Publishes the next cell, whose data `fill` writes. [`Lane::has_cell`] must hold.
    #[inline(always)]
    pub fn publish(&mut self, kind: Kind, label: Label, len: usize, fill: impl FnOnce(*mut u8)) {
        let cell = self.outgoing.skip(self.offset(self.sent));
        self.sent += 1;
        fill(cell.bytes(DATA));
        // SAFETY: the cell is this writer's (P2).
        unsafe {
            cell.bytes(KEY).cast::<u64>().write(label.key);
            cell.bytes(TOTAL).cast::<usize>().write(label.total);
            cell.wrote(cell.bytes(KEY), LINE - KEY);
            let header = u64::from(self.sent as u32) | (kind as u64) << 32 | (len as u64) << 34;
            word(&cell, 0).store(header, Release);
        }
        self.bell.ring();
    }

    /// Publishes a cell for data at `offset` in the pool.
    #[inline(always)]
    pub fn publish_offset(&mut self, kind: Kind, label: Label, len: usize, offset: usize) {
        // SAFETY: a cell has room for an aligned word there.
        self.publish(kind, label, len, |data| unsafe { data.cast::<usize>().write(offset) });
    }

    /// Takes back from the peer's cache the cell that is written `ahead` cells after the next.
    #[inline(always)]
    pub fn prepare_to_publish(&self, ahead: u64) {
        if self.sent + ahead < self.limit {
            prepare_write(self.outgoing.bytes(self.offset(self.sent + ahead)));
        }
    }

    #[inline(always)]
    pub fn prepare_to_receive(&self, ahead: u64) {
        prepare_read(self.incoming.bytes(self.offset(self.received + ahead)));
    }

    /// The cell at `position`, if it has come. That lies less than a lap after those taken.
    #[inline(always)]
    pub fn cell(&self, position: u64) -> Option<Piece> {
        let cell = self.incoming.skip(self.offset(position));
        // SAFETY: once its header has come, the cell is complete (P1) and stays so (P2).
        unsafe {
            let header = word(&cell, 0).load(Acquire);
            if header as u32 != (position + 1) as u32 {
                return None;
            }
            cell.read(cell.bytes(KEY), LINE - KEY);
            let kind = match (header >> 32) & 3 {
                0 => Kind::Inline,
                1 => Kind::Crumb,
                2 => Kind::Mailbox,
                _ => Kind::Slot,
            };
            // Tested apart from `kind`, which would take a table of jumps.
            let data = match header & (Kind::Mailbox as u64) << 32 {
                0 => cell.bytes(DATA),
                _ => self.pool.bytes(cell.bytes(DATA).cast::<usize>().read()),
            };
            let (key, total) =
                (cell.bytes(KEY).cast::<u64>().read(), cell.bytes(TOTAL).cast::<usize>().read());
            let (label, len) = (Label { key, total }, (header >> 34) as usize);
            Some(Piece { data, len, label, kind: Some(kind) })
        }
    }

    /// Takes the oldest cell, which is `piece`, once its data is no longer read.
    #[inline(always)]
    pub fn take(&mut self, piece: &Piece) {
        self.pool.read(piece.data, piece.len);
        self.received += 1;
        if piece.kind == Some(Kind::Mailbox) {
            self.held |= if piece.data == self.pool.bytes(self.mailboxes[0]) { 1 } else { 2 };
        }
        if piece.kind == Some(Kind::Slot) || self.received - self.reported > self.mask / 4 {
            self.report();
        }
    }

    /// Tells the peer how many cells have been taken (P3).
    #[inline(never)]
    pub fn report(&mut self) {
        if std::mem::replace(&mut self.reported, self.received) != self.received {
            // SAFETY: the shape has a word there.
            unsafe { word(&self.taken_here, 0) }.store(self.received, Release);
            self.bell.ring();
        }
    }

    /// Tells the peer that calls with these marks cannot go past the cells that it has now.
    pub fn complain(&self, marks: u32) {
        // SAFETY: the shape has two words there.
        let notice = unsafe { word(&self.own_notices, BLOCKED) };
        let old = notice.load(Relaxed);
        let kept = if old as u32 == self.sent as u32 { old } else { u64::from(self.sent as u32) };
        let new = kept | u64::from(marks) << 32;
        if new != old {
            notice.store(new, Release);
            self.bell.ring();
        }
    }

    /// The marks of the peer's last complaint, and how many cells are still in its way.
    #[inline]
    pub fn complaint(&self) -> (u32, u64) {
        // SAFETY: the shape has two words there.
        let notice = unsafe { word(&self.peers_notices, BLOCKED) }.load(Acquire);
        let cells = u64::from((notice as u32).wrapping_sub(self.received as u32));
        ((notice >> 32) as u32, if cells <= self.mask + 1 { cells } else { 0 })
    }

    pub fn announce_failure(&self, key: u64) {
        // SAFETY: the shape has two words there.
        unsafe { word(&self.own_notices, FAILED) }.store(key, Release);
        self.bell.ring();
    }

    /// The key that this member has last announced.
    pub fn own_failure(&self) -> u64 {
        // SAFETY: the shape has two words there.
        unsafe { word(&self.own_notices, FAILED) }.load(Acquire)
    }

    /// The key of the last call that the peer gave up.
    #[inline]
    pub fn failure(&self) -> u64 {
        // SAFETY: the shape has two words there.
        unsafe { word(&self.peers_notices, FAILED) }.load(Acquire)
    }
}

const _: () = assert!(DATA + INLINE == LINE);
