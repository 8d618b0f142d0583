//! This rank as the origin of accesses to one target.
//!
//! Memory is bounded: one access at a time is being cut into frames, and only so many frames are
//! unanswered. Each frame asks for no more data than one reply can hold.
//!
//! Invariant: the buffers of a `PartialAccess` or a `Fetch` are alive. Only `Messaging::access` leads to
//! one, and its caller keeps the memory until a flush covers the access; `Origin` lets no flush end
//! before it is done with those that came earlier. They hold the layouts themselves.

use std::collections::VecDeque;

use mortise_sdk::osc::{Access, Goal, Ticket};
use mortise_sdk::{Buffer, Context, Result, Run, Runs};

use super::wire::{GROUP, Group, Kind, RECORD, Reader, flag};
use super::{Carrier, Messaging, wire};
use crate::perform::Held;
use crate::regions::Refusal;

/// Frames that may be unanswered. Every half of that many asks for an answer.
const MAX_UNACKED: u64 = 16;

enum Work {
    Access(Box<PartialAccess>),
    /// Sends the open frame with these flags; the ticket waits for the answer.
    CloseFrame(u8, Ticket),
}

pub struct Origin {
    header: (Context, u32),
    frame_limit: usize,
    dynamic: bool,
    work: VecDeque<Work>,
    /// The frame that is being filled, and the bytes of reply that it asks for.
    open: Vec<u8>,
    reply_len: usize,
    sent: u64,
    acked: u64,
    /// Where the data of replies goes, by the number of the frame that asked.
    fetches: VecDeque<(u64, Fetch)>,
    awaited: VecDeque<(u64, Ticket)>,
    awaiting_lock: Option<Ticket>,
    refusal: Option<Refusal>,
    groups: Vec<Group>,
    /// Frames for the carrier, in order. Replies to the same rank go here too.
    pub outbox: VecDeque<Vec<u8>>,
    pub spare: Vec<u8>,
}

impl Origin {
    pub fn new(context: Context, source: u32, frame_limit: usize, dynamic: bool) -> Self {
        Self {
            header: (context, source),
            frame_limit,
            dynamic,
            work: VecDeque::new(),
            open: Vec::new(),
            reply_len: 0,
            sent: 0,
            acked: 0,
            fetches: VecDeque::new(),
            awaited: VecDeque::new(),
            awaiting_lock: None,
            refusal: None,
            groups: Vec::new(),
            outbox: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    /// Whether `goal` needs no reply from the target.
    pub fn has_reached(&self, goal: Goal) -> bool {
        let settled = self.open.is_empty() && self.acked == self.sent && self.refusal.is_none();
        self.work.is_empty()
            && match goal {
                Goal::FlushLocal => self.fetches.is_empty(),
                Goal::Flush => settled,
                _ => false,
            }
    }

    pub fn begin(&mut self, goal: Goal, ticket: Ticket) {
        let flags = match goal {
            Goal::Flush | Goal::FlushLocal => flag::ACK,
            Goal::LockShared => flag::LOCK,
            Goal::LockExclusive => flag::LOCK | flag::EXCLUSIVE,
            Goal::UnlockShared => flag::ACK | flag::UNLOCK,
            Goal::UnlockExclusive => flag::ACK | flag::UNLOCK | flag::EXCLUSIVE,
        };
        self.work.push_back(Work::CloseFrame(flags, ticket));
        self.advance();
    }

    /// Whether accesses wait in a frame that is not full.
    pub fn is_batching(&self) -> bool {
        !self.open.is_empty()
    }

    /// Sends them, unless too many frames are unanswered.
    pub fn end_batch(&mut self) {
        if self.is_batching() {
            self.close_frame(0);
        }
    }

    fn advance(&mut self) {
        while let Some(mut work) = self.work.pop_front() {
            let finished = match &mut work {
                Work::Access(partial) => self.resume(partial),
                Work::CloseFrame(flags, _) => self.close_frame(*flags),
            };
            match work {
                _ if !finished => return self.work.push_front(work),
                Work::CloseFrame(flags, ticket) if flags & flag::LOCK != 0 => {
                    self.awaiting_lock = Some(ticket)
                }
                Work::CloseFrame(_, ticket) => self.awaited.push_back((self.sent, ticket)),
                Work::Access(_) => {}
            }
        }
    }

    fn start_frame(&mut self) {
        if self.open.is_empty() {
            std::mem::swap(&mut self.open, &mut self.spare);
            self.open.clear();
            wire::put_header(&mut self.open, self.header.0, self.header.1, 0);
            self.reply_len = wire::REPLY_HEADER + wire::REFUSAL;
        }
    }

    /// Sends the open frame, or an empty one, unless too many are unanswered.
    fn close_frame(&mut self, flags: u8) -> bool {
        if self.sent - self.acked == MAX_UNACKED {
            return false;
        }
        self.start_frame();
        self.sent += 1;
        let credit = if self.sent.is_multiple_of(MAX_UNACKED / 2) { flag::ACK } else { 0 };
        wire::add_flags(&mut self.open, flags | credit);
        self.outbox.push_back(std::mem::take(&mut self.open));
        true
    }

    /// Takes a reply, and tells `reached` of each ticket that it settles.
    pub fn take_reply(
        &mut self,
        flags: u8,
        mut reply: Reader<'_>,
        mut reached: impl FnMut(Ticket, Option<Refusal>),
    ) -> Result<()> {
        if flags & flag::LOCK != 0 {
            reached(self.awaiting_lock.take().ok_or_else(wire::malformed)?, None);
        }
        self.acked = reply.word()?.min(self.sent);
        while let Some((_, fetch)) = self.fetches.pop_front_if(|(frame, _)| *frame <= self.acked) {
            if reply.array()? == [1] {
                fetch.fill(&mut reply)?;
            }
        }
        if flags & flag::REFUSED != 0 {
            self.refusal = self.refusal.or(Some(reply.refusal()?));
        }
        while let Some((_, ticket)) = self.awaited.pop_front_if(|(frame, _)| *frame <= self.acked) {
            reached(ticket, self.refusal.take());
        }
        self.advance();
        Ok(())
    }
}

/// An access that is partly in frames.
struct PartialAccess {
    access: Access,
    kind: Kind,
    done: usize,
    _layouts: [Held; 3],
}

/// The part of a result that one record asked for.
struct Fetch(Held);

impl Fetch {
    /// Takes its data from `reply`.
    pub fn fill(&self, reply: &mut Reader<'_>) -> Result<()> {
        let data = reply.bytes(self.0.buffer.len())?;
        // SAFETY: by the invariant; a result is writable, and `data` is just as long.
        unsafe { self.0.buffer.write(0, data.as_ptr(), data.len()) };
        Ok(())
    }
}

impl<C: Carrier> Messaging<C> {
    /// See [`Window::access`](mortise_sdk::osc::Window::access).
    ///
    /// # Safety
    /// The same contract.
    #[inline]
    pub unsafe fn access(&mut self, access: &Access) -> Result<bool> {
        // SAFETY: the same contract.
        unsafe {
            if self.node.has(access.target) {
                return self.node.access(access);
            }
            let accepted = self.link(access.target)?.origin.accept(access);
            self.send(access.target).map(|()| accepted)
        }
    }
}

impl Origin {
    /// # Safety
    /// As for [`Window::access`](mortise_sdk::osc::Window::access).
    unsafe fn accept(&mut self, access: &Access) -> bool {
        if !self.work.is_empty() {
            return false;
        }
        let (mut kind, mut done) =
            (if self.dynamic { Kind::FirstCheck } else { Kind::Move(access.action) }, 0);
        // SAFETY: the same contract.
        unsafe {
            if !self.add_records(access, &mut kind, &mut done) {
                let _layouts =
                    [access.remote, access.origin, access.result].map(|buffer| Held::new(buffer));
                self.work.push_back(Work::Access(Box::new(PartialAccess {
                    access: access.clone(),
                    kind,
                    done,
                    _layouts,
                })));
            }
        }
        true
    }

    /// Goes on with an access. Returns whether it got to the end.
    fn resume(&mut self, partial: &mut PartialAccess) -> bool {
        // SAFETY: by the invariant.
        unsafe { self.add_records(&partial.access, &mut partial.kind, &mut partial.done) }
    }

    /// Adds records for `access` from `done` on. Returns whether it got to the end.
    unsafe fn add_records(&mut self, access: &Access, kind: &mut Kind, done: &mut usize) -> bool {
        while *done < access.remote.len() {
            self.start_frame();
            // SAFETY: the caller keeps the access alive.
            let added = unsafe { self.add_record(access, *kind, *done) };
            if added == 0 && !self.close_frame(0) {
                return false;
            }
            *done += added;
            if added > 0 && !matches!(kind, Kind::Move(_)) {
                let checked = *done == access.remote.len();
                (*kind, *done) =
                    if checked { (Kind::Move(access.action), 0) } else { (Kind::Check, *done) };
            }
        }
        true
    }

    /// Adds as many whole elements as fit the open frame and its reply. Returns their bytes.
    unsafe fn add_record(&mut self, access: &Access, kind: Kind, done: usize) -> usize {
        let fetches = matches!(kind, Kind::Move(_)) && !access.result.is_empty();
        let capacity = self.frame_limit.saturating_sub(self.open.len() + RECORD);
        let reply_capacity = if fetches {
            self.frame_limit.saturating_sub(self.reply_len + 1)
        } else {
            u32::MAX as usize
        };
        let rest = access.remote.slice(done, (access.remote.len() - done).min(reply_capacity));
        // SAFETY: the caller keeps the access alive.
        let fitting = unsafe { group_runs(&mut self.groups, rest, capacity, kind.operands()) };
        let is_all = done + fitting == access.remote.len();
        let len = if is_all { fitting } else { fitting - fitting % access.reduction.item() };
        if len == 0 {
            return 0;
        }
        wire::put_record(
            &mut self.open,
            kind,
            fetches,
            access.reduction.identity(),
            len,
            &self.groups,
        );
        wire::add_flags(&mut self.open, if kind.is_atomic() { flag::UPDATES } else { 0 });
        // SAFETY: as above.
        unsafe {
            for operand in &[access.origin, access.compare][..kind.operands()] {
                append(&mut self.open, &operand.slice(done, len));
            }
            if fetches {
                self.reply_len += 1 + len;
                let fetch = Fetch(Held::new(access.result.slice(done, len)));
                self.fetches.push_back((self.sent + 1, fetch));
            }
        }
        len
    }
}

/// Describes the start of `remote` in `capacity` bytes, of which each byte of data takes `weight`.
/// Returns how many bytes of data that covers.
unsafe fn group_runs(
    groups: &mut Vec<Group>,
    remote: Buffer,
    capacity: usize,
    weight: usize,
) -> usize {
    groups.clear();
    let mut covered = 0;
    let mut add = |mut runs: &[Run]| {
        while let Some((run, rest)) = runs.split_first() {
            let used = (groups.len() + 1) * GROUP + covered * weight;
            let Some(left) = capacity.checked_sub(used).filter(|_| groups.len() < u16::MAX.into())
            else {
                return false;
            };
            let room = left.checked_div(weight).unwrap_or(usize::MAX);
            let (start, len) = (run.displacement as u64, run.len.min(room));
            if len > 0 && !groups.last_mut().is_some_and(|last| last.extend(start, len as u32)) {
                groups.push(Group { start, len: len as u32, stride: 0, count: 1 });
            }
            covered += len;
            if len < run.len {
                return false;
            }
            runs = rest;
            if let Some(last) = groups.last_mut().filter(|last| last.count > 1) {
                let fitting = ((room - len) / last.len as usize).min(rest.len());
                let alike = last.extend_evenly(&rest[..fitting]);
                (covered, runs) = (covered + alike * last.len as usize, &rest[alike..]);
            }
        }
        true
    };
    if let Some(start) = remote.as_contiguous() {
        add(&[Run { displacement: start.addr() as isize, len: remote.len() }]);
    } else {
        // SAFETY: the caller keeps the layout alive.
        let mut runs = unsafe { Runs::new(remote) };
        while runs.next_batch().is_some_and(|(batch, _)| add(batch)) {}
    }
    covered
}

/// Appends `data`, packed.
unsafe fn append(frame: &mut Vec<u8>, data: &Buffer) {
    frame.reserve(data.len());
    // SAFETY: the caller's buffer is alive, and the read fills the room that was just reserved.
    unsafe {
        data.read(0, frame.as_mut_ptr().add(frame.len()), data.len());
        frame.set_len(frame.len() + data.len());
    }
}
