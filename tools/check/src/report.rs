//! What came of one component.

use std::fmt;

use crate::case::Case;
use crate::protocol::{Contract, Subject, Verdict};
use crate::supervise::Fault;

/// A reason may hold a number, and so differ from case to case.
const MAX_REASONS: usize = 4;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Passed,
    /// Nothing failed, but the component declined every case of a contract.
    Unproven,
    Failed,
}

/// One component's results. It displays as a table and a conclusion.
pub struct Report {
    component: String,
    tolerance: f64,
    rows: Vec<Row>,
    failure: Option<Failure>,
}

struct Row {
    contract: Contract,
    passed: usize,
    passed_down: usize,
    is_offered: bool,
    /// The distinct reasons for declining.
    reasons: Vec<String>,
}

pub(crate) struct Failure {
    pub contract: String,
    pub case: String,
    pub fault: Fault,
    /// The case fails by itself.
    pub repeats: bool,
    pub command: String,
}

impl Report {
    pub(crate) fn new<'a>(
        subject: &Subject,
        contracts: impl Iterator<Item = &'a Contract>,
    ) -> Self {
        let row = |contract| Row {
            contract,
            passed: 0,
            passed_down: 0,
            is_offered: true,
            reasons: Vec::new(),
        };
        Self {
            component: subject.to_string(),
            tolerance: subject.tolerance,
            rows: contracts.cloned().map(row).collect(),
            failure: None,
        }
    }

    pub(crate) fn count(&mut self, case: &Case, verdict: Verdict) {
        let Some(row) = self.rows.iter_mut().find(|row| row.contract.name == case.contract) else {
            return;
        };
        row.passed_down += usize::from(matches!(verdict, Verdict::PassedDown));
        match verdict {
            Verdict::Passed | Verdict::PassedDown => row.passed += 1,
            Verdict::NotOffered => row.is_offered = false,
            Verdict::Declined(reason)
                if row.reasons.len() == MAX_REASONS || row.reasons.contains(&reason) => {}
            Verdict::Declined(reason) => row.reasons.push(reason),
        }
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        self.rows.retain(|row| row.passed > 0 && row.contract.name != failure.contract);
        self.failure = Some(failure);
    }

    pub fn grade(&self) -> Grade {
        let lacks = |row: &Row| row.contract.required && row.is_offered && row.passed == 0;
        match self.failure {
            Some(_) => Grade::Failed,
            None if self.passed() == 0 || self.rows.iter().any(lacks) => Grade::Unproven,
            None => Grade::Passed,
        }
    }

    fn passed(&self) -> usize {
        self.rows.iter().map(|row| row.passed).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, passed) = (&self.component, self.passed());
        let width = self.rows.iter().map(|row| row.contract.name.len()).max().unwrap_or(0);
        writeln!(f, "{name}")?;
        for row in &self.rows {
            write!(f, "  {:width$}  ", row.contract.name)?;
            match (row.passed, row.passed_down) {
                (0, _) if !row.is_offered => writeln!(f, "not offered")?,
                (0, _) => writeln!(f, "not run: {}", row.reasons.join("; "))?,
                (passed, 0) => writeln!(f, "{passed} passed")?,
                (passed, down) => writeln!(f, "{passed} passed, {down} with another component")?,
            }
        }
        if let Some(Failure { case, fault, repeats, command, .. }) = &self.failure {
            let note = if *repeats { "" } else { " (it passed when it was run again by itself)" };
            writeln!(f, "{name} FAILED\n  case:     {case}{note}")?;
            let text = fault.text.replace('\n', "\n            ");
            writeln!(f, "  because:  {text}\n  repeat:   {command}")?;
            let help = "add --debug to run it in one process, as under `gdb --args`";
            return if *repeats { writeln!(f, "  help:     {help}") } else { Ok(()) };
        }
        let cases = if passed == 1 { "case" } else { "cases" };
        let lack = match self.grade() {
            Grade::Passed if self.tolerance > 0.0 => {
                let tolerance = self.tolerance;
                return writeln!(
                    f,
                    "{name} passed {passed} {cases}, with a tolerance of {tolerance:e}"
                );
            }
            Grade::Passed => return writeln!(f, "{name} passed {passed} {cases}"),
            _ if passed == 0 => "it declined every case",
            _ => "it declined every case of a contract",
        };
        writeln!(f, "{name} is NOT PROVEN: {lack}")?;
        writeln!(f, "  help:     give it what it needs, with --mca or --launcher")
    }
}
