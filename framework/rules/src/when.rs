//! The calls that a rule matches.

use mortise_abi::coll::{CallShape, Form, Level, Operation, TeamShape};

/// Whole numbers from `min` to `max`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: u64,
    pub max: u64,
}

impl Range {
    /// Every number.
    pub const ALL: Self = Self { min: 0, max: u64::MAX };

    pub(crate) fn only(number: u64) -> Self {
        Self { min: number, max: number }
    }

    /// Reads `N`, `A..B`, `A..=B`, `A..` or `..B`, with `number` for the bounds.
    pub(crate) fn parse(text: &str, number: fn(&str) -> Option<u64>) -> Option<Self> {
        let Some((low, high)) = text.split_once("..") else {
            return number(text.trim()).map(Self::only);
        };
        let min = if low.trim().is_empty() { 0 } else { number(low.trim())? };
        let max = match high.trim().strip_prefix('=') {
            Some(last) => number(last.trim())?,
            None if high.trim().is_empty() => u64::MAX,
            None => number(high.trim())?.checked_sub(1)?,
        };
        Some(Self { min, max })
    }

    fn contains(self, number: u64) -> bool {
        (self.min..=self.max).contains(&number)
    }
}

impl Default for Range {
    fn default() -> Self {
        Self::ALL
    }
}

/// Conditions, all of which a call must meet. The default matches every call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct When {
    /// [`CallShape::bytes`].
    pub bytes: Range,
    /// The same, divided by the number of ranks.
    pub bytes_per_rank: Range,
    /// One item's bytes times the number of ranks: Open MPI's measure of a scan.
    pub item_times_ranks: Range,
    pub ranks: Range,
    /// Zero for any number of ranks.
    pub ranks_multiple_of: u32,
    pub nodes: Range,
    /// The mean, rounded up.
    pub ranks_per_node: Range,
    pub level: Option<Level>,
    pub form: Option<Form>,
}

impl When {
    /// Whether the call meets them.
    pub fn holds(&self, team: &TeamShape, call: &CallShape) -> bool {
        let (bytes, ranks) = (call.bytes as u64, u64::from(team.size.max(1)));
        self.bytes.contains(bytes)
            && self.bytes_per_rank.contains(bytes / ranks)
            && self.item_times_ranks.contains((call.item as u64).saturating_mul(ranks))
            && self.form.is_none_or(|form| form == call.form)
            && self.admits(team)
    }

    /// Whether the team meets those that do not concern the call.
    pub(crate) fn admits(&self, team: &TeamShape) -> bool {
        let (ranks, nodes) = (u64::from(team.size.max(1)), u64::from(team.nodes.max(1)));
        self.ranks.contains(ranks)
            && team.size.is_multiple_of(self.ranks_multiple_of.max(1))
            && self.nodes.contains(nodes)
            && self.ranks_per_node.contains(ranks.div_ceil(nodes))
            && self.level.is_none_or(|level| level == team.level)
    }

    /// These conditions, for the calls whose size as Open MPI measures it is in `size`.
    pub(crate) fn with_open_mpi_size(&self, operation: Operation, size: Range) -> Self {
        match operation {
            Operation::ALLGATHERV => Self { bytes_per_rank: size, ..*self },
            Operation::SCAN | Operation::EXSCAN => Self { item_times_ranks: size, ..*self },
            // It takes the size of these calls to be zero, so a rule is for all of them or for none.
            _ if operation.has_local_size() && size.min == 0 => self.clone(),
            _ if operation.has_local_size() => Self { ranks: Range::only(0), ..*self },
            _ => Self { bytes: size, ..*self },
        }
    }
}

pub(crate) const FORMS: [(&str, Form); 3] = [
    ("blocking", Form::Blocking),
    ("nonblocking", Form::Nonblocking),
    ("persistent", Form::Persistent),
];

pub(crate) const LEVELS: [(&str, Level); 3] = [
    ("global", Level::GLOBAL),
    ("intra_node", Level::INTRA_NODE),
    ("inter_node", Level::INTER_NODE),
];
