//! Timing one benchmark at one size.

use std::path::PathBuf;
use std::time::Duration;

use mortise_mpi::{Comm, Datatype, Error, Result};
use serde::{Deserialize, Serialize};

use crate::Benchmark;
use crate::cases::{self, Case};

/// How long to measure. All ranks give the same.
#[derive(Clone, Debug)]
pub struct Effort {
    /// About how long all the samples take together. Warming up adds a quarter.
    pub time: Duration,
    /// How many batches of calls are timed.
    pub samples: usize,
    /// The calls in a batch, in place of as many as `time` allows.
    pub iterations: Option<usize>,
    /// Where I/O benchmarks make their file, and delete it again. It must not exist.
    pub file: PathBuf,
}

impl Default for Effort {
    fn default() -> Self {
        let file = "mortise-bench.tmp".into();
        Self { time: Duration::from_millis(50), samples: 7, iterations: None, file }
    }
}

/// The time of one benchmark at one size. It is the same on all ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    pub operation: String,
    /// Of one message, or of one rank's block.
    pub bytes: usize,
    /// The iterations in each sample.
    pub iterations: usize,
    /// The median of the samples.
    pub seconds: f64,
    /// For each batch, the mean seconds of an operation on the slowest rank.
    pub samples: Vec<f64>,
    /// For all ranks together, where that is what the benchmark is for.
    pub bytes_per_second: Option<f64>,
    pub messages_per_second: Option<f64>,
    /// The transport, the osc component or, from a [`Suite`](crate::Suite), the algorithm.
    pub via: String,
}

impl Benchmark {
    /// Measures it at the size that [fits](Self::fit) `bytes`. All ranks of `comm` call this.
    ///
    /// If any rank gets wrong data, all return an error, and can go on.
    pub fn measure(self, comm: &Comm<'_>, bytes: usize, effort: &Effort) -> Result<Measurement> {
        self.require_ranks(comm.size())?;
        let (bytes, control) = (self.fit(bytes), Control(comm.duplicate()));
        let measured = || {
            let mut case = cases::open(self, comm, &control, bytes, effort)?;
            let (flow, via) = (case.flow(), case.via()?);
            let (iterations, mut samples, wrong) = time_and_verify(&mut *case, &control, effort)?;
            case.close()?;
            if let Some((rank, byte)) = wrong {
                return Err(Error::other(format!("rank {rank} has wrong data at byte {byte}"))
                    .help("`--explain` shows the components that ran; `mortise check` tests one"));
            }
            samples.iter_mut().for_each(|sample| *sample /= flow.operations as f64);
            let mut sorted = samples.clone();
            sorted.sort_by(f64::total_cmp);
            let seconds = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
            let rate = flow.streams.map(|streams| streams as f64 / seconds);
            Ok(Measurement {
                operation: self.to_string(),
                bytes_per_second: rate.map(|rate| rate * bytes as f64),
                messages_per_second: rate,
                bytes,
                iterations,
                seconds,
                samples,
                via,
            })
        };
        measured().map_err(|error: Error| error.context(format!("{self} of {bytes} bytes")))
    }
}

/// A rank and a byte.
type Mismatch = Option<(usize, usize)>;

/// Gives the iterations of a batch, and each batch's seconds for one iteration.
fn time_and_verify(
    case: &mut dyn Case,
    control: &Control<'_>,
    effort: &Effort,
) -> Result<(usize, Vec<f64>, Mismatch)> {
    case.prepare(0)?;
    // Connections and lazy set-up belong to no sample.
    control.batch(case, 1)?;
    let count = effort.samples.max(1);
    let iterations = match effort.iterations {
        Some(iterations) => iterations.max(1),
        None => calibrate(case, control, effort.time / count as u32)?,
    };
    let sample = |_| Ok(control.batch(case, iterations)?.timed.as_secs_f64() / iterations as f64);
    let samples = (0..count).map(sample).collect::<Result<_>>()?;
    let wrong = control.first_mismatch(case.verify(0)?)?;
    // With new data: the result of an early call would hide a later call that moves nothing.
    case.prepare(1)?;
    control.batch(case, 1)?;
    Ok((iterations, samples, wrong.or(control.first_mismatch(case.verify(1)?)?)))
}

/// How many iterations take `goal`. Finding out warms up.
fn calibrate(case: &mut dyn Case, control: &Control<'_>, goal: Duration) -> Result<usize> {
    let mut iterations = 1;
    loop {
        let taken = control.batch(case, iterations)?.whole;
        if taken >= goal / 2 || iterations >= 1 << 24 {
            let scale = goal.div_duration_f64(taken.max(Duration::from_nanos(1))).min(2.0);
            return Ok(((iterations as f64 * scale) as usize).max(1));
        }
        iterations *= 2;
    }
}

/// The longest times that any rank took for a batch.
struct Batch {
    timed: Duration,
    /// With the pauses between calls.
    whole: Duration,
}

/// Keeps the ranks in step by plain messages, since a collective might be under test.
pub(crate) struct Control<'m>(Comm<'m>);

impl Control<'_> {
    /// The greatest of all ranks' values. No rank has it before all have called.
    pub fn allreduce_max<T: Datatype + Ord>(&self, mut value: T) -> Result<T> {
        let (rank, size) = (self.0.rank(), self.0.size());
        for distance in (0..size.next_power_of_two().ilog2()).map(|round| 1 << round) {
            let (ahead, behind) = ((rank + distance) % size, (rank + size - distance) % size);
            let mut theirs = [value];
            self.0.send_receive((&[value], ahead, 0), (&mut theirs, behind, 0))?;
            value = value.max(theirs[0]);
        }
        Ok(value)
    }

    pub fn barrier(&self) -> Result<()> {
        self.allreduce_max(0u8).map(drop)
    }

    fn batch(&self, case: &mut dyn Case, iterations: usize) -> Result<Batch> {
        self.barrier()?;
        let mut timed = Duration::ZERO;
        let whole = cases::timed(1, || case.run(iterations).map(|taken| timed = taken))?;
        let longest = |time: Duration| self.allreduce_max(time.as_nanos() as u64);
        let [timed, whole] = [longest(timed)?, longest(whole)?].map(Duration::from_nanos);
        Ok(Batch { timed, whole })
    }

    fn first_mismatch(&self, own: Option<usize>) -> Result<Mismatch> {
        let (inverted, byte) =
            self.allreduce_max(own.map_or((0, 0), |byte| (!self.0.rank(), byte)))?;
        Ok((inverted != 0).then_some((!inverted, byte)))
    }
}
