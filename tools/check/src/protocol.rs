//! What the kit and its children tell each other.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::explore::Goal;
use crate::suite::{Cost, Launch};

/// What is checked, and among which other components.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    /// The plugin.
    pub file: PathBuf,
    /// The installation.
    pub prefix: PathBuf,
    /// As if from `--mca`.
    pub settings: Vec<(String, String)>,
    /// By what part of its size a real result may be off, in place of what the component states.
    pub tolerance: Option<f64>,
    /// A case that takes longer has hung.
    pub timeout: Duration,
}

/// A child reads this from a file.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChildRequest {
    pub setup: Setup,
    /// For any files that it makes.
    pub scratch: PathBuf,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    /// Say what the plugin holds.
    ListComponents,
    /// Run these.
    Cases { subject: Subject, cases: Vec<Case> },
    /// Choose cases, and run them.
    Explore { subject: Subject, task: Task, seed: u64 },
}

/// What one child explores.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub launch: Launch,
    pub goal: Goal,
    /// Each with its budget.
    pub contracts: Vec<(String, Cost)>,
}

/// A component of the plugin.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub framework: String,
    pub name: String,
    pub contracts: Vec<Contract>,
    /// The full names of its parameters.
    pub parameters: BTreeSet<String>,
    /// By what part of its size a real result may be off.
    pub tolerance: f64,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.framework, self.name)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contract {
    pub name: String,
    /// The component does not pass unless it serves some case of it.
    pub required: bool,
}

impl Contract {
    /// Those that the words name.
    pub fn list(words: &str) -> Vec<Self> {
        let contract = |word: &str| Self { name: word.to_owned(), required: true };
        words.split_whitespace().map(contract).collect()
    }
}

/// How a case ended that did not fail.
#[derive(Serialize, Deserialize)]
pub(crate) enum Verdict {
    Passed,
    /// It passed, but the component may have left the work to another.
    PassedDown,
    /// The component did not take it, for this reason.
    Declined(String),
    /// It is about an ability that the component need not have, and has not.
    NotOffered,
}

impl Verdict {
    pub fn is_served(&self) -> bool {
        matches!(self, Self::Passed | Self::PassedDown)
    }
}

/// A line of a child's output, among whatever the plugin prints.
#[derive(Serialize, Deserialize)]
pub(crate) enum ChildMessage {
    Found(Subject),
    Warning(String),
    /// Cases are numbered as they begin.
    Began(usize, Case),
    Ended(usize, Verdict),
    Failed(String),
    /// All the work is done. A plugin that calls `exit(0)` has not passed.
    Finished,
}

impl ChildMessage {
    const MARK: &str = "mortise-check-note ";

    pub fn send(&self) {
        let json = serde_json::to_string(self).unwrap_or_default();
        let _kit_is_gone =
            std::io::stdout().write_all(format!("{}{json}\n", Self::MARK).as_bytes());
    }

    pub fn read(line: &str) -> Option<Self> {
        serde_json::from_str(line.split_once(Self::MARK)?.1).ok()
    }
}
