//! The search on times that a model gives. They are the same in every trial, and need no confirming.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use mortise_launcher::{Error, Result};
use mortise_mca::Mca;
use mortise_mpi::Operation;

use super::plan;
use super::protocol::{Bucket, Choice, Search, Span};
use super::search::{self, Stopwatch};

struct Model<'a> {
    baseline: f64,
    time: &'a mut dyn FnMut(&Choice) -> Result<f64>,
    known: BTreeMap<Choice, f64>,
    /// After it, no choice runs.
    error: Option<Error>,
}

impl Stopwatch for Model<'_> {
    fn baseline(&mut self, _: usize) -> mortise_mpi::Result<f64> {
        Ok(self.baseline)
    }

    fn choice(&mut self, choice: &Choice, _: usize) -> mortise_mpi::Result<Option<f64>> {
        if self.error.is_none() && !self.known.contains_key(choice) {
            match (self.time)(choice) {
                Ok(seconds) => self.known.extend([(choice.clone(), seconds)]),
                Err(error) => self.error = Some(error),
            }
        }
        Ok(self.known.get(choice).copied().filter(|_| self.error.is_none()))
    }

    fn elapsed(&mut self) -> mortise_mpi::Result<Duration> {
        Ok(Duration::ZERO)
    }
}

/// The fastest algorithm and knobs for calls of `bytes` on `ranks`, with their seconds, if they beat
/// the `baseline` by `min_gain`. `time` is asked once for each choice.
pub fn fastest(
    mca: &Rc<Mca>,
    (operation, bytes, ranks): (Operation, usize, usize),
    baseline: f64,
    min_gain: f64,
    time: &mut dyn FnMut(&Choice) -> Result<f64>,
) -> Result<Option<(Choice, f64)>> {
    let search = Search {
        operation: operation.to_string(),
        choices: plan::choices(mca, operation)?,
        buckets: vec![Bucket { bytes, span: Span { from: 0, below: None } }],
        time: Duration::ZERO,
        worthwhile_ratio: 1.0 / (1.0 + min_gain),
        step: plan::step(operation, ranks),
        ranks,
    };
    let mut model = Model { baseline, time, known: BTreeMap::new(), error: None };
    let found = search::run(&search, &mut model).map_err(|error| Error::new(error.to_string()))?;
    if let Some(error) = model.error {
        return Err(error);
    }
    let proposal = found.findings.into_iter().find_map(|finding| finding.proposal);
    Ok(proposal.map(|proposal| (proposal.choice, baseline * proposal.ratio)))
}
