//! Kinds of calls, and what is known of each.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use mortise_sdk::coll::{CallShape, Choice, Form, Operation, TeamShape};
use mortise_sdk::{ByteSize, Context};
use serde::{Deserialize, Serialize};

/// Calls of fewer bytes fit a cache line, and are all alike.
const SMALL: usize = 64;

/// The calls that one race is about, and one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallKind {
    operation: u8,
    pub ranks: u32,
    pub nodes: u32,
    form: u8,
    /// Zero, or a power of two.
    least_bytes: usize,
}

impl CallKind {
    pub fn of(team: &TeamShape, call: &CallShape) -> Self {
        Self {
            operation: call.operation.index() as u8,
            ranks: team.size,
            nodes: team.nodes,
            form: match call.form {
                Form::Blocking => 0,
                Form::Nonblocking => 1,
                Form::Persistent => 2,
            },
            least_bytes: if call.bytes < SMALL { 0 } else { 1 << call.bytes.ilog2() },
        }
    }

    pub fn operation(self) -> Operation {
        Operation::ALL[usize::from(self.operation)]
    }

    /// As in a rule.
    pub fn form(self) -> &'static str {
        ["blocking", "nonblocking", "persistent"][usize::from(self.form)]
    }

    /// As in `iallreduce`.
    pub fn function(self) -> String {
        let [prefix, suffix] = [["", ""], ["i", ""], ["", "_init"]][usize::from(self.form)];
        format!("{prefix}{}{suffix}", self.operation())
    }

    pub fn bytes(self) -> RangeInclusive<usize> {
        self.least_bytes..=(2 * self.least_bytes).max(SMALL) - 1
    }

    /// As in a rule; `None` for a barrier.
    pub fn bytes_text(self) -> Option<String> {
        let below = ByteSize(self.bytes().end() + 1);
        match self.least_bytes {
            _ if self.operation() == Operation::BARRIER => None,
            0 => Some(format!("..{below}")),
            least => Some(format!("{}..{below}", ByteSize(least))),
        }
    }

    /// What the host counts its pinned calls under.
    pub fn label(self) -> u64 {
        let Self { operation, ranks, nodes, form, least_bytes } = self;
        let fields =
            [operation.into(), ranks.into(), nodes.into(), form.into(), least_bytes as u64];
        fields.into_iter().fold(Context(0), Context::derive).0 | 1
    }
}

/// The best that is known for a kind of call. Algorithms that it has not beaten are still to be tried.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lesson {
    /// The text of a `Choice`; empty if nothing is known.
    pub choice: String,
    /// Each as `component:algorithm`.
    pub beat: BTreeSet<String>,
}

impl Lesson {
    /// The choice without its knobs.
    pub fn name(&self) -> &str {
        self.choice.split(' ').next().unwrap_or_default()
    }

    /// Whether it names this algorithm, and sets only knobs that it takes.
    pub fn fits(&self, candidate: &Choice) -> bool {
        let mut knobs = self.choice.split(' ').filter_map(|word| Some(word.split_once('=')?.0));
        *candidate.name == *self.name()
            && knobs.all(|knob| candidate.knobs.names().any(|taken| taken == knob))
    }

    /// Of two lessons for one kind of call, the one with more of this is kept.
    pub fn weight(&self) -> usize {
        usize::from(!self.choice.is_empty()) + self.beat.len()
    }
}
