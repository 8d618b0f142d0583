//! Atomic updates, by the first rank in the last one's window. Each adds to counters there.

use std::time::Duration;

use mortise_mpi::op::Sum;
use mortise_mpi::{Comm, Lock, Result, Window};

use super::{Case, timed};
use crate::OneSided::{self, Accumulate, FetchAndOp};
use crate::pattern::{Pattern, buffer};

pub struct Atomics<'a> {
    window: Window<'a, u64>,
    kind: OneSided,
    /// `None` on all but the origin.
    target: Option<usize>,
    /// What an update adds to each counter.
    steps: Vec<u64>,
    updates: u64,
    /// An old value came back that was not the last one stored.
    misread: bool,
}

impl<'a> Atomics<'a> {
    pub fn new(comm: &Comm<'a>, kind: OneSided, bytes: usize) -> Result<Self> {
        let (rank, last, len) = (comm.rank(), comm.size() - 1, bytes / size_of::<u64>());
        let (steps, window) = (buffer(1, len)?, comm.window(&buffer((rank == last).into(), len)?)?);
        let target = (rank == 0).then_some(last);
        Ok(Self { window, kind, target, steps, updates: 0, misread: false })
    }
}

impl Case for Atomics<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        let pattern = Pattern::of(&[round]);
        self.steps
            .iter_mut()
            .enumerate()
            .for_each(|(index, step)| *step = pattern.small(index) + 1);
        (self.updates, self.misread) = (0, false);
        self.window.local(|counters| counters.fill(0))
    }

    fn run(&mut self, iterations: usize) -> Result<Duration> {
        let Self { window, kind, target, steps, updates, misread } = self;
        let mut done = *updates;
        *updates += iterations as u64;
        let Some(target) = *target else { return Ok(Duration::ZERO) };
        window.lock(Lock::Shared, target, |epoch| {
            timed(iterations, || {
                if *kind == Accumulate {
                    return epoch.accumulate(steps, Sum, target, 0).and(epoch.flush(target));
                }
                let (step, expected) = (steps[0], done * steps[0]);
                let old = match kind {
                    FetchAndOp => epoch.fetch_and_op(step, Sum, target, 0)?,
                    _ => epoch.compare_and_swap(expected, expected + step, target, 0)?,
                };
                *misread |= old != expected;
                done += 1;
                Ok(())
            })
        })
    }

    fn verify(&mut self, _round: usize) -> Result<Option<usize>> {
        let expected = self.steps.iter().map(|step| step * self.updates);
        let wrong = self.window.local(|all| all.iter().zip(expected).position(|(a, b)| *a != b))?;
        Ok(wrong.map(|index| index * size_of::<u64>()).or(self.misread.then_some(0)))
    }

    fn via(&self) -> Result<String> {
        Ok(format!("osc/{}", self.window.component()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.window.close()
    }
}
