//! This process's part in the transfers that one peer has begun.
//!
//! Invariant: the memory that a note names is touched only for a unit that has been claimed and not
//! yet reported. The origin's transfer is open for that long (S3 of `slot`), and so that memory is registered.

use std::collections::VecDeque;
use std::ptr::with_exposed_provenance_mut;
use std::time::Instant;

use mortise_ring::single_copy::Direction;
use mortise_sdk::Buffer;
use mortise_sdk::btl::{Done, Payload};

use super::memory::Place;
use super::note::{Note, Request};
use super::slot::Ticket;
use super::way::Way;
use super::{Channel, Common, timed};
use crate::endpoint::Addressee;

struct Job {
    request: Request,
    /// This end's data.
    local: Buffer,
    /// The origin's buffer, if that may be copied directly.
    place: Option<Place>,
    /// Units that this end has claimed.
    own: u32,
    has_failed: bool,
    /// Since when the pipeline has had no room.
    full_since: Option<Instant>,
}

/// What a step of a job came to.
enum Step {
    Copied,
    NoRoom,
    NothingLeft,
}

#[derive(Default)]
pub struct Target {
    jobs: VecDeque<Job>,
}

impl Target {
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Whether there is nothing to do until the origin makes room.
    pub fn may_sleep(&self) -> bool {
        self.jobs.front().is_none_or(|job| job.full_since.is_some() && job.place.is_none())
    }

    pub fn on_request(&mut self, channel: &mut Channel, common: &mut Common, request: Request) {
        let (at, len) = (request.at_target as usize, request.cut.len);
        let local = match request.scattered.map(|id| common.scattered.get(&id)) {
            None => Buffer::contiguous(with_exposed_provenance_mut(at), len),
            Some(Some(data)) => data.slice(at, len),
            Some(None) => return channel.post(common, Note::Late),
        };
        let place = |address| {
            channel.memory.place(&common.local.host, address, request.cut.len, request.origin_key)
        };
        let place = request.at_origin.map(place);
        self.jobs.push_back(Job {
            request,
            local,
            place,
            own: 0,
            has_failed: false,
            full_since: None,
        });
    }

    /// Does the next step of the oldest job. Returns whether there was one.
    pub fn serve(&mut self, channel: &mut Channel, common: &mut Common) -> bool {
        let Some(job) = self.jobs.front_mut() else { return false };
        let step = match job.request.way {
            Way::Pipeline => job.send_unit(channel, common),
            _ => job.copy_units(channel, common),
        };
        match step {
            Step::NoRoom => return false,
            Step::Copied if job.own < job.request.cut.units => return true,
            Step::Copied => {
                let released = job.request.released.filter(|_| !job.has_failed);
                // SAFETY: this end has read all units, so the origin reads none and reports nothing.
                common.finished.extend(released.map(|it| unsafe { Done::new(channel.peer, it) }));
            }
            Step::NothingLeft if job.own == 0 => channel.post(common, Note::Late),
            Step::NothingLeft => {}
        }
        self.jobs.pop_front();
        true
    }
}

impl Job {
    /// Sends the next unit of a get. Room comes first, since a unit that is claimed cannot wait:
    /// this rank may leave MPI.
    fn send_unit(&mut self, channel: &mut Channel, common: &mut Common) -> Step {
        let Request { ticket, cut, is_timed, .. } = self.request;
        let header = Note::Unit { ticket, is_far: channel.endpoint.is_far() }.encode();
        let part = cut.bytes(self.own, 1);
        let (len, data) =
            (header.bytes().len() + part.len(), self.local.slice(part.start, part.len()));
        let endpoint = &mut channel.endpoint;
        if endpoint.slot(ticket.slot).unclaimed(ticket) == 0 {
            return Step::NothingLeft;
        }
        let Some(room) = endpoint.reserve(&common.local, len) else {
            return self.wait_for_room(channel, common);
        };
        let units = endpoint.slot(ticket.slot).claim(ticket, 1);
        // SAFETY: by the invariant; the room holds either frame.
        unsafe {
            if units > 0 {
                let fill =
                    || endpoint.fill(&mut common.local, room, header.bytes(), Payload::of(&data));
                endpoint.slot(ticket.slot).add_time(timed(is_timed, fill).1);
            } else {
                endpoint.fill(
                    &mut common.local,
                    room,
                    Note::Void.encode().bytes(),
                    &Payload::EMPTY,
                );
            }
            endpoint.commit(&common.local, Addressee::Btl, len);
        }
        common.counters.count_frame(len);
        (self.own, self.full_since) = (self.own + units, None);
        if units > 0 { Step::Copied } else { Step::NothingLeft }
    }

    /// If the origin has gone to compute, the rest is copied directly, so that a send can end.
    fn wait_for_room(&mut self, channel: &mut Channel, common: &Common) -> Step {
        let now = Instant::now();
        if now - *self.full_since.get_or_insert(now) >= 4 * common.patience(self.request.cut.len) {
            self.place.take_if(|place| !channel.memory.allows(Direction::Write, place));
            if self.place.is_some() {
                self.request.way = Way::Target;
            }
        }
        Step::NoRoom
    }

    fn copy_units(&mut self, channel: &mut Channel, common: &mut Common) -> Step {
        let Request { ticket, cut, direction, is_timed, .. } = self.request;
        let slot = channel.endpoint.slot(ticket.slot);
        let mut units = slot.claim(ticket, cut.stride());
        if units == 0 {
            return Step::NothingLeft;
        }
        let (local, part) = (self.local, cut.bytes(self.own, units));
        // SAFETY: by the invariant, and these units are this end's.
        let copy = |place| unsafe { channel.memory.copy(common, direction, (&local, place), part) };
        let (has_copied, nanos) = timed(is_timed, || self.place.as_ref().is_some_and(copy));
        if !has_copied {
            // The origin begins again, in a pipeline.
            (self.has_failed, units) = (true, units + slot.claim(ticket, u32::MAX));
        }
        self.own += units;
        slot.add_time(nanos);
        slot.report(units, has_copied);
        channel.endpoint.wake(&common.local);
        Step::Copied
    }
}

/// Writes the next unit of a put, unless its origin has taken that over.
pub fn on_put(
    channel: &mut Channel,
    common: &mut Common,
    ticket: Ticket,
    address: u64,
    data: &[u8],
    is_timed: bool,
) {
    let slot = channel.endpoint.slot(ticket.slot);
    if slot.claim(ticket, 1) == 0 {
        return channel.post(common, Note::Late);
    }
    let local = Buffer::contiguous(with_exposed_provenance_mut(address as usize), data.len());
    // SAFETY: by the invariant.
    slot.add_time(timed(is_timed, || unsafe { local.write(0, data.as_ptr(), data.len()) }).1);
    slot.report(1, true);
    channel.endpoint.wake(&common.local);
}
