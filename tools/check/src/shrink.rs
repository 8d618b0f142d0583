//! Makes a failing case as simple as it can be.

use mortise_plugin::Result;

use crate::Kit;
use crate::case::{Case, Dial};
use crate::protocol::{Subject, Work};
use crate::report::Failure;
use crate::suite::Suite;
use crate::supervise::{Fault, Symptom};

/// Each hang costs the whole timeout, so only this many more are waited for.
const MAX_HANGS: usize = 3;

struct Search<'a> {
    kit: &'a Kit,
    suite: &'a Suite,
    subject: &'a Subject,
    case: Case,
    fault: Fault,
    tried: Vec<Case>,
    hangs: usize,
    /// The case has failed in a process of its own.
    repeats: bool,
}

impl Kit {
    pub(crate) fn shrink(
        &self,
        suite: &Suite,
        subject: &Subject,
        case: &Case,
        fault: Fault,
    ) -> Result<Failure> {
        let dials = (suite.dials)(&case.contract);
        let (case, tried, repeats) = (case.clone(), Vec::new(), self.case.is_some());
        let mut search =
            Search { kit: self, suite, subject, case, fault, tried, hangs: 0, repeats };
        if self.case.is_none() {
            search.run(&dials)?;
        }
        let Search { case, fault, repeats, .. } = search;
        let text = case.text(&dials);
        let command = self.command_to_repeat(subject, repeats.then_some(&*text), fault.symptom);
        Ok(Failure { contract: case.contract, case: text, fault, repeats, command })
    }

    /// Without a `case` that fails by itself, it repeats the whole run.
    fn command_to_repeat(&self, subject: &Subject, case: Option<&str>, symptom: Symptom) -> String {
        let mut words =
            vec!["mortise".into(), "check".into(), self.setup.file.display().to_string()];
        let mut add = |more: &[&str]| words.extend(more.iter().map(|word| word.to_string()));
        add(&["--component", &subject.to_string()]);
        self.setup.settings.iter().for_each(|(name, value)| add(&["--mca", name, value]));
        if !self.launcher.is_empty() {
            add(&["--launcher", &quoted(&self.launcher)]);
        }
        if symptom == Symptom::Hang {
            add(&["--timeout", &self.timeout.as_secs().to_string()]);
        }
        match case {
            Some(case) => add(&["--case", case]),
            None => add(&["--seed", &self.seed.to_string(), "--cases", &self.cases.to_string()]),
        }
        quoted(&words)
    }
}

impl Search<'_> {
    fn run(&mut self, dials: &[Dial]) -> Result<()> {
        let (first, simplest) = (self.case.clone(), Case::simplest(&self.case.contract, dials));
        if self.attempt(simplest)? {
            return Ok(());
        }
        let mut is_simpler = self.attempt(first)?;
        while std::mem::take(&mut is_simpler) {
            for &dial in dials {
                let now = self.case.word(dial.0).to_owned();
                for word in dial.words().take_while(|word| *word != now) {
                    if self.attempt(self.case.with(dial, word))? {
                        is_simpler = true;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Moves on to `case` if it fails in the same way.
    fn attempt(&mut self, case: Case) -> Result<bool> {
        if self.hangs == MAX_HANGS || self.tried.contains(&case) {
            return Ok(false);
        }
        self.tried.push(case.clone());
        let work =
            Work::Cases { subject: self.subject.clone(), cases: vec![case.clone()], quota: 1 };
        let Some(fault) = self.kit.supervise((self.suite.launch)(&case), work)?.fault else {
            return Ok(false);
        };
        self.hangs += usize::from(fault.symptom == Symptom::Hang);
        let is_alike = fault.symptom == self.fault.symptom;
        if is_alike {
            (self.case, self.fault, self.repeats) = (case, fault, true);
        }
        Ok(is_alike)
    }
}

/// As a shell reads them. A case needs no quotes, though `shlex` would give it some.
fn quoted(words: &[String]) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./:,=".contains(letter);
    let quote = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => shlex::try_quote(word).unwrap_or_default().into_owned(),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
