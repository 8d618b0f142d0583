//! What lies where in a process's segment: the count of claimed rings, the queue, the rings with
//! their mailboxes, and the slots of its transfers.

use mortise_ring::{Region, queue, ring};
use mortise_sdk::Segment;

use crate::mailbox;
use crate::params::SmParams;
use crate::transfer::{SLOTS, Slot};

/// What a frame holds beside `max_send_size` bytes of payload, for its client's header.
const HEADROOM: usize = 64;
pub const QUEUE_START: usize = 128;
pub const PAGE: usize = 4096;

/// A ring's mailboxes take about a quarter as much as its lane, and are no more than this.
const MOST_MAILBOXES: usize = 8;

/// Without lanes, the rings that are claimed after these have a quarter of the room, and no mailbox.
const FULL_RINGS: usize = 8;

/// A writer that waits for room in a queue marks its peer number there, modulo this.
pub const MARKS: usize = 256;

/// It is the same in all ranks that a job has on a node.
#[derive(Clone, Copy)]
pub struct Layout {
    pub queue: queue::Shape,
    /// Of the first [`FULL_RINGS`], and of the others.
    shapes: [ring::Shape; 2],
    pub rings: usize,
    /// Bytes of each ring's payload area. Without one, long frames go through the queue.
    pub lane: Option<usize>,
    /// How many follow a ring of each shape.
    mailboxes: [usize; 2],
    pub max_frame: usize,
}

/// A ring in a segment.
#[derive(Clone, Copy)]
pub struct RingPlace {
    pub memory: Region,
    pub offset: usize,
    pub shape: ring::Shape,
    /// The offset of its first mailbox, and how many it has.
    pub mailboxes: (usize, usize),
}

impl Layout {
    /// For a job that has `processes` on the node. What the budget has to spare is for other jobs.
    pub fn new(params: &SmParams, processes: usize) -> Self {
        let max_frame = params.max_send_size.0 + HEADROOM;
        let (records, max_short) = (params.fbox_size.0, params.fbox_inline_limit.0);
        let budget = params.lane_budget.0.min(params.node_budget.0 / processes.max(1));
        let affordable = budget / params.lane_size.0.max(1);
        let rings = params.fbox_max.min(affordable.max(processes.saturating_sub(1)));
        // Rings and queues round their sizes up to a power of two, and to two frames.
        let round_down = |size: usize| 1 << size.max(1).ilog2();
        let share = round_down(budget / rings.max(1));
        let lane = (share >= 2 * max_frame)
            .then(|| params.lane_size.0.clamp(2 * max_frame, share).next_power_of_two());
        let short =
            |records| ring::Shape::new(records, 0, max_short, max_short.clamp(HEADROOM, max_frame));
        let (shapes, queue) = match lane {
            Some(lane) => ([ring::Shape::new(records, lane, max_short, max_frame); 2], 0),
            None => ([short(records), short(records / 4)], round_down(budget / 2)),
        };
        let queue = queue::Shape::new(queue.max(params.queue_size.0), max_frame, MARKS);
        let mailboxes = match lane {
            _ if params.lane_size.0 == 0 => [0; 2],
            Some(lane) => [(lane / 4 / params.max_send_size.0).clamp(1, MOST_MAILBOXES); 2],
            None => [1, 0],
        };
        Self { queue, shapes, rings, lane, mailboxes, max_frame }
    }

    pub fn size(&self) -> usize {
        self.ring_start(self.rings) + SLOTS * size_of::<Slot>()
    }

    fn ring_start(&self, index: usize) -> usize {
        let [first, later] = [0, 1].map(|kind| {
            self.shapes[kind].size().next_multiple_of(PAGE)
                + self.mailboxes[kind] * mailbox::size(self.max_frame)
        });
        (QUEUE_START + self.queue.size()).next_multiple_of(PAGE)
            + index.min(FULL_RINGS) * first
            + index.saturating_sub(FULL_RINGS) * later
    }

    pub fn queue_in(&self, segment: &Segment) -> Region {
        Region::new(segment.address().wrapping_add(QUEUE_START))
    }

    /// Whether the ring numbered `index` has room for long frames.
    pub fn takes_long_frames(&self, index: u64) -> bool {
        self.lane.is_some() || self.mailboxes[usize::from(index >= FULL_RINGS as u64)] > 0
    }

    /// The ring numbered `index`, if there is one.
    pub fn ring_in(&self, segment: &Segment, index: u64) -> Option<RingPlace> {
        let index = usize::try_from(index).ok().filter(|index| *index < self.rings)?;
        let kind = usize::from(index >= FULL_RINGS);
        let (offset, shape) = (self.ring_start(index), self.shapes[kind]);
        Some(RingPlace {
            memory: Region::new(segment.address().wrapping_add(offset)),
            offset,
            shape,
            mailboxes: (offset + shape.size().next_multiple_of(PAGE), self.mailboxes[kind]),
        })
    }

    /// The first of the [`SLOTS`].
    pub fn slots_in(&self, segment: &Segment) -> *const Slot {
        segment.address().wrapping_add(self.ring_start(self.rings)).cast()
    }
}
