//! The sending side towards one peer: its segment, and our writers into it.
//!
//! Invariant: an endpoint keeps the segment mapped that its writers point into, and `attach` has checked
//! that it holds the layout. No other process writes its ring: `claimed_rings` gives each number once.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mortise_ring::stores::{LONG, Stores};
use mortise_ring::{queue, ring};
use mortise_sdk::btl::{Client, Payload};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Class, Counter, Doorbell, Host, Peer, Result, Segment};

use crate::card::{Card, job_of};
use crate::copy::{fill, fill_line};
use crate::lane::Lane;
use crate::layout::{Layout, MARKS};
use crate::mailbox::{self, Directory, Home, Mailbox, Mailboxes, Slip};
use crate::params::{SmParams, Streaming};
use crate::transfer::{SLOTS, Slot};

/// The bits of a label in the queue, beside the sender's number.
pub mod label {
    /// The frame holds the number of the ring to which its sender moves.
    pub const MOVED: u32 = 1 << 31;
    /// The frame is too long for its sender's ring, where a mark keeps its place in the order. The
    /// label has the ring's number and not the sender's.
    pub const DETOUR: u32 = 1 << 30;
    /// The frame is a note.
    pub const NOTE: u32 = 1 << 29;
    pub const NUMBER: u32 = NOTE - 1;
}

/// The tags of a ring's marked frames.
pub mod mark {
    pub const NOTE: u8 = 0;
    /// The next frame is in the queue.
    pub const DETOUR: u8 = 1;
    /// The next long frame is at the start of the lane.
    pub const REWIND: u8 = 2;
    /// It is the slip of a frame in a mailbox.
    pub const SLIP: u8 = 3;
}

/// Who a frame is for.
#[derive(Clone, Copy)]
pub enum Addressee {
    Client(Client),
    /// The peer's btl: the frame is a [note](crate::transfer).
    Btl,
}

/// What all endpoints of this process have in common.
pub struct Local {
    pub host: Host,
    pub params: SmParams,
    /// Where scattered data is put together on its way.
    pub staging: Vec<u8>,
    pub bytes_streamed: Counter,
    pub mailed: Counter,
    pub mailboxes: Directory,
}

pub struct Endpoint {
    ring: Option<ring::Writer>,
    doorbell: Doorbell,
    queue: queue::Writer,
    /// Frames that are still to go through the queue; `None` once a ring was asked for.
    until_ring: Option<u32>,
    /// The ring's number, and the longest frame that it takes.
    ring_number: u32,
    max_in_ring: usize,
    lane: Option<Lane>,
    mailboxes: Option<Rc<Mailboxes>>,
    /// The mailbox that has been reserved, and the place of its slip.
    reserved: Option<(Mailbox, *mut u8)>,
    segment: Segment,
    layout: Layout,
    /// The number by which the peer knows this process.
    label: u32,
    /// Into the lane or the queue, and into mailboxes.
    stores: Stores,
    mailbox_stores: Stores,
}

impl Endpoint {
    pub fn attach(local: &Local, peer: Peer, card: &Card) -> Result<Self> {
        let Local { host, params, .. } = local;
        let (Peer(label), layout) = (host.number_at(peer)?, Layout::new(params, card.ranks));
        let segment = host.attach_segment(&card.segment)?;
        if segment.size() < layout.size() {
            return Err(Class::OTHER
                .error(format!("the shared memory of {peer} is smaller than this rank's"))
                .help("give all ranks the same `btl_sm_` parameters"));
        }
        debug!("attached the segment of {peer}");
        // Mailboxes would keep the segment of another job's process after it has parted.
        let has_mailboxes = card.job == job_of(host) && params.streaming != Streaming::Always;
        Ok(Self {
            ring: None,
            doorbell: host.doorbell(peer)?,
            // SAFETY: the segment holds the layout of its card, and this endpoint keeps it.
            queue: unsafe {
                queue::Writer::new(layout.queue_in(&segment), layout.queue, label as usize % MARKS)
            },
            until_ring: (layout.rings > 0).then_some(params.fbox_threshold),
            ring_number: 0,
            max_in_ring: 0,
            lane: None,
            mailboxes: has_mailboxes.then(|| local.mailboxes.of(peer)),
            reserved: None,
            segment,
            layout,
            label,
            stores: match params.streaming {
                Streaming::Auto => Stores::default(),
                fixed => Stores::new(Some(fixed == Streaming::Always)),
            },
            mailbox_stores: Stores::new(Some(false)),
        })
    }

    /// One of the peer's slots.
    pub fn slot(&self, index: u32) -> &Slot {
        // SAFETY: the segment holds that many, and they are all atomics.
        unsafe { &*self.layout.slots_in(&self.segment).add(index as usize % SLOTS) }
    }

    /// The bytes of its lane, or 0 while it has none.
    pub fn lane_size(&self) -> usize {
        self.layout.lane.filter(|_| self.lane.is_some()).unwrap_or(0)
    }

    /// Whether lines that the peer has read are slow to write again.
    pub fn is_far(&self) -> bool {
        self.stores.is_far()
    }

    pub fn wake(&self, local: &Local) {
        self.doorbell.ring(&local.host);
    }

    /// Gives back the lane's memory, unless it was used since the last call.
    pub fn release_if_idle(&mut self) {
        if let (Some(lane), Some(ring)) = (&mut self.lane, &mut self.ring) {
            lane.release_if_idle(ring, &self.segment);
        }
    }

    /// Sends a frame of one cache line, if a ring is known to have room. Otherwise it says `false`.
    #[inline(always)]
    pub fn send_line(
        &mut self,
        local: &Local,
        client: Client,
        header: &[u8],
        payload: &[u8],
    ) -> bool {
        // SAFETY: the slot holds both, and nothing else refers to it.
        let write = |slot| unsafe { fill_line(slot, header, payload) };
        let len = header.len() + payload.len();
        let sent = self.ring.as_mut().is_some_and(|ring| ring.send_line(len, client.0, write));
        if sent {
            self.doorbell.ring(&local.host);
        }
        sent
    }

    /// Sends any frame, if there is room.
    #[inline(always)]
    pub fn send(
        &mut self,
        local: &mut Local,
        to: Addressee,
        header: &[u8],
        payload: &Payload,
    ) -> bool {
        let len = header.len() + payload.len();
        let Some(slot) = self.reserve(local, len) else { return false };
        // SAFETY: that is the room for them.
        unsafe {
            self.fill(local, slot, header, payload);
            self.commit(local, to, len);
        }
        true
    }

    /// Room for a frame, which must then be committed.
    #[inline(always)]
    pub fn reserve(&mut self, local: &Local, len: usize) -> Option<*mut u8> {
        let Some(ring) = &mut self.ring else { return self.reserve_without_ring(local, len) };
        // Only copies into the lane or the queue show how far away the peer is, so the first long ones go there.
        if (mailbox::SHORTEST..=self.layout.max_frame).contains(&len)
            && !self.stores.is_new(len)
            && let Some(mailboxes) = &self.mailboxes
            && let Some(slip) = ring.reserve(Slip::LEN)
            && let Some(mailbox) = mailboxes.take()
        {
            self.reserved = Some((mailbox, slip));
            return mailboxes.place(mailbox, len).ok();
        }
        if len > self.max_in_ring {
            return ring.reserve(0).and_then(|_| self.queue.reserve(len));
        }
        if let Some(lane) = self.lane.as_mut().filter(|_| len > local.params.fbox_inline_limit.0) {
            lane.prepare(ring);
        }
        ring.reserve(len)
    }

    #[inline(never)]
    fn reserve_without_ring(&mut self, local: &Local, len: usize) -> Option<*mut u8> {
        if self.until_ring == Some(0) {
            self.move_to_ring(local)?;
            return self.reserve(local, len);
        }
        let slot = self.queue.reserve(len)?;
        let counts = len <= local.params.fbox_inline_limit.0
            || self.layout.takes_long_frames(claimed_rings(&self.segment).load(Relaxed));
        self.until_ring = self.until_ring.map(|frames| frames - u32::from(counts));
        Some(slot)
    }

    /// Claims a ring if one is left. It gives `None` while the queue is too full to announce that.
    #[cold]
    fn move_to_ring(&mut self, local: &Local) -> Option<()> {
        let slot = self.queue.reserve(size_of::<u64>())?;
        let index = claimed_rings(&self.segment).fetch_add(1, Relaxed);
        // SAFETY: the slot holds a word.
        unsafe {
            slot.cast::<u64>().write_unaligned(index);
            self.queue.commit(size_of::<u64>(), 0, self.label | label::MOVED);
        }
        // The frames of others may be waiting behind this one.
        self.wake(local);
        self.until_ring = None;
        if let Some(place) = self.layout.ring_in(&self.segment, index) {
            // SAFETY: nobody else claimed this ring, and this endpoint keeps its segment.
            self.ring = Some(unsafe { ring::Writer::new(place.memory, place.shape) });
            (self.ring_number, self.max_in_ring) = (index as u32, place.shape.max_frame());
            self.lane = self.layout.lane.map(|_| Lane::new(&place));
            self.mailboxes.iter().for_each(|it| it.add(Home::Outgoing, &self.segment, &place));
        }
        Some(())
    }

    /// Writes a frame. Scattered data is packed elsewhere first, if ordinary stores are not the best.
    ///
    /// # Safety
    /// `reserve` has given `slot`, for both parts at least.
    #[inline(always)]
    pub unsafe fn fill(&self, local: &mut Local, slot: *mut u8, header: &[u8], payload: &Payload) {
        let is_mailbox = self.reserved.is_some();
        // SAFETY: the slot holds both, and nothing else refers to it.
        let streamed = unsafe {
            match payload.as_slice() {
                Some(bytes) if is_mailbox => fill(slot, header, bytes, &self.mailbox_stores),
                Some(bytes) => fill(slot, header, bytes, &self.stores),
                None if !is_mailbox
                    && payload.len() >= LONG
                    && self.stores.wants_copy(payload.len()) =>
                {
                    local.staging.clear();
                    payload.append_to(&mut local.staging);
                    fill(slot, header, &local.staging, &self.stores)
                }
                None => {
                    payload.write_to(slot.add(header.len()));
                    fill(slot, header, &[], &self.stores)
                }
            }
        };
        local.bytes_streamed.add(streamed as u64);
    }

    /// Sends a frame.
    ///
    /// # Safety
    /// `reserve` has just given room for `len` bytes, of which all that its reader looks at is filled.
    #[inline(always)]
    pub unsafe fn commit(&mut self, local: &Local, to: Addressee, len: usize) {
        let (tag, note) = match to {
            Addressee::Client(client) => (client.0, 0),
            Addressee::Btl => (0, label::NOTE),
        };
        // SAFETY: these are the cases of `reserve`.
        unsafe {
            match &mut self.ring {
                None => self.queue.commit(len, tag, self.label | note),
                Some(ring) if let Some((mailbox, slip)) = self.reserved.take() => {
                    let tag = matches!(to, Addressee::Client(_)).then_some(tag);
                    slip.cast::<u64>().write_unaligned(Slip { mailbox, len, tag }.encode());
                    ring.commit_marked(Slip::LEN, mark::SLIP);
                    local.mailed.add(1);
                }
                Some(ring) if len > self.max_in_ring => {
                    // The mark goes first, so that whoever sees the frame sees it too.
                    ring.commit_marked(0, mark::DETOUR);
                    self.queue.commit(len, tag, self.ring_number | label::DETOUR | note);
                }
                Some(ring) => match to {
                    Addressee::Client(_) => ring.commit(len, tag),
                    Addressee::Btl => ring.commit_marked(len, mark::NOTE),
                },
            }
        }
        self.wake(local);
    }
}

/// The number of the next ring, which may lie beyond the last.
fn claimed_rings(segment: &Segment) -> &AtomicU64 {
    // SAFETY: a segment starts on a page, and its first word is used only here.
    unsafe { AtomicU64::from_ptr(segment.address().cast()) }
}
