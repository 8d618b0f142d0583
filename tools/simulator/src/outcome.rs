//! What a run showed.

use std::collections::BTreeSet;
use std::ops::Add;
use std::time::Duration;

use mortise_abi::coll::Operation;
use mortise_runtime::coll::Reason;

/// The figures of a run whose results were right. They cover all its calls together.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The longest chain of messages in which each was sent after the one before had arrived.
    pub rounds: usize,
    /// From the common start until the last rank ends; zero over the real btls. With payloads, copying
    /// and arithmetic are free.
    pub time: Duration,
    /// The few that have carried most, for their bandwidth.
    pub busiest_links: Vec<crate::LinkLoad>,
    /// Between ranks of one node.
    pub inside: Traffic,
    /// Between nodes.
    pub between: Traffic,
    /// How far all messages went, in ranks the shorter way round a ring.
    pub distance: usize,
    /// What each rank sent.
    pub sent: Vec<Traffic>,
    /// What each rank was sent.
    pub received: Vec<Traffic>,
    /// The algorithms that ran on any rank.
    pub ran: BTreeSet<Ran>,
    /// A hash of all results; zero without payloads.
    pub digest: u64,
}

/// Messages of the algorithms, and their data: no headers, acknowledgements or fragments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub messages: usize,
    pub bytes: usize,
}

/// An algorithm that ran.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Ran {
    /// It was a step of another collective.
    pub nested: bool,
    pub operation: Operation,
    /// `component:algorithm`.
    pub name: String,
    pub reason: Reason,
}

impl Outcome {
    /// The `component:algorithm` that ran the call. If one passed it down, both, joined by `+`.
    pub fn algorithm(&self) -> String {
        let outer = self.ran.iter().filter(|ran| !ran.nested);
        outer.map(|ran| &*ran.name).collect::<Vec<_>>().join("+")
    }

    /// All messages.
    pub fn total(&self) -> Traffic {
        self.inside + self.between
    }
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { messages: self.messages + other.messages, bytes: self.bytes + other.bytes }
    }
}
