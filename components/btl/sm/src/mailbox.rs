//! Buffers for long frames that pass back and forth between two ranks.
//!
//! Whoever has read a mailbox is its next writer, and so writes lines that are in its own cache. A lane's
//! lines must first be taken back from their reader. Traffic that goes one way soon has no mailbox left.
//!
//! Invariant: a mailbox is written and read only by the rank that holds it. It passes with a frame of
//! the ring, whose order covers the mailbox's bytes too. `homes` keeps every one mapped.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_ring::cache::prepare_read;
use mortise_ring::{Corrupt, LINE};
use mortise_sdk::{Peer, Segment};

use crate::layout::{PAGE, RingPlace};

/// A shorter frame is quicker next to its header, which saves its reader one wait.
pub const SHORTEST: usize = 640;

/// Where in its first page a frame starts. Large buffers start near a page's beginning, and a copy
/// between nearly equal places of two pages is slow.
const START: usize = PAGE / 2;

/// Bytes of a frame that its reader asks for at once.
const FETCHED_AHEAD: usize = 2048;

/// The bytes that one takes up.
pub fn size(max_frame: usize) -> usize {
    (START + max_frame.next_multiple_of(LINE)).next_multiple_of(PAGE)
}

/// The ring behind which a mailbox lies.
#[derive(Clone, Copy)]
pub enum Home {
    Outgoing,
    Incoming,
}

/// Its index behind a ring, doubled, and a bit for its [`Home`].
#[derive(Clone, Copy)]
pub struct Mailbox(u8);

/// What the ring carries in place of a frame that lies in a mailbox.
pub struct Slip {
    pub mailbox: Mailbox,
    pub len: usize,
    /// The client, or `None` for a note.
    pub tag: Option<u8>,
}

impl Slip {
    pub const LEN: usize = size_of::<u64>();

    pub fn encode(&self) -> u64 {
        let tag = self.tag.map_or(1 << 8, u64::from);
        u64::from(self.mailbox.0) | tag << 8 | (self.len as u64) << 32
    }

    /// As its reader sees it, for whom the two homes have changed places.
    pub fn decode(word: u64) -> Self {
        let tag = (word >> 16 & 1 == 0).then_some((word >> 8) as u8);
        Self { mailbox: Mailbox(word as u8 ^ 1), len: (word >> 32) as usize, tag }
    }
}

/// The mailboxes behind one ring.
struct Row {
    segment: Segment,
    /// Of the first, in the segment and in this process.
    offset: usize,
    address: *mut u8,
    count: usize,
}

/// Those between this rank and one other.
pub struct Mailboxes {
    /// By [`Home`].
    homes: [OnceCell<Row>; 2],
    max_frame: usize,
    /// The last is the one that was read last.
    held: RefCell<Vec<Mailbox>>,
    /// Whether one has come since the last look at idle memory, and since they were given back.
    is_busy: Cell<bool>,
    has_pages: Cell<bool>,
}

impl Mailboxes {
    /// Adds those behind a ring that has just been claimed. Its writer holds them at first.
    pub fn add(&self, home: Home, segment: &Segment, ring: &RingPlace) {
        let (offset, count) = ring.mailboxes;
        let address = segment.address().wrapping_add(offset);
        let row = Row { segment: segment.clone(), offset, address, count };
        if self.homes[home as usize].set(row).is_ok() && matches!(home, Home::Outgoing) {
            let own = (0..count as u8).rev().map(|index| Mailbox(2 * index));
            self.held.borrow_mut().splice(..0, own);
        }
    }

    /// Gives up the one that is likeliest to be in this core's cache.
    #[inline]
    pub fn take(&self) -> Option<Mailbox> {
        self.held.borrow_mut().pop()
    }

    /// Takes one in, once its frame is no longer read.
    #[inline]
    pub fn keep(&self, mailbox: Mailbox) {
        self.held.borrow_mut().push(mailbox);
        self.is_busy.set(true);
        self.has_pages.set(true);
    }

    /// Where a frame lies. It ends with a line, as in a lane.
    #[inline]
    pub fn place(&self, Mailbox(number): Mailbox, len: usize) -> Result<*mut u8, Corrupt> {
        let (index, home) = (usize::from(number / 2), &self.homes[usize::from(number % 2)]);
        let row =
            home.get().filter(|row| index < row.count && len <= self.max_frame).ok_or(Corrupt)?;
        let end = index * size(self.max_frame) + START + len.next_multiple_of(LINE);
        Ok(row.address.wrapping_add(end - len))
    }

    /// The frame of a slip, whose start then arrives while its client is finding out where it goes.
    #[inline]
    pub fn open(&self, slip: &Slip) -> Result<*const u8, Corrupt> {
        let data = self.place(slip.mailbox, slip.len)?.cast_const();
        let start = (0..slip.len.min(FETCHED_AHEAD)).step_by(LINE);
        start.for_each(|at| prepare_read(data.wrapping_add(at)));
        Ok(data)
    }

    fn release_if_idle(&self) {
        if self.is_busy.take() || !self.has_pages.take() {
            return;
        }
        for &Mailbox(number) in &*self.held.borrow() {
            let (home, size) = (self.homes[usize::from(number % 2)].get(), size(self.max_frame));
            if let Some(Row { segment, offset, .. }) = home {
                // SAFETY: this rank holds it, and it has no frame.
                unsafe { segment.discard(offset + usize::from(number / 2) * size, size) };
            }
        }
    }
}

/// The mailboxes of all peers, for the inbox and the endpoints to share.
#[derive(Clone)]
pub struct Directory {
    by_peer: Rc<RefCell<BTreeMap<Peer, Rc<Mailboxes>>>>,
    max_frame: usize,
}

impl Directory {
    pub fn new(max_frame: usize) -> Self {
        Self { by_peer: Rc::default(), max_frame }
    }

    pub fn of(&self, peer: Peer) -> Rc<Mailboxes> {
        let new = || {
            let (homes, held, is_busy, has_pages) = Default::default();
            Rc::new(Mailboxes { homes, max_frame: self.max_frame, held, is_busy, has_pages })
        };
        self.by_peer.borrow_mut().entry(peer).or_insert_with(new).clone()
    }

    /// Gives back the pages of those that this rank holds, unless one has come since the last call.
    pub fn release_if_idle(&self) {
        self.by_peer.borrow().values().for_each(|mailboxes| mailboxes.release_if_idle());
    }
}
