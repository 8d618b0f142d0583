//! What a file holds. Any change here, even of order, makes a new version of the format.

use serde::{Deserialize, Serialize};

/// Whose file it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub rank: u32,
    pub ranks: u32,
}

/// One thing that a rank did. Times are nanoseconds of processor time.
///
/// Functions, contexts and teams are each numbered from 0, as the file defines them. A `request` is
/// any number; starting it again means that the program has freed the earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// Defines a function's name.
    Function(String),
    /// Defines the context of a communicator's point-to-point messages.
    Context(u64),
    /// Defines the ranks of a communicator's collectives.
    Team(Team),
    /// After computing, the program calls a function, to which the following events belong. A call
    /// without any is a test that found nothing.
    Call { function: u32, computed: u64 },
    /// Starts a send to a rank of the world.
    Send { request: u32, envelope: Envelope, to: u32, bytes: u64, synchronous: bool },
    /// Starts a receive, whose source and tag are negative if they are wildcards.
    Receive { request: u32, envelope: Envelope },
    /// A probe has found this message.
    Probe(Envelope),
    /// Starts a collective.
    Collective { request: u32, team: u32, call: Collective },
    /// What a receive with a wildcard has matched.
    Matched { request: u32, source: i32, tag: i32 },
    /// A send or a receive has been withdrawn.
    Cancelled { request: u32 },
    /// The program learns that a request has ended.
    Wait { request: u32 },
    /// Something that the trace leaves out, and how often it happened.
    Omitted { what: String, count: u64 },
    /// After computing, the program finalizes.
    End { computed: u64 },
}

/// What a message is matched by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub context: u32,
    /// The sender's rank in its own group.
    pub source: i32,
    pub tag: i32,
}

/// A communicator, as its collectives see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Team {
    /// Equal on all its ranks.
    pub context: u64,
    pub local: Ranks,
    /// Empty unless it is an intercommunicator.
    pub remote: Ranks,
}

/// Ranks of the world in some order, as runs with a constant step: (first, step, length).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ranks(Vec<(u32, i32, u32)>);

impl Ranks {
    pub fn of(ranks: impl IntoIterator<Item = u32>) -> Self {
        let mut runs = Vec::new();
        for rank in ranks {
            match runs.last_mut() {
                Some((first, step, len @ 1)) => {
                    (*step, *len) = (rank.wrapping_sub(*first) as i32, 2)
                }
                Some((first, step, len)) if nth(*first, *step, *len) == rank => *len += 1,
                _ => runs.push((rank, 0, 1)),
            }
        }
        Self(runs)
    }

    /// So many ranks from `first` on.
    pub fn run(first: u32, len: u32) -> Self {
        Self(vec![(first, 1, len)])
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, _, len)| u64::from(*len)).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, step, len)| (0..len).map(move |n| nth(first, step, n)))
    }
}

fn nth(first: u32, step: i32, n: u32) -> u32 {
    first.wrapping_add(n.wrapping_mul(step as u32))
}

/// One rank's arguments to a collective.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    /// Its number in Open MPI's rule files.
    pub operation: u8,
    pub form: Form,
    pub root: Root,
    pub in_place: bool,
    pub send: Side,
    pub receive: Side,
    /// The bytes of one item of a reduction; else 1.
    pub item: u64,
    pub is_commutative: bool,
    /// Whether a reduction's operation is one of MPI's own.
    pub is_predefined: bool,
    /// In a neighbourhood collective, each edge's rank and tag.
    pub sources: Vec<(i32, u32)>,
    pub destinations: Vec<(i32, u32)>,
}

/// How the program asked for a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Blocking,
    Nonblocking,
    /// Ranks may start these in any order, so each start has a name that is equal on all.
    Persistent(u64),
}

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    None,
    Rank(u32),
    /// On an intercommunicator: `MPI_ROOT`, and `MPI_PROC_NULL`.
    Here,
    Beside,
}

/// The bytes of the blocks that a rank sends, or receives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Absent,
    /// Of each block, however many the operation has.
    Equal(u64),
    Listed(Vec<u64>),
}

impl Side {
    pub fn of(blocks: impl Iterator<Item = u64> + Clone) -> Self {
        let first = blocks.clone().next().unwrap_or(0);
        match blocks.clone().all(|block| block == first) {
            true => Self::Equal(first),
            false => Self::Listed(blocks.collect()),
        }
    }
}
