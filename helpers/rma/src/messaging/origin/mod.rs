//! This rank as the origin of accesses to one target.
//!
//! Memory is bounded: one access at a time is being cut into frames, and only so many frames are
//! unanswered. Each frame asks for no more data than one reply can hold.

mod access;

use std::collections::VecDeque;

use access::{Cutting, Fetch};
use mortise_sdk::osc::{Goal, Ticket};
use mortise_sdk::{Context, Result};

use super::wire::{self, Group, Reader, flag};
use crate::regions::Refusal;

/// Frames that may be unanswered. Every half of that many asks for an answer.
const WINDOW: u64 = 16;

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
                Work::Access(cutting) => self.resume(cutting),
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
        while let Some((_, fetch)) = self.fetches.pop_front_if(|(frame, _)| *frame <= self.answered)
        {
            if reply.array()? == [1] {
                fetch.fill(&mut reply)?;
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
