//! Things that happen inside a rank, kept for a tool until it can safely be told.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use mortise_abi::Context;
use rustix::time::{ClockId, clock_gettime};

/// Events that may wait at once. Later ones are only counted.
const CAPACITY: usize = 4096;

/// A type of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    MessageReceived,
    SendDrained,
    PeerContacted,
    SleepEnded,
}

/// What a tool is told of an [`EventType`].
pub struct Description {
    pub name: &'static str,
    pub help: &'static str,
    /// The names of its numbers.
    pub elements: &'static [&'static str],
    /// Whether each event belongs to a communicator.
    pub has_comm: bool,
}

impl EventType {
    pub const ALL: [Self; 4] =
        [Self::MessageReceived, Self::SendDrained, Self::PeerContacted, Self::SleepEnded];

    pub fn describe(self) -> Description {
        match self {
            Self::MessageReceived => Description {
                name: "pml_message_received",
                help: "All of a message has arrived in its receive buffer.",
                elements: &["source", "tag", "bytes"],
                has_comm: true,
            },
            Self::SendDrained => Description {
                name: "pml_send_drained",
                help: "A send that was given a request, rather than leaving at once, has ended.",
                elements: &["dest", "tag", "bytes"],
                has_comm: true,
            },
            Self::PeerContacted => Description {
                name: "btl_peer_contacted",
                help: "A transport was chosen for a process, named by its rank in the world.",
                elements: &["peer", "same_node"],
                has_comm: false,
            },
            Self::SleepEnded => Description {
                name: "mpi_sleep_ended",
                help: "A wait lasted so long that the rank slept, and it has woken.",
                elements: &["nanoseconds"],
                has_comm: false,
            },
        }
    }
}

/// One occurrence.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: EventType,
    /// By [`Event::now`].
    pub time: i64,
    /// That of its communicator, if its type has one.
    pub context: Option<Context>,
    /// Its elements, then zeros.
    pub numbers: [i64; 3],
}

impl Event {
    /// Nanoseconds on the clock of `MPI_Wtime`.
    pub fn now() -> i64 {
        let time = clock_gettime(ClockId::Monotonic);
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    }
}

/// The events that wait, oldest first, and how many of each type found no room.
#[derive(Default)]
pub struct Backlog {
    pub events: VecDeque<Event>,
    pub dropped: [u64; EventType::ALL.len()],
}

#[derive(Default)]
pub(crate) struct Events {
    wanted: Cell<[bool; EventType::ALL.len()]>,
    backlog: RefCell<Backlog>,
}

impl Events {
    /// Keeps the events of the types that are `wanted`, from now on.
    pub fn keep(&self, wanted: impl Fn(EventType) -> bool) {
        self.wanted.set(EventType::ALL.map(wanted));
    }

    pub fn are_wanted(&self) -> bool {
        self.wanted.get().contains(&true)
    }

    pub fn take(&self) -> Backlog {
        self.backlog.take()
    }

    pub fn raise(&self, kind: EventType, context: Option<Context>, numbers: [i64; 3]) {
        if !self.wanted.get()[kind as usize] {
            return;
        }
        let mut backlog = self.backlog.borrow_mut();
        match backlog.events.len() < CAPACITY {
            true => backlog.events.push_back(Event { kind, time: Event::now(), context, numbers }),
            false => backlog.dropped[kind as usize] += 1,
        }
    }
}
