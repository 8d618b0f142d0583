//! Makes a failing case as simple as it can be.

use std::collections::HashSet;

use mortise_plugin::Result;

use crate::Kit;
use crate::case::{Case, Dial};
use crate::protocol::{Subject, Work};
use crate::report::Failure;
use crate::suite::Suite;
use crate::supervise::{Fault, Symptom};

/// Each hang costs a timeout, so only this many more are waited for.
const MAX_HANGS: u32 = 4;

struct Search<'a> {
    kit: &'a Kit,
    suite: &'a Suite,
    subject: &'a Subject,
    case: Case,
    fault: Fault,
    tried: HashSet<Case>,
    hangs: u32,
    /// The case has failed again, apart from those that came before it at first.
    repeats: bool,
}

impl Kit {
    pub(crate) fn shrink(
        &self,
        suite: &Suite,
        subject: &Subject,
        case: Case,
        fault: Fault,
    ) -> Result<Failure> {
        let (dials, tried) = ((suite.dials)(&case.contract), HashSet::new());
        let mut search =
            Search { kit: self, suite, subject, case, fault, tried, hangs: 0, repeats: false };
        search.run(&dials)?;
        Ok(self.failure(suite, subject, search.case, search.fault, search.repeats))
    }

    /// Unless the case `repeats` by itself, the command repeats the whole run.
    pub(crate) fn failure(
        &self,
        suite: &Suite,
        subject: &Subject,
        case: Case,
        fault: Fault,
        repeats: bool,
    ) -> Failure {
        let text = case.text(&(suite.dials)(&case.contract));
        let mut words =
            vec!["mortise".into(), "check".into(), self.setup.file.display().to_string()];
        let mut add = |more: &[&str]| words.extend(more.iter().map(|word| word.to_string()));
        add(&["--component", &subject.to_string()]);
        self.setup.settings.iter().for_each(|(name, value)| add(&["--mca", name, value]));
        self.setup.tolerance.iter().for_each(|it| add(&["--tolerance", &format!("{it:e}")]));
        if !self.launcher.is_empty() {
            add(&["--launcher", &quoted(&self.launcher)]);
        }
        if fault.symptom == Symptom::Hang {
            add(&["--timeout", &self.setup.timeout.as_secs_f64().to_string()]);
        }
        if repeats {
            add(&["--case", &text]);
        } else {
            add(&["--seed", &self.seed.to_string()]);
            self.cases.iter().for_each(|count| add(&["--cases", &count.to_string()]));
        }
        Failure { contract: case.contract, case: text, fault, repeats, command: quoted(&words) }
    }
}

impl Search<'_> {
    fn run(&mut self, dials: &[Dial]) -> Result<()> {
        let (first, simplest) = (self.case.clone(), Case::simplest(&self.case.contract, dials));
        if self.attempt(vec![simplest.clone()])? {
            return Ok(());
        }
        // Most faults need one dial beside the ranks, and such a case is quick.
        let ranks = simplest.with("ranks", first.word("ranks"));
        let single = |dial: &Dial| ranks.with(dial.name, first.word(dial.name));
        let mut is_simpler =
            self.attempt(dials.iter().map(single).chain([first.clone()]).collect())?;
        while std::mem::take(&mut is_simpler) {
            for dial in dials {
                let words = dial.distinct_words();
                let simpler = words.iter().take_while(|word| *word != self.case.word(dial.name));
                let is_smaller = |case: &Case| {
                    let cost = self.suite.cost;
                    dial.range.is_none() || cost(case) <= cost(&self.case)
                };
                let cases = simpler.map(|word| self.case.with(dial.name, word)).filter(is_smaller);
                is_simpler |= self.attempt(cases.collect())?;
            }
        }
        Ok(())
    }

    /// Moves on to the first of `cases` that fails in the same way. They share a child where they can.
    fn attempt(&mut self, mut cases: Vec<Case>) -> Result<bool> {
        let Self { kit, suite, subject, .. } = *self;
        while self.hangs < MAX_HANGS {
            cases.retain(|case| !self.tried.contains(case) && (suite.cost)(case).is_some());
            let Some(launch) = cases.first().map(|case| suite.launch(case)) else { break };
            let batch = cases.iter().take_while(|case| suite.launch(case) == launch);
            let mut run = self.run_together(batch.cloned().collect())?;
            self.tried.extend(run.cases.values().chain(&cases[..1]).cloned());
            let (Some(mut fault), Some((index, case))) = (run.fault, run.cases.pop_last()) else {
                continue;
            };
            self.hangs += u32::from(fault.symptom == Symptom::Hang);
            // An earlier case may have left something behind, so it must fail alone too.
            if index > 0 && fault.symptom != Symptom::Hang {
                let work = Work::Cases { subject: subject.clone(), cases: vec![case.clone()] };
                let Some(alone) = kit.supervise(launch, work, &|| false)?.fault else { continue };
                fault = alone;
            }
            if fault.symptom == self.fault.symptom {
                (self.case, self.fault, self.repeats) = (case, fault, true);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run_together(&self, cases: Vec<Case>) -> Result<crate::supervise::Run> {
        let share = if self.fault.symptom == Symptom::Hang { MAX_HANGS + 1 } else { 1 };
        let (launch, subject) = (self.suite.launch(&cases[0]), self.subject.clone());
        let timeout = self.kit.setup.timeout / share;
        self.kit.supervise_within(timeout, launch, Work::Cases { subject, cases }, &|| false)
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
