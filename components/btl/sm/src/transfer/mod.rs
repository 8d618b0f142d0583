//! Puts, gets and pulls, on which both ends may work.
//!
//! The *origin* chooses a [`Way`], cuts the data into *units*, and asks the *target* in a
//! [note](note::Note) to do its part. They share the units through a [`Slot`]. If one end stays
//! outside MPI, the other takes over what is left, by a direct copy. If a direct copy fails, the
//! transfer begins again in a pipeline, which needs nothing but frames.

mod memory;
mod note;
mod origin;
mod scattered;
mod slot;
mod streaks;
mod target;
mod way;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use mortise_ring::Corrupt;
use mortise_ring::single_copy::Identity;
use mortise_sdk::btl::{Done, Payload};
use mortise_sdk::{Buffer, Counter, Host, Peer, Result};

pub use self::memory::Key;
use self::memory::PeerMemory;
use self::note::Note;
pub use self::origin::Order;
use self::origin::Origin;
pub use self::scattered::Scattered;
pub use self::slot::{SLOTS, Slot, Slots};
use self::streaks::Streaks;
use self::target::Target;
use self::way::Way;
use crate::endpoint::{Addressee, Endpoint, Local};

/// How long an end may do nothing before the other takes over. It must exceed the time for a first
/// unit that is taken over, or two ranks that exchange data would keep each other at it.
const PATIENCE: Duration = Duration::from_micros(20);

/// A pipeline has this many units at least, unless they would be shorter than [`MIN_UNIT`].
const DEPTH: usize = 4;
const MIN_UNIT: usize = 8 << 10;

/// How many units go out before arrivals are looked at again.
const BURST: usize = 4;

/// The most bytes of one direct copy, beyond which the call's own cost no longer shows.
const STRIDE: usize = 1 << 20;

/// A registration that has lasted through this many transfers is a window's, and not a send's.
const LONGEST_SEND: u32 = 256;

/// How a transfer is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    len: usize,
    unit: usize,
    units: u32,
}

impl Cut {
    fn new(len: usize, unit: usize) -> Option<Self> {
        let units = (unit > 0).then(|| len.div_ceil(unit))?.try_into().ok()?;
        Some(Self { len, unit, units })
    }

    fn for_transfer(len: usize, max_unit: usize) -> Option<Self> {
        Self::new(len, len.div_ceil(DEPTH).next_multiple_of(4096).max(MIN_UNIT).min(max_unit))
    }

    /// Those of `count` units from `first` on.
    fn bytes(&self, first: u32, count: u32) -> Range<usize> {
        let at = |unit: usize| self.len.min(unit * self.unit);
        at(first as usize)..at(first as usize + count as usize)
    }

    /// The units of one direct copy: at most half, so that both ends get some.
    fn stride(&self) -> u32 {
        self.units.div_ceil(2).min((STRIDE / self.unit).max(1) as u32)
    }
}

/// Gives the nanoseconds that `work` took, or else zero.
#[inline(always)]
fn timed<T>(is_timed: bool, work: impl FnOnce() -> T) -> (T, u64) {
    let began = is_timed.then(Instant::now);
    (work(), began.map_or(0, |began| began.elapsed().as_nanos() as u64))
}

pub struct Counters {
    frames: Counter,
    bytes: Counter,
    by_kernel: Counter,
    mapped: Counter,
    /// By [`Way`].
    ways: [Counter; 4],
    taken_over: Counter,
}

impl Counters {
    fn new(host: &Host) -> Self {
        let ways = [
            ("copies_by_pipeline", "Large transfers that went through frames, in two copies"),
            ("copies_by_receiver", "Large transfers that their receiver or origin copied directly"),
            ("copies_by_sender", "Large transfers that their sender or target copied directly"),
            ("copies_by_both", "Large transfers of which each end copied a part directly"),
        ];
        Self {
            frames: host.counter("frames_sent", "Frames sent through shared memory"),
            bytes: host.counter("bytes_sent", "Bytes sent through shared memory"),
            by_kernel: host.counter("single_copy_bytes", "Bytes that the kernel copied"),
            mapped: host.counter(
                "mapped_bytes",
                "Bytes copied from or to a peer's memory from MPI_Alloc_mem",
            ),
            ways: ways.map(|(name, help)| host.counter(name, help)),
            taken_over: host.counter(
                "copies_taken_over",
                "Large transfers that one end finished without the other",
            ),
        }
    }

    #[inline(always)]
    pub fn count_frame(&self, len: usize) {
        self.frames.add(1);
        self.bytes.add(len as u64);
    }
}

/// What all links of this process have in common.
pub struct Common {
    pub local: Local,
    pub counters: Counters,
    /// The ends of transfers, not yet reported.
    pub finished: VecDeque<Done>,
    slots: Slots,
    is_crowded: bool,
    /// The newest registration if it is still open, and the transfers that have begun since.
    newest: Option<(u64, u32)>,
    registrations: u64,
    /// The open ones whose data has gaps.
    pub scattered: BTreeMap<u64, Buffer>,
    /// When a transfer last ended, from or to this process.
    last_end: Instant,
}

impl Common {
    pub fn new(local: Local, slots: Slots) -> Self {
        let (counters, is_crowded) = (Counters::new(&local.host), local.host.is_crowded());
        Self {
            local,
            counters,
            finished: VecDeque::new(),
            slots,
            is_crowded,
            newest: None,
            registrations: 0,
            scattered: BTreeMap::new(),
            last_end: Instant::now(),
        }
    }

    /// Gives a registration its number.
    pub fn register(&mut self) -> u64 {
        self.registrations += 1;
        self.newest = Some((self.registrations, 0));
        self.registrations
    }

    pub fn deregister(&mut self, id: u64) {
        self.newest.take_if(|(newest, _)| *newest == id);
        self.scattered.remove(&id);
        self.last_end = Instant::now();
    }

    /// Whether no core has time to spare. A rank that is sending too takes its peers to be receiving.
    fn is_busy(&self) -> bool {
        self.is_crowded || self.newest.is_some()
    }

    /// A rank that shares its core is given about as long as the kernel would need for all the bytes.
    fn patience(&self, len: usize) -> Duration {
        PATIENCE + Duration::from_nanos(if self.is_crowded { len as u64 / 4 } else { 0 })
    }
}

/// The means to reach one peer.
pub struct Channel {
    pub endpoint: Endpoint,
    peer: Peer,
    memory: PeerMemory,
    /// Notes for which there was no room.
    unsent: VecDeque<Note>,
}

impl Channel {
    /// Sends a note without data, now or later.
    fn post(&mut self, common: &mut Common, note: Note) {
        if note != Note::Late || self.unsent.back() != Some(&note) {
            self.unsent.push_back(note);
        }
        self.flush(common);
    }

    fn flush(&mut self, common: &mut Common) -> bool {
        let before = self.unsent.len();
        while let Some(header) = self.unsent.front().map(Note::encode)
            && self.endpoint.send(
                &mut common.local,
                Addressee::Btl,
                header.bytes(),
                &Payload::EMPTY,
            )
        {
            common.counters.count_frame(header.bytes().len());
            self.unsent.pop_front();
        }
        self.unsent.len() < before
    }
}

/// All that is kept for one peer.
pub struct Link {
    pub channel: Channel,
    origin: Origin,
    target: Target,
    pub streaks: Streaks,
}

impl Link {
    pub fn new(peer: Peer, endpoint: Endpoint, identity: Identity) -> Self {
        let channel =
            Channel { endpoint, peer, memory: PeerMemory::new(identity), unsent: VecDeque::new() };
        let (origin, target, streaks) = Default::default();
        Self { channel, origin, target, streaks }
    }

    /// # Safety
    /// As for `put`, `get` or `pull`.
    pub unsafe fn start(&mut self, common: &mut Common, order: Order) -> Result<()> {
        common.newest =
            common.newest.map(|(id, age)| (id, age + 1)).filter(|(_, age)| *age < LONGEST_SEND);
        // SAFETY: the same contract.
        unsafe { self.origin.start(&mut self.channel, common, order) }
    }

    /// Takes a note that the peer's btl has sent.
    pub fn on_note(&mut self, common: &mut Common, frame: &[u8]) -> Result<(), Corrupt> {
        let channel = &mut self.channel;
        match Note::decode(frame).ok_or(Corrupt)? {
            (Note::Request(request), _) => {
                match (request.released, request.way) {
                    (None, _) => {}
                    (Some(_), Way::Pipeline) => self.streaks.note_pipeline(request.cut.len),
                    (Some(_), _) => self.streaks.note_direct_copy(),
                }
                self.target.on_request(channel, common, request);
            }
            (Note::Unit { ticket, is_far }, data) => {
                self.origin.ways.is_far = is_far;
                self.origin.on_unit(ticket, data).ok_or(Corrupt)?;
            }
            (Note::Put { ticket, address, is_timed }, data) => {
                target::on_put(channel, common, ticket, address, data, is_timed);
            }
            (Note::Released(it), _) => {
                self.streaks.note_direct_copy();
                // SAFETY: the peer sends that once for each pull, unless this end has taken all its units.
                common.finished.push_back(unsafe { Done::new(channel.peer, it) })
            }
            (Note::Late, _) => self.origin.on_late(),
            (Note::Void, _) => {}
        }
        self.origin.conclude(channel, common);
        Ok(())
    }

    /// Does a few steps of what the peer may be waiting for. Returns whether there were any. While frames
    /// wait to be read it does one, so that each unit can leave in the mailbox of one that has come.
    pub fn serve(&mut self, common: &mut Common, has_arrivals: bool) -> bool {
        let channel = &mut self.channel;
        let mut step = || {
            channel.flush(common)
                | self.target.serve(channel, common)
                | self.origin.send_unit(channel, common)
        };
        (0..if has_arrivals { 1 } else { BURST }).take_while(|_| step()).count() > 0
    }

    /// Does a step of this end's own transfers that needs nothing of the peer.
    pub fn work_alone(&mut self, common: &mut Common) -> bool {
        let channel = &mut self.channel;
        self.origin.copy_units(channel, common) | self.origin.conclude(channel, common)
    }

    pub fn is_idle(&self) -> bool {
        self.is_flushed() && self.origin.is_idle() && self.target.is_idle()
    }

    pub fn is_flushed(&self) -> bool {
        self.channel.unsent.is_empty()
    }

    pub fn may_sleep(&self, common: &Common) -> bool {
        self.origin.may_sleep(common) && self.target.may_sleep()
    }
}
