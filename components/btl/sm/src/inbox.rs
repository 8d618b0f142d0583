//! This process's own segment, from which it reads.
//!
//! Invariant: the inbox keeps its segment mapped, and is the one reader of the queue and the rings
//! there. `held` names the frame of the last event, which is released once, by the next poll.

use std::{mem, slice};

use mortise_ring::{Corrupt, Frame, queue, ring};
use mortise_sdk::btl::{Client, Event};
use mortise_sdk::tracing::{debug, info};
use mortise_sdk::{Class, Doorbell, Error, Host, Peer, Result, Segment};

use crate::endpoint::MOVED;
use crate::layout::Layout;

/// How many frames are taken before another source is looked at first.
const BATCH: u32 = 32;

struct Source {
    ring: ring::Reader,
    peer: Peer,
    doorbell: Doorbell,
}

/// The frame of the last event, and its length.
enum Held {
    Nothing,
    InQueue(usize),
    /// In the current source.
    InRing(usize),
}

pub struct Inbox {
    sources: Vec<Source>,
    /// The source that is looked at first: most likely the one that sent last.
    current: usize,
    left_in_batch: u32,
    held: Held,
    queue: queue::Reader,
    /// The peers by their number in the queue, from the first time that one needs waking.
    local_peers: Vec<Peer>,
    layout: Layout,
    host: Host,
    pub segment: Segment,
}

impl Inbox {
    pub fn create(host: &Host, layout: Layout, processes: usize) -> Result<Self> {
        let segment = host.create_segment(layout.size(), processes as u32)?;
        Ok(Self {
            sources: Vec::new(),
            current: 0,
            left_in_batch: BATCH,
            held: Held::Nothing,
            // SAFETY: the segment is new and holds the layout, and the inbox keeps it.
            queue: unsafe { queue::Reader::new(layout.queue_in(&segment), layout.queue) },
            local_peers: Vec::new(),
            layout,
            host: host.clone(),
            segment,
        })
    }

    /// `poll` in its commonest cases, which need no call: the current ring has another frame of one
    /// line, or it is the only ring and nothing has come. `None` leaves the rest to `poll`.
    #[inline(always)]
    pub fn poll_fast(&mut self, event: &mut Event) -> Option<bool> {
        let is_only_ring = self.sources.len() == 1;
        let source = self.sources.get_mut(self.current)?;
        match self.held {
            Held::Nothing => {}
            Held::InRing(len) if self.left_in_batch > 1 => {
                // SAFETY: this is the frame that it last gave, whose event ends with this poll.
                unsafe { source.ring.release_line(len) }.then_some(())?;
                self.left_in_batch -= 1;
                self.held = Held::Nothing;
            }
            _ => return None,
        }
        let Some(frame) = source.ring.peek_line()? else {
            return (is_only_ring && matches!(self.queue.peek(), Ok(None))).then_some(false);
        };
        *event = frame_event(source.peer, frame);
        self.held = Held::InRing(frame.len);
        Some(true)
    }

    /// Frees the frame of the last event, and looks for the next.
    #[inline(always)]
    pub fn poll(&mut self, event: &mut Event) -> Result<bool> {
        match mem::replace(&mut self.held, Held::Nothing) {
            Held::Nothing => {}
            Held::InQueue(len) => self.release_in_queue(len)?,
            Held::InRing(len) => {
                let source = &mut self.sources[self.current];
                // SAFETY: this is the frame that it last gave, whose event ends with this poll.
                if unsafe { source.ring.release(len) } {
                    source.doorbell.ring(&self.host);
                }
                self.left_in_batch -= 1;
                if self.left_in_batch == 0 {
                    return self.poll_others_first(event);
                }
            }
        }
        if self.poll_rings(event)? {
            return Ok(true);
        }
        if matches!(self.queue.peek(), Ok(None)) { Ok(false) } else { self.poll_queue(event) }
    }

    /// Keeps a busy peer from starving the others.
    #[cold]
    fn poll_others_first(&mut self, event: &mut Event) -> Result<bool> {
        self.left_in_batch = BATCH;
        self.current = self.after(self.current);
        self.poll_queue(event)
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 < self.sources.len() { index + 1 } else { 0 }
    }

    #[inline(always)]
    fn poll_rings(&mut self, event: &mut Event) -> Result<bool> {
        let mut index = self.current;
        for _ in 0..self.sources.len() {
            let source = &self.sources[index];
            if let Some(frame) = source.ring.peek().map_err(overwritten)? {
                *event = frame_event(source.peer, frame);
                (self.current, self.held) = (index, Held::InRing(frame.len));
                return Ok(true);
            }
            index = self.after(index);
        }
        Ok(false)
    }

    /// Looks at the queue, and then at the rings, of which it may have announced new ones.
    #[inline(never)]
    fn poll_queue(&mut self, event: &mut Event) -> Result<bool> {
        while let Some((frame, label)) = self.queue.peek().map_err(overwritten)? {
            let peer = Peer(label & !MOVED);
            if label & MOVED == 0 {
                *event = frame_event(peer, frame);
                self.held = Held::InQueue(frame.len);
                return Ok(true);
            }
            self.adopt_ring(peer, frame)?;
            self.release_in_queue(frame.len)?;
        }
        self.poll_rings(event)
    }

    #[cold]
    fn adopt_ring(&mut self, peer: Peer, marker: Frame) -> Result<()> {
        // SAFETY: the frame has not been released.
        let bytes = unsafe { slice::from_raw_parts(marker.data, marker.len) };
        let index = u64::from_ne_bytes(bytes.try_into().map_err(|_| overwritten(Corrupt))?);
        if let Some(memory) = self.layout.ring_in(&self.segment, index) {
            // SAFETY: each ring is claimed and announced once, and the inbox keeps its segment.
            let ring = unsafe { ring::Reader::new(memory, self.layout.ring) };
            self.sources.push(Source { ring, peer, doorbell: self.host.doorbell(peer)? });
            debug!("{peer} now sends through ring {index}");
        } else {
            info!(
                "no ring is left for {peer}, which stays in the shared queue: see btl_sm_fbox_max"
            );
        }
        Ok(())
    }

    #[inline(never)]
    fn release_in_queue(&mut self, len: usize) -> Result<()> {
        let mut waiting = Vec::new();
        // SAFETY: this is the frame that it last gave, which is no longer read.
        unsafe { self.queue.release(len, |number| waiting.push(number)) };
        for number in waiting {
            if self.local_peers.is_empty() {
                self.local_peers = self.host.local_peers();
            }
            let peer = self.local_peers.get(number).ok_or_else(|| overwritten(Corrupt))?;
            self.host.doorbell(*peer)?.ring(&self.host);
        }
        Ok(())
    }
}

#[inline]
fn frame_event(peer: Peer, frame: Frame) -> Event {
    // SAFETY: the frame stays until the next poll releases it.
    Event::frame(peer, Client(frame.tag), unsafe { slice::from_raw_parts(frame.data, frame.len) })
}

#[cold]
fn overwritten(_: Corrupt) -> Error {
    Class::INTERN
        .error("btl/sm found a frame that no rank can have sent")
        .because("a process of this node has overwritten the shared memory")
        .help("look for a stray pointer in the program, for example with valgrind")
}
