//! What a rank adds to its [`Page`](crate::page::Page) once a wait has turned slow.

use serde::{Deserialize, Serialize};

use crate::page::Call;

/// Milliseconds on a clock that all processes of a machine share.
pub fn now() -> u64 {
    crate::profile::now() / 1_000_000
}

/// All that a rank waits for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    /// When, by [`now`].
    pub written: u64,
    /// For how many milliseconds before that nothing had arrived or left.
    pub quiet: u64,
    /// Other threads may still act while these wait.
    pub threads: bool,
    /// One for each waiting thread, or one for a rank that polls.
    pub waits: Vec<Wait>,
    /// The first messages that no receive has taken.
    pub unmatched: Vec<Message>,
    pub comms: Vec<Comm>,
    /// The worlds that [`Run`]s refer to.
    pub worlds: Vec<World>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum World {
    /// The rank's own, by its launcher's name for it.
    Named(String),
    /// Another, by the number on the pages of its ranks.
    Numbered(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub call: Call,
    /// When it began, by [`now`].
    pub since: u64,
    pub need: Need,
    pub operations: Vec<Operation>,
    /// How many further operations are left out.
    pub more: usize,
}

/// What a wait needs of its operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    All,
    Any,
    /// Not known, so the list has every operation in flight.
    Unknown,
    /// As `Unknown`, for a rank that tests repeatedly instead of blocking.
    Polling,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Send(Message),
    Receive(Message),
    Probe(Message),
    /// The `number`th collective in `context`, as counted on the page.
    Collective {
        comm: usize,
        name: String,
        context: u64,
        number: u64,
    },
    Other {
        comm: usize,
    },
}

/// A message, or a pattern for one, in which `None` is a wildcard.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Message {
    /// An index into [`Detail::comms`].
    pub comm: usize,
    /// The rank at the other end.
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comm {
    /// Equal on all its ranks.
    pub context: u64,
    pub name: String,
    pub local: Vec<Run>,
    /// Empty unless it is an intercommunicator.
    pub remote: Vec<Run>,
}

/// Members of a group whose ranks in their world are evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// An index into [`Detail::worlds`].
    pub world: usize,
    first: u32,
    /// Added with wrapping, so it can be negative.
    step: u32,
    len: u32,
}

impl Run {
    /// Compresses a list of (world, rank).
    pub fn fold(members: impl IntoIterator<Item = (usize, u32)>) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for (world, rank) in members {
            match runs.last_mut().filter(|run| run.world == world) {
                Some(run) if run.len == 1 => {
                    (run.step, run.len) = (rank.wrapping_sub(run.first), 2)
                }
                Some(run) if run.at(run.len) == rank => run.len += 1,
                _ => runs.push(Self { world, first: rank, step: 1, len: 1 }),
            }
        }
        runs
    }

    fn at(&self, index: u32) -> u32 {
        self.first.wrapping_add(self.step.wrapping_mul(index))
    }

    pub fn ranks(self) -> impl Iterator<Item = u32> {
        (0..self.len).map(move |index| self.at(index))
    }
}

#[cfg(test)]
mod tests {
    use super::Run;

    #[test]
    fn runs_unfold_to_what_was_folded() {
        let members = [(0, 9), (0, 6), (0, 3), (0, 4), (1, 0), (1, 1), (1, 2)];
        let runs = Run::fold(members);
        let unfolded = runs.iter().flat_map(|run| run.ranks().map(|rank| (run.world, rank)));
        assert_eq!((runs.len(), unfolded.collect::<Vec<_>>()), (3, members.into()));
    }
}
