//! What `tune` asks of the jobs that it starts. A request travels as an argument of the ranks, and
//! its answer as a line of rank 0's output, both in JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use mortise_plugin::ByteSize;
use mortise_runtime::coll::{Knobs, Tuning};
use serde::{Deserialize, Serialize};

/// The first argument of `mortise tune` as a rank.
pub const AS_RANK: &str = "--as-rank";
/// Starts the answer's line, among whatever components print.
pub const ANSWER: &str = "mortise-tune-answer ";

/// The algorithms that coll/tuned has beyond Open MPI's.
const NOT_IN_OPEN_MPI: &[&str] = &[
    "bine",
    "circulant",
    "forwarding",
    "k_bruck",
    "k_dissemination",
    "recursive_multiplying",
    "sparse",
    "swing",
];

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Gives a [`Layout`].
    Layout,
    /// Gives the seconds of each.
    Time(Vec<Workload>),
    /// Gives [`SearchResult`].
    Search(Search),
}

#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub ranks: usize,
    pub nodes: usize,
    /// Each btl in use, with a rank that rank 0 reaches through it.
    pub transports: Vec<(String, usize)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Workload {
    /// As `mortise bench` calls it.
    pub benchmark: String,
    /// For a collective, as rules count them.
    pub bytes: usize,
    /// If so, only rank 0 and this one take part.
    pub partner: Option<usize>,
}

/// For the fastest algorithm of one operation at each size.
#[derive(Serialize, Deserialize)]
pub struct Search {
    pub operation: String,
    /// With no knob set.
    pub choices: Vec<Choice>,
    /// By rising size.
    pub buckets: Vec<Bucket>,
    pub time: Duration,
    pub worthwhile_ratio: f64,
    /// The bytes by which sizes can differ.
    pub step: usize,
    pub ranks: usize,
}

/// What a rule can say to use.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Choice {
    pub component: String,
    pub algorithm: String,
    /// The algorithm's, within its component.
    pub number: i64,
    /// The knobs that it takes, by name. Zero leaves a value to the algorithm.
    pub knobs: BTreeMap<String, usize>,
}

/// A size to measure, and those that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    pub bytes: usize,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub from: usize,
    /// The first size beyond it, if there is one.
    pub below: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SearchResult {
    /// For the first buckets: as many as there was time for, and at least one.
    pub findings: Vec<Finding>,
    /// Every choice that ran.
    pub tried: BTreeSet<Choice>,
    /// Of algorithms that failed or gave wrong results.
    pub faults: Vec<String>,
}

/// What a search has found for one size.
#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// Its borders may have moved.
    pub bucket: Bucket,
    /// The fastest choice, and the ratio of its time to the baseline's.
    pub best: Option<(Choice, f64)>,
    pub proposal: Option<Proposal>,
}

/// A change that seemed worthwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub bucket: Bucket,
    pub choice: Choice,
    /// Of its time to the baseline's, in the search.
    pub ratio: f64,
    /// The fastest of Open MPI's algorithms, if that is worthwhile too.
    pub for_open_mpi: Option<Choice>,
}

impl Choice {
    /// Whether Open MPI has it, under the same number, and its rules can say it.
    pub fn is_in_open_mpi(&self) -> bool {
        self.component == "tuned"
            && !NOT_IN_OPEN_MPI.contains(&&*self.algorithm)
            && self.knob("radix") + self.knob("max_requests") == 0
    }

    /// As `component:algorithm`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.component, self.algorithm)
    }

    pub fn knob(&self, name: &str) -> usize {
        self.knobs.get(name).copied().unwrap_or(0)
    }

    /// The knobs that are set, with their values as a rule has them.
    pub fn settings(&self) -> impl Iterator<Item = (&str, String)> {
        self.knobs.iter().filter(|(_, value)| **value > 0).map(|(name, value)| match &**name {
            "segment" => (&**name, ByteSize(*value).to_string()),
            name => (name, value.to_string()),
        })
    }

    /// The same algorithm, with each tuning that `vary` makes of its own and of the knobs that it takes.
    pub fn varied<T: IntoIterator<Item = Tuning>>(
        &self,
        vary: impl FnOnce(Tuning, Knobs) -> T,
    ) -> Vec<Self> {
        let all = [Knobs::SEGMENT, Knobs::FANOUT, Knobs::RADIX, Knobs::MAX_REQUESTS].into_iter();
        let taken = all.filter(|knob| knob.names().all(|name| self.knobs.contains_key(name)));
        let own = Tuning::from_names(|name| self.knob(name));
        let with = |tuning: Tuning| {
            let knobs = tuning.by_name().into_iter().map(|(name, value)| (name.to_owned(), value));
            Self {
                knobs: knobs.filter(|(name, _)| self.knobs.contains_key(name)).collect(),
                ..self.clone()
            }
        };
        vary(own, taken.fold(Knobs::NONE, Knobs::and)).into_iter().map(with).collect()
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        self.settings().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// As in a rule; empty for all sizes.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (ByteSize(self.from), self.below.map(ByteSize)) {
            (ByteSize(0), None) => Ok(()),
            (ByteSize(0), Some(below)) => write!(f, "..{below}"),
            (from, None) => write!(f, "{from}.."),
            (from, Some(below)) => write!(f, "{from}..{below}"),
        }
    }
}
