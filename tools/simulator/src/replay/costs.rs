//! Where a replay's time went.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::{Operation, Outcome};

/// One call on one rank.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Span<'a> {
    pub rank: usize,
    pub function: &'a str,
    /// Those of its largest send or collective; of a collective, as rules measure them.
    pub bytes: u64,
    /// In modelled time, since the simulation began.
    pub start: Duration,
    pub took: Duration,
}

/// Some calls on all ranks, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    pub calls: u64,
    pub time: Duration,
}

impl Cost {
    pub(super) fn add(&mut self, time: Duration) {
        self.calls += 1;
        self.time += time;
    }
}

/// The figures of a replay. Sizes in its keys are rounded up to a power of two.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Replayed {
    /// Its rounds, messages and bytes are those of the collectives.
    pub outcome: Outcome,
    /// The computation of all ranks together.
    pub computed: Duration,
    /// By function and [size](Span::bytes).
    pub calls: BTreeMap<(Rc<str>, u64), Cost>,
    /// From the start of each collective until the program has seen its end.
    pub collectives: BTreeMap<(Operation, u64), Cost>,
}

impl Replayed {
    /// The share of the ranks' time that they spent in MPI.
    pub fn share_in_mpi(&self) -> f64 {
        let in_mpi = self.calls.values().map(|cost| cost.time).sum::<Duration>();
        if in_mpi.is_zero() { 0.0 } else { in_mpi.div_duration_f64(in_mpi + self.computed) }
    }

    pub(crate) fn with(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }
}

pub(super) fn size_class(bytes: u64) -> u64 {
    if bytes == 0 { 0 } else { bytes.next_power_of_two() }
}
