//! The transfers with one peer that this process has begun.
//!
//! Invariant: a transfer's two buffers are alive until its `done` is reported, by the contracts of
//! `put`, `get` and `pull`. It is reported only once S3 of `slot` holds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mortise_ring::LINE;
use mortise_ring::single_copy::Direction;
use mortise_ring::stores::stream;
use mortise_sdk::btl::{Completion, Done, Payload};
use mortise_sdk::{Buffer, Error, Result};

use super::memory::{Key, Place};
use super::note::{Note, Request};
use super::scattered::Scattered;
use super::slot::Ticket;
use super::way::{Choice, Sample, Situation, Times, Way, Ways, size_of_transfer};
use super::{Channel, Common, Cut, timed};
use crate::endpoint::Addressee;
use crate::params::{SingleCopy, Streaming};

/// After this many transfers in a row that a target has ignored, it is not asked until it says that
/// it is back. Requests would otherwise fill its ring.
const MOST_IGNORED: u32 = 8;

/// Shorter data is better left in the caches, which no timing of the copy shows.
const MIN_STREAMED: usize = 4 << 20;

/// Data with gaps takes its owner longer, and this end far longer, so it waits this many times as long.
const SCATTERED_PATIENCE: u32 = 8;

/// What a client asks for.
pub struct Order {
    pub direction: Direction,
    pub local: Buffer,
    pub remote: u64,
    pub key: Option<Key>,
    pub scattered: Option<Scattered>,
    pub done: Completion,
    pub released: Option<Completion>,
}

struct Transfer {
    order: Order,
    place: Place,
    situation: Situation,
    choice: Choice,
    cut: Cut,
    ticket: Ticket,
    /// Whether this end may still try to copy directly.
    may_copy: bool,
    has_failed: bool,
    /// Units that this end has claimed, and that it has received or sent in frames.
    own: u32,
    framed: u32,
    nanos: u64,
    /// How many units the target had claimed at the last look, and since when it has been idle.
    seen: u32,
    idle_since: Option<Instant>,
}

#[derive(Default)]
pub struct Origin {
    /// The target works on them in this order, and they end in it.
    transfers: VecDeque<Transfer>,
    pub ways: Ways,
    /// Transfers in a row in which the target took no part, though it was asked to.
    ignored: u32,
    /// The target was idle for too long, and has done nothing since.
    is_absent: bool,
}

impl Origin {
    pub fn is_idle(&self) -> bool {
        self.transfers.is_empty()
    }

    /// Whether there is nothing to do until the target rings.
    pub fn may_sleep(&self, common: &Common) -> bool {
        self.transfers.front().is_none_or(|it| {
            !it.is_over(common)
                && (!it.may_copy || common.slots.get(it.ticket).unclaimed(it.ticket) == 0)
        })
    }

    pub fn on_late(&mut self) {
        self.ignored = 0;
    }

    /// # Safety
    /// As for `put`, `get` or `pull`.
    pub unsafe fn start(
        &mut self,
        channel: &mut Channel,
        common: &mut Common,
        mut order: Order,
    ) -> Result<()> {
        let (len, forced, host) =
            (order.local.len(), common.local.params.single_copy, &common.local.host);
        let cut = Cut::for_transfer(len, common.local.params.max_send_size.0);
        let Some(cut) = cut.filter(|_| common.slots.has_free()) else {
            return Err(Error::declined("btl/sm has no room for another such transfer"));
        };
        let (start, is_direct) = (order.local.as_contiguous(), forced != SingleCopy::None);
        let own_key = start.filter(|_| is_direct).and_then(|start| Key::of(host, start, len));
        let mut place =
            channel.memory.place(host, order.remote, len, order.key.filter(|_| is_direct));
        place.scattered = order.scattered.take();
        let (is_put, size) = (order.direction == Direction::Write, size_of_transfer(len));
        let situation = Situation {
            is_put,
            is_pull: order.released.is_some(),
            size,
            is_fresh: is_put || self.ways.is_fresh(len, || common.last_end.elapsed()),
            is_scattered: start.is_none() || place.scattered.is_some(),
            origin_maps: place.is_mapped(),
            target_maps: own_key.is_some(),
            is_busy: common.is_busy(),
            may_stream: len >= MIN_STREAMED
                && !is_put
                && start.is_some()
                && common.local.params.streaming != Streaming::Never,
        };
        let mut may_copy = is_direct && channel.memory.allows(order.direction, &place);
        let mut choice = match may_copy && self.ignored >= MOST_IGNORED {
            true => Choice::untimed(Way::Origin),
            false => self.ways.choose(&common.local.params, situation),
        };
        if choice.way == Way::Origin || len == 0 {
            let buffers = (&order.local, &place);
            // SAFETY: the same contract.
            let mut copy =
                || unsafe { channel.memory.copy(common, order.direction, buffers, 0..len) };
            let (has_copied, origin) = timed(choice.timed.is_some(), || may_copy && copy());
            if has_copied || len == 0 {
                self.ways.record(situation, choice, Times { origin, target: 0 }, len, 1);
                common.counters.ways[Way::Origin as usize].add(1);
                // SAFETY: all is copied.
                unsafe { self.end(channel, common, &order, Way::Origin, true) };
                return Ok(());
            }
            self.ways.rule_out(situation, Way::Origin);
            (choice, may_copy) = (Choice::untimed(Way::Pipeline), false);
        }
        let ticket = common.slots.open(cut.units);
        let transfer = Transfer {
            order,
            place,
            situation,
            choice,
            cut,
            ticket,
            may_copy,
            has_failed: false,
            own: 0,
            framed: 0,
            nanos: 0,
            seen: 0,
            idle_since: None,
        };
        transfer.ask(channel, common, start.filter(|_| is_direct), own_key);
        self.transfers.push_back(transfer);
        Ok(())
    }

    /// Takes the next unit of a get. Returns `None` if no target can have sent it.
    pub fn on_unit(&mut self, ticket: Ticket, data: &[u8]) -> Option<()> {
        let it =
            self.transfers.iter_mut().find(|it| it.ticket == ticket && !it.situation.is_put)?;
        let part = it.cut.bytes(it.framed, 1);
        // SAFETY: by the invariant; the target has claimed this unit, and it lies in the buffer.
        let copy = || unsafe {
            match it.order.local.as_contiguous().filter(|_| it.choice.streams) {
                Some(start) => stream(data.as_ptr(), start.add(part.start), part.len()),
                None => it.order.local.write(part.start, data.as_ptr(), part.len()),
            }
        };
        it.nanos += (part.len() == data.len()).then(|| timed(it.choice.timed.is_some(), copy))?.1;
        (it.framed, it.idle_since, self.is_absent) = (it.framed + 1, None, false);
        Some(())
    }

    /// Ends the oldest transfer, or begins it again, if all its units are done with.
    pub fn conclude(&mut self, channel: &mut Channel, common: &mut Common) -> bool {
        let Some(mut it) = self.transfers.pop_front_if(|it| it.is_over(common)) else {
            return false;
        };
        let slot = common.slots.get(it.ticket);
        let ((reported, target_has_copied), target) = (slot.reported(), slot.target_time());
        common.slots.close(it.ticket);
        if it.has_failed || !target_has_copied {
            self.ways.rule_out(it.situation, it.choice.way);
            (it.choice, it.ticket) =
                (Choice::untimed(Way::Pipeline), common.slots.open(it.cut.units));
            (it.has_failed, it.own, it.framed, it.seen, it.idle_since) = (false, 0, 0, 0, None);
            it.ask(channel, common, None, None);
            self.transfers.push_back(it);
            return true;
        }
        let was_helped = it.own < it.cut.units;
        self.ignored = if was_helped { 0 } else { self.ignored + 1 };
        self.is_absent &= !was_helped;
        let is_as_chosen = match it.choice.way {
            Way::Both => was_helped,
            Way::Pipeline if !it.situation.is_put => it.own == 0 && reported == 0,
            _ => it.own == 0,
        };
        if is_as_chosen {
            // The next transfer keeps both ends of a pipeline busy.
            let steps = if self.transfers.is_empty() { it.cut.units } else { u32::MAX };
            self.ways.record(
                it.situation,
                it.choice,
                Times { origin: it.nanos, target },
                it.cut.len,
                steps,
            );
            common.counters.ways[it.choice.way as usize].add(1);
            common.local.bytes_streamed.add(if it.choice.streams { it.cut.len as u64 } else { 0 });
        } else {
            common.counters.taken_over.add(1);
        }
        // SAFETY: S3 holds. A target that has taken all units has reported `released` itself.
        unsafe { self.end(channel, common, &it.order, it.choice.way, it.own > 0) };
        true
    }

    /// # Safety
    /// All is copied.
    unsafe fn end(
        &mut self,
        channel: &mut Channel,
        common: &mut Common,
        order: &Order,
        way: Way,
        tells_target: bool,
    ) {
        if let Some(released) = order.released.filter(|_| tells_target) {
            channel.post(common, Note::Released(released));
        }
        let (mut sample, step) = (Sample::default(), order.local.len() / 5 / LINE * LINE);
        if order.direction == Direction::Read && step >= sample[0].len() {
            for (index, word) in sample.iter_mut().enumerate() {
                // SAFETY: by the invariant; the word lies within a fifth of the buffer.
                unsafe { order.local.read((index + 1) * step, word.as_mut_ptr(), word.len()) };
            }
            self.ways.note_data(size_of_transfer(order.local.len()), way, sample);
        }
        common.last_end = Instant::now();
        // SAFETY: by the contract above, neither buffer is used any more.
        common.finished.push_back(unsafe { Done::new(channel.peer, order.done) });
    }

    /// Sends the next unit of a put through the pipeline, if there is one and room for it.
    pub fn send_unit(&mut self, channel: &mut Channel, common: &mut Common) -> bool {
        let has_units =
            |it: &&mut Transfer| it.is_pipelined_put() && it.framed + it.own < it.cut.units;
        let Some((ahead, it)) = self.transfers.iter_mut().enumerate().find(|(_, it)| has_units(it))
        else {
            return false;
        };
        // Frames for a target that computes would be in vain, and fill its ring.
        if it.may_copy
            && self.is_absent
            && (it.framed > 0 || ahead > 0 || self.ignored >= MOST_IGNORED)
        {
            return false;
        }
        let (part, is_timed) = (it.cut.bytes(it.framed, 1), it.choice.timed.is_some());
        let note = Note::Put {
            ticket: it.ticket,
            address: it.place.address + part.start as u64,
            is_timed,
        };
        let (header, data) = (note.encode(), it.order.local.slice(part.start, part.len()));
        // SAFETY: by the invariant.
        let data = unsafe { Payload::of(&data) };
        let send =
            || channel.endpoint.send(&mut common.local, Addressee::Btl, header.bytes(), data);
        let (is_sent, nanos) = timed(is_timed, send);
        if is_sent {
            (it.framed, it.nanos) = (it.framed + 1, it.nanos + nanos);
            self.ways.is_far = channel.endpoint.is_far();
            common.counters.count_frame(header.bytes().len() + part.len());
        }
        is_sent
    }

    /// Copies some units of the oldest transfer directly, if that is its way or the target stays away.
    pub fn copy_units(&mut self, channel: &mut Channel, common: &mut Common) -> bool {
        let Some(it) = self.transfers.front_mut().filter(|it| it.may_copy) else { return false };
        let most = if it.choice.way == Way::Both {
            it.cut.stride()
        } else if it.is_abandoned(common, &mut self.is_absent) {
            // The first copies are short, and so are the last, so that a target that returns finds work left.
            let unclaimed = common.slots.get(it.ticket).unclaimed(it.ticket);
            (4 * it.own).clamp(1, (unclaimed / 2).clamp(1, it.cut.stride()).max(2))
        } else {
            return false;
        };
        let units = common.slots.get(it.ticket).claim(it.ticket, most);
        if units == 0 {
            return false;
        }
        it.own += units;
        let (part, buffers) =
            (it.cut.bytes(it.cut.units - it.own, units), (&it.order.local, &it.place));
        // SAFETY: by the invariant, and these units are this end's.
        let copy = || unsafe { channel.memory.copy(common, it.order.direction, buffers, part) };
        let (has_copied, nanos) = timed(it.choice.timed.is_some(), copy);
        it.nanos += nanos;
        if !has_copied {
            (it.has_failed, it.may_copy) = (true, false);
            it.own += common.slots.get(it.ticket).claim(it.ticket, u32::MAX);
        }
        true
    }
}

impl Transfer {
    fn is_pipelined_put(&self) -> bool {
        self.situation.is_put && self.choice.way == Way::Pipeline
    }

    /// The units that the target has claimed and is done with.
    fn done_by_target(&self, common: &Common) -> u32 {
        common.slots.get(self.ticket).reported().0
            + if self.situation.is_put { 0 } else { self.framed }
    }

    fn is_over(&self, common: &Common) -> bool {
        self.own + self.done_by_target(common) == self.cut.units
    }

    /// The frames of a pipelined put need no request.
    fn ask(
        &self,
        channel: &mut Channel,
        common: &mut Common,
        start: Option<*mut u8>,
        origin_key: Option<Key>,
    ) {
        let request = Request {
            ticket: self.ticket,
            way: self.choice.way,
            direction: if self.situation.is_put { Direction::Read } else { Direction::Write },
            cut: self.cut,
            at_target: self.place.address,
            scattered: self.place.scattered.as_ref().map(|data| data.id),
            at_origin: start.map(|start| start.expose_provenance() as u64),
            origin_key,
            released: self.order.released,
            is_timed: self.choice.timed.is_some(),
        };
        if !self.is_pipelined_put() {
            channel.post(common, Note::Request(request));
        }
    }

    /// Whether the target has been idle for too long. Its claims are looked at only then, since
    /// that takes their line away from it.
    fn is_abandoned(&mut self, common: &Common, is_absent: &mut bool) -> bool {
        let now = Instant::now();
        let patience = match (*is_absent, &self.place.scattered) {
            (true, _) => Duration::ZERO,
            (false, None) => common.patience(self.cut.len),
            (false, Some(_)) => SCATTERED_PATIENCE * common.patience(self.cut.len),
        };
        if now - *self.idle_since.get_or_insert(now) < patience {
            return false;
        }
        let claimed =
            self.cut.units - self.own - common.slots.get(self.ticket).unclaimed(self.ticket);
        *is_absent = claimed == self.seen && claimed == self.done_by_target(common);
        if !*is_absent {
            (self.seen, self.idle_since) = (claimed, Some(now));
        }
        *is_absent
    }
}
