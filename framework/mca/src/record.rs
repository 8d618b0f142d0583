//! The record of a selection: each component's priority, and whether it was chosen.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use mortise_plugin::Error;

use crate::{Setting, logging};

/// What became of a component.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is a candidate, and has not been asked.
    Eligible,
    /// It is in use.
    Chosen,
    /// It was asked, and gave this reason.
    Declined(String),
    /// Others came first.
    Outranked,
    /// A `^` list names it.
    Excluded,
    /// An include list does not name it.
    NotIncluded,
    /// Its priority is negative.
    Withdrawn,
    /// It could not be loaded or opened, for this reason.
    Failed(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Eligible => f.write_str("eligible"),
            Self::Chosen => f.write_str("chosen"),
            Self::Declined(reason) => write!(f, "declined: {reason}"),
            Self::Outranked => f.write_str("outranked"),
            Self::Excluded => f.write_str("excluded"),
            Self::NotIncluded => f.write_str("not included"),
            Self::Withdrawn => f.write_str("withdrawn"),
            Self::Failed(reason) => write!(f, "failed: {reason}"),
        }
    }
}

/// One component's part in a selection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bid {
    /// The component.
    pub name: String,
    /// `None` if it was not loaded.
    pub priority: Option<i32>,
    /// `None` if it is linked in.
    pub file: Option<PathBuf>,
    /// The setting that left it out or changed its priority.
    pub setting: Option<Setting>,
    /// What became of it.
    pub verdict: Verdict,
}

impl fmt::Display for Bid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(priority) = self.priority {
            write!(f, " (priority {priority})")?;
        }
        write!(f, " {}", self.verdict)?;
        self.setting.iter().try_for_each(|setting| write!(f, "; {setting}"))
    }
}

/// The whole of one selection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The framework.
    pub framework: &'static str,
    /// Its list of components, if one was given.
    pub list: Option<Rc<Setting>>,
    /// Every component: the candidates in order, then the rest by name.
    pub bids: Vec<Bid>,
    pub(crate) traced: bool,
}

impl Record {
    /// Notes what became of the component `name`.
    pub fn note(&mut self, name: &str, verdict: Verdict) {
        if let Some(index) = self.bids.iter().position(|bid| bid.name == name) {
            self.bids[index].verdict = verdict;
            self.trace(&self.bids[index]);
        }
    }

    /// The error for when no component could serve, with the reason of each.
    pub fn nobody(&self) -> Error {
        let framework = self.framework;
        let error = Error::other(format!("no {framework} component can be used"));
        if self.bids.is_empty() {
            return error
                .because("none was found")
                .help(format!("look for mca_{framework}_*.so on `mca_base_component_path`"));
        }
        let reasons: Vec<_> =
            self.bids.iter().map(|b| format!("{} {}", b.name, b.verdict)).collect();
        let error = error.because(reasons.join("\n"));
        let withdrawn = self.bids.iter().filter(|bid| bid.verdict == Verdict::Withdrawn);
        let settings = self.list.as_deref().into_iter().chain(withdrawn.flat_map(|b| &b.setting));
        error.asked_by(settings.map(Setting::to_string).collect::<Vec<_>>().join("\n"))
    }

    /// Logs where each component was found, and how it is ranked.
    pub(crate) fn trace_ranking(&self) {
        if self.bids.is_empty() {
            self.log(format_args!("found no component"));
        }
        for Bid { name, file, .. } in &self.bids {
            match file {
                Some(file) => self.log(format_args!("found {name} in {}", file.display())),
                None => self.log(format_args!("found {name}, which is linked in")),
            }
        }
        self.bids.iter().for_each(|bid| self.trace(bid));
    }

    fn trace(&self, bid: &Bid) {
        if !self.traced {
            return;
        }
        let chosen = self.bids.iter().filter(|other| other.verdict == Verdict::Chosen);
        let chosen: Vec<_> = chosen.map(|other| &*other.name).collect();
        match bid.verdict == Verdict::Outranked && !chosen.is_empty() {
            true => self.log(format_args!("{bid}; chose {} instead", chosen.join(", "))),
            false => self.log(format_args!("{bid}")),
        }
    }

    fn log(&self, text: fmt::Arguments<'_>) {
        tracing::info!(target: logging::ALWAYS, "{}: {text}", self.framework);
    }
}
