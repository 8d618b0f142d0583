//! The conformance kit: it holds each component of a plugin to the contract of its framework.
//!
//! A framework's *suite* has *contracts*, such as one algorithm or "back-pressure". A *case* is a
//! contract with a value for each of its parameters, or *dials*. The explorer chooses cases that cover
//! the values and their pairs, and a failing one is shrunk by giving its dials simpler values.
//!
//! The plugin is loaded only in child processes, so the kit survives whatever it does. There a
//! broken contract is a panic, which ends the process on the spot: nothing that a transfer may
//! still point to is freed.

mod addon;
pub mod btl;
mod case;
mod child;
mod coll;
mod crash;
mod data;
mod debug;
mod explore;
mod harness;
mod io;
mod network;
mod op;
mod osc;
mod pmi;
pub mod pml;
mod protocol;
mod report;
mod schedule;
mod shrink;
mod suite;
mod supervise;
mod topo;

use std::path::PathBuf;

pub use child::serve;
use mortise_plugin::{Error, Result};
pub use protocol::Setup;
pub use report::{Grade, Report};

use crate::case::Case;
use crate::protocol::{Subject, Work};
use crate::suite::{Launch, Suite};

/// A run of the kit.
pub struct Kit {
    pub setup: Setup,
    /// The `mortise` program. `PROGRAM check --child FILE` must call [`serve`].
    pub program: PathBuf,
    /// The words that start ranks, in place of `PROGRAM run`.
    pub launcher: Vec<String>,
    /// Only the component of this name.
    pub component: Option<String>,
    /// Only the case that has this text.
    pub case: Option<String>,
    /// How many cases of each contract the component must serve, in place of the suite's budget.
    pub cases: Option<usize>,
    pub seed: u64,
}

impl Kit {
    /// Checks each component, and shows its report as soon as it is done. Gives the worst grade.
    pub fn run(&self, mut show: impl FnMut(&Report)) -> Result<Grade> {
        let survey = self.supervise(Launch::Alone, Work::ListComponents, &|| false)?;
        if let Some(fault) = survey.fault {
            return Err(self.cannot_check().because(fault.text));
        }
        let mut worst = Grade::Passed;
        for subject in self.wanted(survey.subjects)? {
            let suite = Suite::of(&subject.framework)?;
            let report = match &self.case {
                Some(text) => self.check_case(suite, &subject, text)?,
                None => self.check(suite, &subject)?,
            };
            show(&report);
            worst = worst.max(report.grade());
        }
        Ok(worst)
    }

    fn cannot_check(&self) -> Error {
        Error::other(format!("cannot check {}", self.setup.file.display()))
    }

    /// Those that the user has asked for.
    fn wanted(&self, mut subjects: Vec<Subject>) -> Result<Vec<Subject>> {
        let all: Vec<_> = subjects.iter().map(Subject::to_string).collect();
        if let Some(wanted) = &self.component {
            subjects.retain(|subject| [&subject.name, &subject.to_string()].contains(&wanted));
        }
        let cannot = self.cannot_check();
        match (&subjects[..], &self.component) {
            ([], None) => Err(cannot.because("it holds no component of MPI's frameworks")),
            ([], Some(name)) => Err(cannot
                .because(format!("it holds no component `{name}`"))
                .help(format!("it holds {}", all.join(", ")))),
            _ => Ok(subjects),
        }
    }

    fn check_case(&self, suite: &Suite, subject: &Subject, text: &str) -> Result<Report> {
        let case = suite.read_case(subject, text)?;
        let contracts = subject.contracts.iter().filter(|it| it.name == case.contract);
        let mut report = Report::new(subject, contracts);
        let work = Work::Cases { subject: subject.clone(), cases: vec![case.clone()] };
        let run = self.supervise(suite.launch(&case), work, &|| false)?;
        run.verdicts.into_values().for_each(|verdict| report.count(&case, verdict));
        if let Some(fault) = run.fault {
            report.fail(self.failure(suite, subject, case, fault, true));
        }
        Ok(report)
    }
}

impl Suite {
    fn read_case(&self, subject: &Subject, text: &str) -> Result<Case> {
        /// More would take hours, or all memory.
        const LARGEST: usize = 60_000_000;
        let case = Case::parse(text, &subject.contracts, self.dials)?;
        let refusal = Error::other(format!("cannot run the case `{text}`"));
        match (self.cost)(&case) {
            None => {
                Err(refusal.because("its values do not go together, such as `op` and `element`"))
            }
            Some(LARGEST..) => Err(refusal.because("it is too large").help("give it less data")),
            Some(_) => Ok(case),
        }
    }
}

/// For the checks that report by panicking.
fn must<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}
