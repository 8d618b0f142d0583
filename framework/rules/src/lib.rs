//! Rule files say which collective algorithm runs when. Three formats are told apart by their
//! content: Mortise's TOML, and Open MPI's classic and JSON files.
//! The first rule that matches a call, and whose algorithm can serve it, wins.
//!
//! ```
//! let text = r#"
//!     version = 1
//!
//!     allreduce = [
//!         { bytes = "..4KiB", use = "recursive_doubling" },
//!         { bytes = "1MiB..", ranks = "4..=64", use = "segmented_ring", segment = "64KiB" },
//!         { nodes = "2..", use = "han:pipelined" },
//!     ]
//!
//!     [[bcast]]
//!     level = "inter_node"
//!     use = "knomial"
//!     radix = 8
//! "#;
//! let rules = mortise_rules::Rules::parse(text, "rules.toml", Some("tuned")).unwrap();
//! assert_eq!(rules.iter().count(), 4);
//! ```
//!
//! The conditions are `bytes`, `bytes_per_rank`, `ranks`, `ranks_multiple_of`, `nodes`,
//! `ranks_per_node`, `level` and `form`; the knobs are `segment`, `fanout`, `radix` and `max_requests`.
//! A range is written as in Rust.

#![forbid(unsafe_code)]

mod classic;
mod json;
mod native;
mod rule;
mod source;
mod when;

use std::path::Path;

use mortise_abi::coll::{CallShape, Operation, TeamShape};
use mortise_plugin::Result;

pub use self::rule::{Pick, Rule, set_knob};
use self::source::Source;
pub use self::when::{Range, When};

/// The version of our own format that this crate reads.
pub const FORMAT_VERSION: u32 = 1;

/// The rules of one file, in its order.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
enum Entry {
    Rule(Rule),
    /// Hides all later rules from the calls that it matches.
    Stop(Operation, When),
}

impl Entry {
    fn scope(&self) -> (Operation, &When) {
        match self {
            Self::Rule(rule) => (rule.operation, &rule.when),
            Self::Stop(operation, when) => (*operation, when),
        }
    }

    fn rule(&self) -> Option<&Rule> {
        match self {
            Self::Rule(rule) => Some(rule),
            Self::Stop(..) => None,
        }
    }
}

impl Rules {
    /// Reads rules in any format. `source` names the text in messages. `owner` is the component
    /// that a bare algorithm belongs to; with none, a bare word names a component.
    pub fn parse(text: &str, source: &str, owner: Option<&str>) -> Result<Self> {
        let source = Source::new(text.trim_start_matches('\u{feff}'), source, owner);
        let mut code = source.lines().map(|(_, line)| line.trim()).filter(|line| !line.is_empty());
        let entries = match code.clone().next() {
            None => Vec::new(),
            Some(first) if first.starts_with(['{', '/']) => json::parse(&source)?,
            Some(first) if classic::starts_with(first) => classic::parse(&source)?,
            Some(_) if code.any(|line| line.contains(['=', '['])) => native::parse(&source)?,
            Some(_) => classic::parse(&source)?,
        };
        Ok(Self { entries })
    }

    /// Reads a file, as [`Rules::parse`] does.
    pub fn load(path: &Path, owner: Option<&str>) -> Result<Self> {
        let name = path.display().to_string();
        let text = mortise_mca::read_text(path).map_err(|why| source::unreadable(&name, why))?;
        if text.trim().is_empty() {
            return Err(source::unreadable(&name, "it is empty"));
        }
        Self::parse(&text, &name, owner)
    }

    /// Every rule.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.entries.iter().filter_map(Entry::rule)
    }

    /// Whether the size of a call bears on which rules match it.
    pub fn depend_on_size(&self, team: &TeamShape, operation: Operation) -> bool {
        self.entries.iter().map(Entry::scope).any(|(own, when)| {
            let has_size = [when.bytes, when.bytes_per_rank] != [Range::ALL; 2];
            own == operation && has_size && when.admits(team)
        })
    }

    /// The rules that match a call, the strongest first.
    pub fn matching<'r>(
        &'r self,
        team: &TeamShape,
        call: &CallShape,
    ) -> impl Iterator<Item = &'r Rule> + use<'r> {
        let (team, call) = (*team, *call);
        let matches = move |entry: &&Entry| {
            let (operation, when) = entry.scope();
            operation == call.operation && when.holds(&team, &call)
        };
        self.entries.iter().filter(matches).map_while(Entry::rule)
    }
}
