//! This process's own segment, from which it reads.
//!
//! Invariant: the inbox keeps its segment mapped, and is the one reader of the queue and the rings
//! there. A frame is released once its client has taken it.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::rc::Rc;
use std::{ptr, slice};

use mortise_ring::{Corrupt, Frame, queue, ring};
use mortise_sdk::btl::{self, Client, Delivery};
use mortise_sdk::tracing::{debug, info};
use mortise_sdk::{Class, Doorbell, Error, Host, Peer, Result, Segment};

use crate::endpoint::{label, mark};
use crate::layout::{Layout, MARKS, QUEUE_START};
use crate::mailbox::{Directory, Home, Mailbox, Mailboxes, Slip};

/// How many polls find a source busy before another is looked at first.
const TURN: u32 = 32;

/// The most frames that are offered at once.
const BATCH: usize = 32;

/// A rank that never sleeps looks for idle memory after this many looks at the queue.
const LOOKS_PER_CHORE: u32 = 1 << 10;

/// A queue through which fewer bytes have gone counts as idle.
const LITTLE: u64 = 4 << 10;

/// A frame that has not been released.
struct Held {
    peer: Peer,
    data: *const [u8],
    /// The source that has it or its mark, and the length of that.
    source: Option<(usize, usize)>,
    place: Place,
}

enum Place {
    Ring,
    Queue,
    Mailbox(Mailbox),
}

struct Source {
    ring: ring::Reader,
    peer: Peer,
    /// The ring's.
    number: u32,
    /// `None` if the peer had ended before its frames were read.
    doorbell: Option<Doorbell>,
    mailboxes: Rc<Mailboxes>,
}

pub struct Inbox {
    sources: Vec<Source>,
    /// The source that is looked at first: most likely the one that sent last.
    current: usize,
    left_in_turn: u32,
    /// How many frames to offer next. It follows how many clients take, since a look at a frame
    /// that is left may take its line from the writer.
    batch: usize,
    /// The next poll has more to do than [`Inbox::poll`].
    pub has_chores: bool,
    note: Option<Held>,
    queue: queue::Reader,
    looks: u32,
    /// The marks of the writers that are to be woken.
    waiting: Vec<usize>,
    /// The queue's traffic at the last look at idle memory, and when its memory was given back.
    traffic_seen: u64,
    traffic_released: u64,
    layout: Layout,
    pub mailboxes: Directory,
    host: Host,
    pub segment: Segment,
}

impl Inbox {
    pub fn create(host: &Host, layout: Layout, processes: usize) -> Result<Self> {
        let segment = host.create_segment(layout.size(), processes as u32)?;
        Ok(Self {
            sources: Vec::new(),
            current: 0,
            left_in_turn: TURN,
            batch: 1,
            has_chores: false,
            note: None,
            looks: 0,
            waiting: Vec::new(),
            traffic_seen: 0,
            traffic_released: 0,
            // SAFETY: the segment is new and holds the layout, and the inbox keeps it.
            queue: unsafe { queue::Reader::new(layout.queue_in(&segment), layout.queue) },
            layout,
            mailboxes: Directory::new(layout.max_frame),
            host: host.clone(),
            segment,
        })
    }

    /// Delivers what the next busy source has.
    #[inline(always)]
    pub fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        // Nothing has come, in a form that needs no call.
        if self.is_empty() {
            return Ok(false);
        }
        self.poll_busy(to)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.sources.iter().all(|source| source.ring.is_empty())
            && matches!(self.queue.peek(), Ok(None))
    }

    #[inline(never)]
    fn poll_busy(&mut self, to: &mut Delivery) -> Result<bool> {
        self.left_in_turn -= 1;
        if self.left_in_turn == 0 {
            // Keeps a busy peer from starving the others.
            (self.left_in_turn, self.current) = (TURN, self.after(self.current));
            if self.poll_queue(to)? {
                return Ok(true);
            }
        }
        for _ in 0..self.sources.len() {
            let source = &mut self.sources[self.current];
            match source.ring.peek() {
                Ok(Some(first)) => {
                    return source.deliver(first, &mut self.batch, &self.host, to).map(|()| true);
                }
                Err(_) if self.poll_marked(self.current, to)? => return Ok(true),
                _ => {}
            }
            self.current = self.after(self.current);
        }
        self.poll_queue(to)
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 < self.sources.len() { index + 1 } else { 0 }
    }

    /// Looks at the queue, and at the rings that it announces or that come before its first frame.
    #[inline(never)]
    fn poll_queue(&mut self, to: &mut Delivery) -> Result<bool> {
        self.looks = self.looks.wrapping_add(1);
        if self.looks.is_multiple_of(LOOKS_PER_CHORE) {
            self.has_chores = true;
        }
        let Some((frame, label)) = self.queue.peek().map_err(overwritten)? else {
            return Ok(false);
        };
        let (mut peer, mut source) = (Peer(label & label::NUMBER), None);
        if label & label::MOVED != 0 {
            self.adopt_ring(peer, frame)?;
            self.release_in_queue(frame.len);
            return self.poll_busy(to);
        } else if label & label::DETOUR != 0 {
            let index = self.sources.iter().position(|source| source.number == peer.0);
            let index = index.ok_or_else(|| overwritten(Corrupt))?;
            let ring = &mut self.sources[index];
            if let Ok(Some(earlier)) = ring.ring.peek() {
                return ring.deliver(earlier, &mut self.batch, &self.host, to).map(|()| true);
            } else if ring.ring.peek_marked().map_err(overwritten)?.tag != mark::DETOUR {
                return self.poll_marked(index, to);
            }
            (peer, source) = (ring.peer, Some((index, 0)));
        }
        let held = Held { peer, data: data_of(frame), source, place: Place::Queue };
        self.hand_on(held, (label & label::NOTE == 0).then_some(frame.tag), to)
    }

    /// Delivers a frame to the client with this `tag`, or keeps it as the note.
    #[inline(always)]
    fn hand_on(&mut self, held: Held, tag: Option<u8>, to: &mut Delivery) -> Result<bool> {
        let Some(tag) = tag else {
            (self.note, self.has_chores) = (Some(held), true);
            return Ok(true);
        };
        // SAFETY: the frame is released only afterwards.
        to.frame(held.peer, Client(tag), unsafe { &*held.data })?;
        self.release(held);
        Ok(true)
    }

    /// Looks at a ring whose first frame is no client's.
    #[inline(never)]
    fn poll_marked(&mut self, index: usize, to: &mut Delivery) -> Result<bool> {
        let Source { ring, peer, doorbell, mailboxes, .. } = &mut self.sources[index];
        let frame = ring.peek_marked().map_err(overwritten)?;
        let (peer, source) = (*peer, Some((index, frame.len)));
        match frame.tag {
            mark::SLIP if frame.len == Slip::LEN => {
                // SAFETY: the frame has that word.
                let slip = Slip::decode(unsafe { frame.data.cast::<u64>().read_unaligned() });
                let start = mailboxes.open(&slip).map_err(overwritten)?;
                let data = ptr::slice_from_raw_parts(start, slip.len);
                self.hand_on(
                    Held { peer, data, source, place: Place::Mailbox(slip.mailbox) },
                    slip.tag,
                    to,
                )
            }
            mark::DETOUR => self.poll_queue(to),
            mark::REWIND => {
                // SAFETY: only a rewind has that tag.
                unsafe { ring.rewind() };
                doorbell.inspect(|doorbell| doorbell.ring(&self.host));
                Ok(true)
            }
            mark::NOTE => self.hand_on(
                Held { peer, data: data_of(frame), source, place: Place::Ring },
                None,
                to,
            ),
            _ => Err(overwritten(Corrupt)),
        }
    }

    /// Lends `read` the note that the last poll has found, if it has. Until then no poll may follow.
    pub fn take_note<T>(&mut self, read: impl FnOnce(Peer, &[u8]) -> T) -> Option<T> {
        let held = self.note.take()?;
        // SAFETY: the frame is released only afterwards.
        let outcome = read(held.peer, unsafe { &*held.data });
        self.release(held);
        Some(outcome)
    }

    pub fn has_note(&self) -> bool {
        self.note.is_some()
    }

    #[cold]
    fn adopt_ring(&mut self, peer: Peer, marker: Frame) -> Result<()> {
        // SAFETY: the frame has not been released.
        let bytes = unsafe { bytes_of(marker) };
        let index = u64::from_ne_bytes(bytes.try_into().map_err(|_| overwritten(Corrupt))?);
        if let Some(place) = self.layout.ring_in(&self.segment, index) {
            // SAFETY: each ring is claimed and announced once, and the inbox keeps its segment.
            let ring = unsafe { ring::Reader::new(place.memory, place.shape) };
            let (number, doorbell) = (index as u32, self.host.doorbell(peer).ok());
            let mailboxes = self.mailboxes.of(peer);
            mailboxes.add(Home::Incoming, &self.segment, &place);
            self.sources.push(Source { ring, peer, number, doorbell, mailboxes });
            debug!("{peer} now sends through ring {index}");
        } else {
            info!(
                "no ring is left for {peer}, which stays in the shared queue: see btl_sm_fbox_max"
            );
        }
        Ok(())
    }

    #[inline(always)]
    fn release(&mut self, held: Held) {
        if let Some((index, len)) = held.source {
            let Source { ring, doorbell, mailboxes, .. } = &mut self.sources[index];
            if let Place::Mailbox(mailbox) = held.place {
                mailboxes.keep(mailbox);
            }
            // SAFETY: its oldest frame has that length, and is no longer read.
            if unsafe { ring.release(len) } {
                doorbell.inspect(|doorbell| doorbell.ring(&self.host));
            }
        }
        if let Place::Queue = held.place {
            self.release_in_queue(held.data.len());
        }
    }

    #[inline(never)]
    fn release_in_queue(&mut self, len: usize) {
        // SAFETY: this is the frame that it last gave, which is no longer read.
        unsafe { self.queue.release(len, |number| self.waiting.push(number)) };
        self.wake_waiting();
    }

    fn wake_waiting(&mut self) {
        if !self.waiting.is_empty() {
            let is_marked = |peer: &Peer| self.waiting.contains(&(peer.index() % MARKS));
            self.host.local_peers().into_iter().filter(is_marked).for_each(|it| self.host.wake(it));
            self.waiting.clear();
        }
    }

    /// Gives back the queue's memory, if much had come before the last call and little since.
    /// Mailboxes go likewise.
    pub fn release_if_idle(&mut self) {
        self.mailboxes.release_if_idle();
        let traffic = self.queue.traffic();
        let recent = traffic - std::mem::replace(&mut self.traffic_seen, traffic);
        if recent < LITTLE && traffic - self.traffic_released >= 4 * LITTLE {
            // SAFETY: the queue is empty, and shuts its writers out meanwhile.
            let clear = |part: Range<usize>| unsafe {
                self.segment.discard(QUEUE_START + part.start, part.len());
            };
            self.queue.while_empty(clear, |number| self.waiting.push(number));
            self.wake_waiting();
            if self.queue.traffic() > traffic {
                (self.traffic_seen, self.traffic_released) =
                    (self.queue.traffic(), self.queue.traffic());
            }
        }
    }
}

impl Source {
    /// Offers `first` and, if that is one line, up to `batch` such frames in all.
    #[inline(always)]
    fn deliver(
        &mut self,
        first: Frame,
        batch: &mut usize,
        host: &Host,
        to: &mut Delivery,
    ) -> Result<()> {
        let mut frames = [MaybeUninit::<btl::Frame>::uninit(); BATCH];
        let mut offered = 1;
        // SAFETY: frames are released only after their delivery, and `offered` are written.
        let is_told = unsafe {
            frames[0].write(bytes_of(first).into());
            let is_line = self.ring.is_line(first.len);
            while offered < (*batch).min(BATCH)
                && is_line
                && let Some(next) = self.ring.peek_line(offered, first.tag)
            {
                frames[offered].write(bytes_of(next).into());
                offered += 1;
            }
            let frames = slice::from_raw_parts(frames.as_ptr().cast(), offered);
            let taken = to.frames(self.peer, Client(first.tag), frames)?.clamp(1, offered);
            *batch = if taken < offered { taken } else { (*batch).max(2 * taken) };
            if is_line { self.ring.release_lines(taken) } else { self.ring.release(first.len) }
        };
        if is_told {
            self.doorbell.inspect(|doorbell| doorbell.ring(host));
        }
        Ok(())
    }
}

/// # Safety
/// The frame is not released while the result lives.
#[inline(always)]
unsafe fn bytes_of<'a>(frame: Frame) -> &'a [u8] {
    // SAFETY: by the contract above.
    unsafe { &*data_of(frame) }
}

#[inline(always)]
fn data_of(frame: Frame) -> *const [u8] {
    ptr::slice_from_raw_parts(frame.data, frame.len)
}

#[cold]
pub fn overwritten(_: Corrupt) -> Error {
    Class::INTERN
        .error("btl/sm found a frame that no rank can have sent")
        .because("a process of this node has overwritten the shared memory")
        .help("look for a stray pointer in the program, for example with valgrind")
}
