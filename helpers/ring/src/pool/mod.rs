//! Memory of a fixed size, through which any number of collective calls pass their data at once.
//!
//! A member posts a *piece* to one or more others, under the *key* of its call. Each reader gets a
//! *cell* of one line in its *lane* from that writer. The data lies in the cell if it fits, else in
//! one of the two *mailboxes* of the pair, else in one of the writer's *slots*. A reader asks for the
//! next piece of one key from one writer, and keys may be asked for in any order.
//!
//! Invariants:
//! P1. The writer fills a cell and its data, then stores its header (Release), stamped with its
//!     position. Nothing else is ever stored where a header lies.
//! P2. It writes to a cell or a slot again only when each reader has reported a position past it (Acquire).
//! P3. A reader reports (Release) only past data that it no longer reads: at once if that lay in a
//!     slot, and otherwise within a quarter of a lap.
//! P4. A mailbox passes to the reader with its cell, and that reader is its next writer. Writing
//!     where one has just read saves fetching the lines back.
//! P5. A writer waits only for the readers of its own piece. If others hold all its slots, the piece
//!     goes through the cells in *crumbs*.
//! P6. A writer that waits [complains](Pool::complain). A reader that waits in the same call, for
//!     whatever, [relieves](Pool::relieve) it: it moves what is in the way to its private *backlog*.
//!     So a call that all its members have begun never waits for another call.
//! P7. Every place lies within the shape's size, which the maker of a `Pool` vouches is mapped.

mod backlog;
mod lane;
mod shape;

use std::ptr::read_volatile;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use self::lane::{Kind, Lane};
pub use self::shape::Shape;
use crate::memory::LINE_PAIR;
use crate::{LINE, Region};

/// The most bytes that travel in a cell.
pub const INLINE: usize = 40;

/// The longest piece that a header can describe.
const LONGEST: usize = (1 << 30) - 1;

/// Longer pieces take the slots in turn.
const LONG: usize = 4096;

/// How many cells ahead the writer of a stream asks for lines. The reader looks half as far.
const PREFETCH: u64 = 8;

/// Wakes one member if it sleeps.
pub trait Bell {
    /// Is called after each write that the member may be waiting for.
    fn ring(&self);
}

/// What travels beside the data of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// Names the call. Its upper bits are evenly spread. See [`call_of`].
    pub key: u64,
    /// The writer's to choose.
    pub total: usize,
}

/// A piece where it lies. It stays there until the next call of a method of its pool.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub data: *const u8,
    pub len: usize,
    pub label: Label,
    /// `None` in the backlog.
    kind: Option<Kind>,
}

impl Piece {
    /// Copies field by field. Otherwise the usual piece would share the cold one's place in memory.
    #[inline(always)]
    fn copied(&self) -> Self {
        // SAFETY: these are references.
        unsafe {
            let (key, total) = (read_volatile(&self.label.key), read_volatile(&self.label.total));
            let (data, len) = (read_volatile(&self.data), read_volatile(&self.len));
            Self { data, len, label: Label { key, total }, kind: read_volatile(&self.kind) }
        }
    }
}

/// One member's end of a pool.
pub struct Pool<B: Bell> {
    lanes: Vec<Lane<B>>,
    memory: Region,
    shape: Shape,
    first_slot: usize,
    /// For each slot, its readers and the positions that they must reach for it to be free.
    readers: Vec<Vec<(u32, u64)>>,
    /// The slot that is being filled, and its bytes that have been given out.
    slot: usize,
    filled: usize,
    has_moved: bool,
    /// While it is watched, the keys of the cells that have been seen to come.
    arrivals: Option<Vec<u64>>,
}

/// The first key of the call that `key` belongs to.
#[inline(always)]
pub fn call_of(key: u64) -> u64 {
    key & !0xff
}

/// Two bits that stand for a call in a complaint. Mistaking one call for another only costs a copy.
fn marks(key: u64) -> u32 {
    1 << (key >> 59) | 1 << (key >> 54 & 31)
}

impl<B: Bell> Pool<B> {
    /// The end of member `me`, with a bell for each member. It carries on from that member's last one.
    ///
    /// # Safety
    /// `memory` is `shape.size()` bytes that started as zeros and stay mapped. Only pools of this
    /// shape use them, and one at a time for each member. All that an earlier one of this member
    /// posted has been released.
    pub unsafe fn new(memory: Region, shape: Shape, me: usize, bells: Vec<B>) -> Self {
        assert!(bells.len() == shape.members && me < shape.members);
        // SAFETY: the same contract.
        let lane = |(peer, bell)| unsafe { Lane::new(memory, &shape, me, peer, bell) };
        Self {
            lanes: bells.into_iter().enumerate().map(lane).collect(),
            memory,
            shape,
            first_slot: shape.slots_of(me),
            readers: vec![Vec::new(); shape.slots],
            slot: 0,
            filled: shape.slot,
            has_moved: false,
            arrivals: None,
        }
    }

    /// Replaces the bells.
    pub fn set_bells(&mut self, bells: Vec<B>) {
        self.lanes.iter_mut().zip(bells).for_each(|(lane, bell)| lane.bell = bell);
    }

    /// The opinion of the first member that has called this.
    pub fn settle(&self, opinion: bool) -> bool {
        // SAFETY: the shape leaves the first word for this.
        let word = unsafe { self.memory.word(0) };
        let own = 1 + u64::from(opinion);
        word.compare_exchange(0, own, Relaxed, Relaxed).err().unwrap_or(own) == 2
    }

    /// Posts up to [`INLINE`] bytes, which `fill` writes, unless the lane is full. The writer of a
    /// stream posts again without waiting for that reader.
    #[inline(always)]
    pub fn post_inline(
        &mut self,
        to: u32,
        label: Label,
        len: usize,
        is_stream: bool,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        assert!(len <= INLINE);
        let lane = &mut self.lanes[to as usize];
        if !lane.has_cell() {
            return false;
        }
        lane.publish(Kind::Inline, label, len, fill);
        lane.prepare_to_publish(if is_stream { PREFETCH } else { 0 });
        true
    }

    /// Posts `len` bytes to all of `to`, as far as there is room, and says whether that was all.
    /// `done` starts at zero and counts what has left. `fill(start, place, len)` writes a part.
    #[inline]
    pub fn post(
        &mut self,
        to: &[u32],
        label: Label,
        len: usize,
        done: &mut usize,
        fill: impl Fn(usize, *mut u8, usize),
    ) -> bool {
        assert!(len <= self.shape.slot, "a piece must fit a slot");
        if !self.all_have_cells(to) {
            return false;
        }
        let rest = len - *done;
        let mailbox = match to {
            [] => return true,
            &[only] if rest <= self.shape.mailbox => self.lanes[only as usize].take_mailbox(),
            _ => None,
        };
        let Some(offset) = mailbox.or_else(|| self.allocate(rest)) else {
            return self.post_without_room(to, label, len, done, &fill);
        };
        fill(*done, self.memory.bytes(offset), rest);
        self.publish(
            to,
            if mailbox.is_some() { Kind::Mailbox } else { Kind::Slot },
            label,
            rest,
            offset,
        );
        true
    }

    #[inline]
    fn all_have_cells(&mut self, members: &[u32]) -> bool {
        members.iter().all(|&member| self.lanes[member as usize].has_cell())
    }

    #[inline]
    fn publish(&mut self, to: &[u32], kind: Kind, label: Label, len: usize, offset: usize) {
        self.memory.wrote(self.memory.bytes(offset), len);
        for &member in to {
            let lane = &mut self.lanes[member as usize];
            lane.publish_offset(kind, label, len, offset);
            lane.prepare_to_publish(0);
            if kind == Kind::Slot {
                lane.slots_end = lane.sent;
                self.readers[self.slot].push((member, lane.sent));
            }
        }
    }

    /// The offset of `len` bytes in a slot.
    #[inline]
    fn allocate(&mut self, len: usize) -> Option<usize> {
        if self.filled + len.max(1) > self.shape.slot {
            self.slot = self.free_slot(len)?;
            self.filled = 0;
        }
        let offset = self.first_slot + self.slot * self.shape.slot + self.filled;
        self.filled += len.next_multiple_of(LINE_PAIR.min(self.shape.slot)).max(LINE);
        Some(offset)
    }

    /// Short pieces take the lowest free slot, so that few are touched. Long ones take the slots in turn:
    /// writing is slower while the reader still has the lines in its cache.
    #[inline(never)]
    fn free_slot(&mut self, len: usize) -> Option<usize> {
        let first = if len > LONG { self.slot + 1 } else { 0 };
        (first..self.shape.slots).chain(0..first.min(self.shape.slots)).find(|&slot| {
            let readers = &mut self.readers[slot];
            while readers.pop_if(|(to, end)| self.lanes[*to as usize].has_taken(*end)).is_some() {}
            readers.is_empty()
        })
    }

    /// P5.
    #[cold]
    fn post_without_room(
        &mut self,
        to: &[u32],
        label: Label,
        len: usize,
        done: &mut usize,
        fill: &dyn Fn(usize, *mut u8, usize),
    ) -> bool {
        if self.blocker(to).is_some() {
            return false;
        }
        // The readers may have freed a slot just now.
        if let Some(offset) = self.allocate(len - *done) {
            fill(*done, self.memory.bytes(offset), len - *done);
            self.publish(to, Kind::Slot, label, len - *done, offset);
            return true;
        }
        while self.all_have_cells(to) {
            let (start, crumb) = (*done, INLINE.min(len - *done));
            *done += crumb;
            let kind = if *done == len { Kind::Inline } else { Kind::Crumb };
            for &member in to {
                self.lanes[member as usize]
                    .publish(kind, label, crumb, |at| fill(start, at, crumb));
            }
            self.has_moved = true;
            if *done == len {
                return true;
            }
        }
        false
    }

    /// One of `members` that a post to them may have to wait for.
    pub fn blocker(&mut self, members: &[u32]) -> Option<u32> {
        members.iter().copied().find(|&member| self.lanes[member as usize].is_blocking())
    }

    /// The next piece of `key` from a member, if it has come.
    #[inline(always)]
    pub fn peek(&mut self, from: u32, key: u64) -> Option<Piece> {
        let lane = &self.lanes[from as usize];
        if lane.backlog.is_empty() {
            let first = lane.cell(lane.received)?;
            if first.label.key == key && first.kind != Some(Kind::Crumb) {
                return Some(first);
            }
        }
        self.find(from, key).as_ref().map(Piece::copied)
    }

    #[cold]
    fn find(&mut self, from: u32, key: u64) -> Option<Piece> {
        loop {
            let lane = &self.lanes[from as usize];
            if let Some(piece) = lane.backlog.first(key) {
                return Some(piece);
            }
            let first = lane.cell(lane.received)?;
            if first.label.key != key {
                self.scan(from);
                let lane = &self.lanes[from as usize];
                lane.backlog.is_in_lane(key, lane.received).then_some(())?;
            } else if first.kind != Some(Kind::Crumb) && !lane.backlog.has(key) {
                return Some(first);
            }
            self.set_aside(from);
        }
    }

    /// Frees a piece. More are likely to follow it in a stream.
    ///
    /// # Safety
    /// [`Pool::peek`] has just given it for that member, and it is no longer read.
    #[inline(always)]
    pub unsafe fn release(&mut self, from: u32, piece: &Piece, is_stream: bool) {
        let lane = &mut self.lanes[from as usize];
        match piece.kind {
            Some(_) => lane.take(piece),
            None => lane.backlog.pop(piece.label.key),
        }
        if is_stream {
            lane.prepare_to_receive(PREFETCH / 2);
        }
    }

    /// Notes the keys of the cells that have come from a member.
    fn scan(&mut self, from: u32) {
        let lane = &mut self.lanes[from as usize];
        lane.backlog.scanned = lane.backlog.scanned.max(lane.received);
        while let Some(cell) = lane.cell(lane.backlog.scanned) {
            lane.backlog.note(cell.label.key, lane.received);
            self.arrivals.iter_mut().for_each(|keys| keys.push(cell.label.key));
        }
    }

    /// Moves the oldest cell from a member to the backlog.
    fn set_aside(&mut self, from: u32) {
        let lane = &self.lanes[from as usize];
        let Some(cell) = lane.cell(lane.received) else { return };
        if self.arrivals.is_some() {
            self.scan(from);
        }
        let lane = &mut self.lanes[from as usize];
        // SAFETY: the data is complete (P1), and stays unwritten until the cell is taken (P2, P4).
        let data = unsafe { std::slice::from_raw_parts(cell.data, cell.len) };
        lane.backlog.push(cell.label, data, cell.kind != Some(Kind::Crumb));
        lane.take(&cell);
        self.has_moved = true;
    }

    /// Tells those of `to` that a post has failed for, and for which call: `None` for any.
    pub fn complain(&mut self, to: &[u32], key: Option<u64>) {
        for &member in to {
            let lane = &mut self.lanes[member as usize];
            if lane.is_blocking() {
                lane.complain(key.map_or(u32::MAX, marks));
            }
        }
    }

    /// Makes room for those of `members` that complain of the call of `key`, until `depth` of its
    /// pieces wait in the backlog. Returns `false` if one of them has given that call up.
    #[inline]
    pub fn relieve(&mut self, members: &[u32], key: u64, depth: usize) -> bool {
        members.iter().all(|&member| {
            let lane = &self.lanes[member as usize];
            let (has_failed, (complaining, cells)) = (lane.failure() == key, lane.complaint());
            if cells > 0 && complaining & marks(key) == marks(key) {
                self.clear_lane(member, cells, key, depth);
            }
            !has_failed
        })
    }

    #[cold]
    fn clear_lane(&mut self, from: u32, cells: u64, key: u64, depth: usize) {
        for _ in 0..cells {
            if self.lanes[from as usize].backlog.count(key) < depth {
                self.set_aside(from);
            }
        }
        self.lanes[from as usize].report();
    }

    /// Gives up the call of `key`, and tells its `members`.
    pub fn abandon(&mut self, members: &[u32], key: u64) {
        for &member in members {
            let lane = &mut self.lanes[member as usize];
            lane.backlog.abandon(key);
            lane.announce_failure(key);
        }
    }

    /// Tells `readers` that memory which the call of `key` has shown them may change from now on.
    /// Unlike [`Pool::abandon`], it does not make their calls fail.
    pub fn withdraw(&self, readers: &[u32], key: u64) {
        let lanes = readers.iter().map(|reader| &self.lanes[*reader as usize]);
        lanes
            .filter(|lane| lane.own_failure() != key)
            .for_each(|lane| lane.announce_failure(key | 0xff));
        fence(SeqCst);
    }

    /// Whether what has just been read from the memory of `writer` may have been changed by then.
    pub fn is_withdrawn(&self, writer: u32, key: u64) -> bool {
        fence(SeqCst);
        call_of(self.lanes[writer as usize].failure()) == key
    }

    /// Whether crumbs have left or cells have been set aside since the last call.
    #[inline]
    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.has_moved)
    }

    #[inline]
    pub fn is_watched(&self) -> bool {
        self.arrivals.is_some()
    }

    /// Starts or ends the record of arrivals that [`Pool::survey`] needs.
    pub fn set_watched(&mut self, is_watched: bool) {
        self.arrivals = is_watched.then(|| self.arrivals.take().unwrap_or_default());
    }

    /// Looks at all lanes, for calls that do not look themselves. It relieves every writer, and
    /// gives the keys for which something has come, or that a member has given up.
    pub fn survey(&mut self, mut news: impl FnMut(u64)) {
        for member in 0..self.lanes.len() as u32 {
            self.scan(member);
            let lane = &self.lanes[member as usize];
            news(lane.failure());
            if let (_, cells @ 1..) = lane.complaint() {
                self.clear_lane(member, cells, 0, usize::MAX);
            }
        }
        self.arrivals.iter_mut().flat_map(|keys| keys.drain(..)).for_each(news);
    }
}

impl<B: Bell> Drop for Pool<B> {
    fn drop(&mut self) {
        self.lanes.iter().for_each(Lane::save);
    }
}
