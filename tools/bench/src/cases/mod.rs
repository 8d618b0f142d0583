//! The calls and the data of each benchmark.

mod atomics;
mod files;
mod messages;
mod reductions;
mod rma;
mod transfers;

use std::time::{Duration, Instant};

use mortise_mpi::{Comm, Operation, Result};

use crate::measure::Control;
use crate::{Benchmark, Effort, OneSided};

/// One benchmark at one size. All ranks call each method, with a barrier before `run` and `verify`.
pub trait Case {
    /// Fills what is sent with the data of `round`, and poisons the receive buffers.
    fn prepare(&mut self, round: usize) -> Result<()>;

    /// Gives the time that counts on this rank.
    fn run(&mut self, iterations: usize) -> Result<Duration>;

    /// The first byte on this rank that is not as `round` should have left it.
    fn verify(&mut self, round: usize) -> Result<Option<usize>>;

    fn flow(&self) -> Flow {
        Flow::SINGLE
    }

    /// The component that carries it.
    fn via(&self) -> Result<String> {
        Ok(String::new())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// What one iteration does.
#[derive(Clone, Copy)]
pub struct Flow {
    /// How many operations follow one another in it.
    pub operations: usize,
    /// How many such series run side by side, if their rate is of interest.
    pub streams: Option<usize>,
}

impl Flow {
    const SINGLE: Self = Self { operations: 1, streams: None };
}

pub fn open<'a>(
    benchmark: Benchmark,
    comm: &'a Comm<'_>,
    control: &'a Control<'_>,
    bytes: usize,
    effort: &Effort,
) -> Result<Box<dyn Case + 'a>> {
    use OneSided::{Accumulate, CompareAndSwap, FetchAndOp};
    Ok(match benchmark {
        Benchmark::PointToPoint(kind) => Box::new(messages::Messages::new(comm, kind, bytes)?),
        Benchmark::Collective(operation, form) if operation.reduces() => {
            Box::new(reductions::Reduction::new(comm, control, operation, form, bytes)?)
        }
        Benchmark::Collective(operation, form) => {
            Box::new(transfers::Transfer::new(comm, control, operation, form, bytes)?)
        }
        Benchmark::OneSided(kind @ (Accumulate | FetchAndOp | CompareAndSwap)) => {
            Box::new(atomics::Atomics::new(comm, kind, bytes)?)
        }
        Benchmark::OneSided(kind) => Box::new(rma::Rma::new(comm, kind, bytes)?),
        Benchmark::Io(kind) => Box::new(files::Files::new(comm, kind, bytes, &effort.file)?),
    })
}

#[inline]
pub fn timed(iterations: usize, mut call: impl FnMut() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    (0..iterations).try_for_each(|_| call())?;
    Ok(start.elapsed())
}

/// Where some ranks can run ahead of the others, calls would overlap and seem quicker than any one
/// is. Those are timed one by one, with a barrier between.
#[inline]
fn timed_collective(
    control: &Control<'_>,
    operation: Operation,
    iterations: usize,
    mut call: impl FnMut() -> Result<()>,
) -> Result<Duration> {
    use Operation as O;
    match operation {
        O::BCAST | O::GATHER | O::GATHERV | O::SCATTER | O::SCATTERV => {}
        O::REDUCE | O::SCAN | O::EXSCAN => {}
        _ => return timed(iterations, call),
    }
    (0..iterations).map(|_| control.barrier().and_then(|()| timed(1, &mut call))).sum()
}

/// How many transfers of `bytes` are under way at once. Each has a buffer of its own.
fn in_flight(bytes: usize) -> usize {
    ((4 << 20) / bytes.max(1)).clamp(2, 64)
}
