//! This rank as the origin of accesses to one target.
//!
//! Memory is bounded: one access at a time is being cut into frames, and only so many frames are
//! unanswered. Each frame asks for no more data than one reply can hold.

use std::collections::VecDeque;

use mortise_sdk::osc::{Access, Goal, Ticket};
use mortise_sdk::{Buffer, Context, Result, Runs};

use super::wire::{self, GROUP, Group, Kind, RECORD, Reader, flag};
use crate::perform::Held;
use crate::regions::Refusal;

/// Frames that may be unanswered. Every half of that many asks for an answer.
const WINDOW: u64 = 16;

/// An access that is partly in frames.
struct Cutting {
    access: Access,
    kind: Kind,
    done: usize,
    _layouts: [Held; 3],
}

enum Work {
    Access(Box<Cutting>),
    /// Sends the open frame with these flags; the ticket waits for the answer.
    Seal(u8, Ticket),
}

pub struct Origin {
    heading: (Context, u32),
    frame_limit: usize,
    dynamic: bool,
    work: VecDeque<Work>,
    /// The frame that is being filled, and the bytes of reply that it asks for.
    open: Vec<u8>,
    reply_len: usize,
    sent: u64,
    answered: u64,
    /// Where the data of replies goes, by the number of the frame that asked.
    fetches: VecDeque<(u64, Held)>,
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
            heading: (context, source),
            frame_limit,
            dynamic,
            work: VecDeque::new(),
            open: Vec::new(),
            reply_len: 0,
            sent: 0,
            answered: 0,
            fetches: VecDeque::new(),
            awaited: VecDeque::new(),
            awaiting_lock: None,
            refusal: None,
            groups: Vec::new(),
            outbox: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    /// # Safety
    /// As for [`Window::access`](mortise_sdk::osc::Window::access).
    pub unsafe fn accept(&mut self, access: &Access) -> bool {
        if !self.work.is_empty() {
            return false;
        }
        let (mut kind, mut done) =
            (if self.dynamic { Kind::FirstCheck } else { Kind::Move(access.action) }, 0);
        // SAFETY: the same contract.
        unsafe {
            if !self.cut(access, &mut kind, &mut done) {
                let _layouts =
                    [access.remote, access.origin, access.result].map(|buffer| Held::new(buffer));
                self.work.push_back(Work::Access(Box::new(Cutting {
                    access: access.clone(),
                    kind,
                    done,
                    _layouts,
                })));
            }
        }
        true
    }

    /// Whether `goal` needs no word from the target.
    pub fn has_reached(&self, goal: Goal) -> bool {
        let settled = self.open.is_empty() && self.answered == self.sent && self.refusal.is_none();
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
        self.work.push_back(Work::Seal(flags, ticket));
        self.advance();
    }

    /// Whether accesses wait in a frame that is not full.
    pub fn is_batching(&self) -> bool {
        !self.open.is_empty()
    }

    /// Sends them, if the target has room.
    pub fn end_batch(&mut self) {
        if self.is_batching() {
            self.seal(0);
        }
    }

    fn advance(&mut self) {
        while let Some(mut work) = self.work.pop_front() {
            let finished = match &mut work {
                // SAFETY: the program keeps the buffers until a flush, and `Cutting` the layouts.
                Work::Access(cutting) => unsafe {
                    self.cut(&cutting.access, &mut cutting.kind, &mut cutting.done)
                },
                Work::Seal(flags, _) => self.seal(*flags),
            };
            match work {
                _ if !finished => return self.work.push_front(work),
                Work::Seal(flags, ticket) if flags & flag::LOCK != 0 => {
                    self.awaiting_lock = Some(ticket)
                }
                Work::Seal(_, ticket) => self.awaited.push_back((self.sent, ticket)),
                Work::Access(_) => {}
            }
        }
    }

    fn start_frame(&mut self) {
        if self.open.is_empty() {
            std::mem::swap(&mut self.open, &mut self.spare);
            self.open.clear();
            wire::put_heading(&mut self.open, self.heading.0, self.heading.1, 0);
            self.reply_len = wire::REPLY_HEADING + wire::REFUSAL;
        }
    }

    /// Sends the open frame, or an empty one, unless too many are unanswered.
    fn seal(&mut self, flags: u8) -> bool {
        if self.sent - self.answered == WINDOW {
            return false;
        }
        self.start_frame();
        self.sent += 1;
        let credit = if self.sent.is_multiple_of(WINDOW / 2) { flag::ACK } else { 0 };
        wire::add_flags(&mut self.open, flags | credit);
        self.outbox.push_back(std::mem::take(&mut self.open));
        true
    }

    /// Adds records for `access` from `done` on. Returns whether it got to the end.
    unsafe fn cut(&mut self, access: &Access, kind: &mut Kind, done: &mut usize) -> bool {
        while *done < access.remote.len() {
            self.start_frame();
            // SAFETY: the caller keeps the access alive.
            let added = unsafe { self.add_record(access, *kind, *done) };
            if added == 0 && !self.seal(0) {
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
        let room = self.frame_limit.saturating_sub(self.open.len() + RECORD);
        let reply_room = if fetches {
            self.frame_limit.saturating_sub(self.reply_len + 1)
        } else {
            u32::MAX as usize
        };
        let rest = access.remote.slice(done, (access.remote.len() - done).min(reply_room));
        // SAFETY: the caller keeps the access alive.
        let fitting = unsafe { group_runs(&mut self.groups, rest, room, kind.operands()) };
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
                super::append(&mut self.open, &operand.slice(done, len));
            }
            if fetches {
                self.reply_len += 1 + len;
                self.fetches.push_back((self.sent + 1, Held::new(access.result.slice(done, len))));
            }
        }
        len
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
        self.answered = reply.word()?.min(self.sent);
        while let Some((_, result)) =
            self.fetches.pop_front_if(|(frame, _)| *frame <= self.answered)
        {
            if reply.array()? == [1] {
                let data = reply.bytes(result.buffer.len())?;
                // SAFETY: the program keeps the buffer until a flush, which waits for this reply.
                unsafe { result.buffer.write(0, data.as_ptr(), data.len()) };
            }
        }
        if flags & flag::REFUSED != 0 {
            self.refusal = self.refusal.or(Some(reply.refusal()?));
        }
        while let Some((_, ticket)) =
            self.awaited.pop_front_if(|(frame, _)| *frame <= self.answered)
        {
            reached(ticket, self.refusal.take());
        }
        self.advance();
        Ok(())
    }
}

/// Describes the start of `remote` in `room` bytes, of which each byte of data takes `weight`.
/// Returns how many bytes of data that covers.
unsafe fn group_runs(groups: &mut Vec<Group>, remote: Buffer, room: usize, weight: usize) -> usize {
    groups.clear();
    let mut covered = 0;
    let mut add = |start: u64, len: usize| {
        let used = (groups.len() + 1) * GROUP + covered * weight;
        let Some(left) = room.checked_sub(used).filter(|_| groups.len() < u16::MAX.into()) else {
            return false;
        };
        let taken = len.min(left.checked_div(weight).unwrap_or(len));
        if taken > 0 && !groups.last_mut().is_some_and(|last| last.extend(start, taken as u32)) {
            groups.push(Group { start, len: taken as u32, stride: 0, count: 1 });
        }
        covered += taken;
        taken == len
    };
    if let Some(start) = remote.as_contiguous() {
        add(start.addr() as u64, remote.len());
    } else {
        // SAFETY: the caller keeps the layout alive.
        let mut runs = unsafe { Runs::new(remote) };
        while let Some((batch, _)) = runs.next_batch() {
            if !batch.iter().all(|run| add(run.displacement as u64, run.len)) {
                break;
            }
        }
    }
    covered
}
