//! The way into one peer's segment.
//!
//! Invariant: a link keeps the segment mapped that its writers point into, and `attach` has checked
//! that it holds the layout. No other process writes its ring: `claim_ring` gives each number once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mortise_ring::stores::Stores;
use mortise_ring::{queue, ring};
use mortise_sdk::btl::Client;
use mortise_sdk::tracing::debug;
use mortise_sdk::{Class, Doorbell, Host, Peer, Result, Segment};

use crate::card::Card;
use crate::copy::{fill, fill_line};
use crate::layout::Layout;
use crate::single_copy::Process;

/// Set in a queue's label, beside the sender's rank, on the frame that announces a move to a ring.
/// That frame holds the ring's number, and is the sender's last in the queue.
pub const MOVED: u32 = 1 << 31;

/// What all links of this process have in common.
pub struct Origin {
    pub host: Host,
    pub me: Peer,
    /// Its place among the processes of the node.
    pub number: usize,
    pub layout: Layout,
    pub ring_threshold: u32,
}

pub struct Link {
    ring: Option<ring::Writer>,
    doorbell: Doorbell,
    queue: queue::Writer,
    /// Frames that are still to go through the queue; `None` once a ring was asked for.
    until_ring: Option<u32>,
    segment: Segment,
    pub stores: Stores,
    pub process: Process,
}

impl Link {
    pub fn attach(origin: &Origin, peer: Peer, card: &Card) -> Result<Self> {
        let Origin { host, layout, .. } = origin;
        let segment = host.attach_segment(&card.segment)?;
        if segment.size() < layout.size() {
            return Err(Class::OTHER
                .error(format!("the shared memory of {peer} is smaller than this rank's"))
                .help("give all ranks the same `btl_sm_` parameters"));
        }
        debug!("attached the segment of {peer}");
        Ok(Self {
            ring: None,
            doorbell: host.doorbell(peer)?,
            // SAFETY: the segment holds the layout on which all agree, and this link keeps it.
            queue: unsafe {
                queue::Writer::new(layout.queue_in(&segment), layout.queue, origin.number)
            },
            until_ring: (layout.rings > 0).then_some(origin.ring_threshold),
            segment,
            stores: Stores::default(),
            process: Process::new(card.identity),
        })
    }

    /// Sends a frame of one line, if a ring is known to have room. Otherwise it says `false`.
    #[inline(always)]
    pub fn send_line(
        &mut self,
        origin: &Origin,
        client: Client,
        header: &[u8],
        payload: &[u8],
    ) -> bool {
        // SAFETY: the room holds both, and is not the frame that the client may be reading.
        let write = |room| unsafe { fill_line(room, header, payload) };
        let len = header.len() + payload.len();
        let sent = self.ring.as_mut().is_some_and(|ring| ring.send_line(len, client.0, write));
        if sent {
            self.doorbell.ring(&origin.host);
        }
        sent
    }

    /// Sends any frame, if there is room.
    #[inline(always)]
    pub fn send(&mut self, origin: &Origin, client: Client, header: &[u8], payload: &[u8]) -> bool {
        let len = header.len() + payload.len();
        let Some(room) = self.reserve(origin, len) else { return false };
        // SAFETY: the room holds `len` bytes, and is not the frame that the client may be reading.
        unsafe {
            fill(room, header, payload, &self.stores);
            self.commit(origin, client, len);
        }
        true
    }

    /// Room for a frame.
    #[inline(always)]
    pub fn reserve(&mut self, origin: &Origin, len: usize) -> Option<*mut u8> {
        match &mut self.ring {
            Some(ring) => ring.reserve(len),
            None => self.reserve_without_ring(origin, len),
        }
    }

    #[inline(never)]
    fn reserve_without_ring(&mut self, origin: &Origin, len: usize) -> Option<*mut u8> {
        if self.until_ring == Some(0) {
            self.move_to_ring(origin)?;
            return self.reserve(origin, len);
        }
        let room = self.queue.reserve(len)?;
        self.until_ring = self.until_ring.map(|frames| frames - 1);
        Some(room)
    }

    /// Claims a ring if one is left. It gives `None` while the queue has no room to say so.
    #[cold]
    fn move_to_ring(&mut self, origin: &Origin) -> Option<()> {
        let room = self.queue.reserve(size_of::<u64>())?;
        let index = claim_ring(&self.segment);
        // SAFETY: the room holds a word.
        unsafe {
            room.cast::<u64>().write_unaligned(index);
            self.queue.commit(size_of::<u64>(), 0, origin.me.0 | MOVED);
        }
        // The frames of others may be waiting behind this one.
        self.doorbell.ring(&origin.host);
        self.until_ring = None;
        let memory = origin.layout.ring_in(&self.segment, index);
        // SAFETY: nobody else claimed this ring, and this link keeps its segment.
        self.ring = memory.map(|memory| unsafe { ring::Writer::new(memory, origin.layout.ring) });
        Some(())
    }

    /// Sends a frame.
    ///
    /// # Safety
    /// `reserve` has just given room for `len` bytes, which is now filled.
    #[inline(always)]
    pub unsafe fn commit(&mut self, origin: &Origin, client: Client, len: usize) {
        // SAFETY: the room came from the ring if there is one.
        unsafe {
            match &mut self.ring {
                Some(ring) => ring.commit(len, client.0),
                None => self.queue.commit(len, client.0, origin.me.0),
            }
        }
        self.doorbell.ring(&origin.host);
    }
}

/// A ring number that nobody else gets. It may lie beyond the last ring.
fn claim_ring(segment: &Segment) -> u64 {
    // SAFETY: a segment starts on a page, and its first word is used only here.
    unsafe { AtomicU64::from_ptr(segment.address().cast()) }.fetch_add(1, Relaxed)
}
