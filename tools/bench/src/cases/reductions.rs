//! Collectives that sum doubles. Rank 0 is the root.

use std::time::Duration;

use mortise_mpi::op::Sum;
use mortise_mpi::{Collectives, Comm, Operation as O, Result};

use super::{Case, timed_collective};
use crate::Form;
use crate::measure::Control;
use crate::pattern::{Pattern, buffer};

pub struct Reduction<'a> {
    comm: &'a Comm<'a>,
    control: &'a Control<'a>,
    form: Form,
    call: Call,
}

struct Call {
    operation: O,
    send: Vec<f64>,
    receive: Vec<f64>,
    counts: Vec<usize>,
}

impl<'a> Reduction<'a> {
    pub fn new(
        comm: &'a Comm<'a>,
        control: &'a Control<'a>,
        operation: O,
        form: Form,
        bytes: usize,
    ) -> Result<Self> {
        let len = bytes / size_of::<f64>();
        let send = buffer(if scatters(operation) { comm.size() } else { 1 }, len)?;
        let call =
            Call { operation, send, receive: buffer(1, len)?, counts: vec![len; comm.size()] };
        Ok(Self { comm, control, form, call })
    }
}

fn scatters(operation: O) -> bool {
    matches!(operation, O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK)
}

/// An element is its rank's factor times its index's, so each rank can predict the sums.
fn rank_factor(round: usize, rank: usize) -> f64 {
    (Pattern::of(&[round, 0]).small(rank) + 1) as f64
}

fn index_factors(round: usize, start: usize) -> impl Iterator<Item = f64> {
    let pattern = Pattern::of(&[round, 1]);
    (start..).map(move |index| (pattern.small(index) + 1) as f64)
}

impl Call {
    #[inline]
    fn make<'b>(&'b mut self, on: &impl Collectives<'b>) -> Result<()> {
        let Self { operation, send, receive, counts } = self;
        match *operation {
            O::ALLREDUCE => on.allreduce(send, receive, Sum),
            O::REDUCE => on.reduce(send, receive, Sum, 0),
            O::SCAN => on.scan(send, receive, Sum),
            O::EXSCAN => on.exscan(send, receive, Sum),
            O::REDUCE_SCATTER => on.reduce_scatter((send, counts), receive, Sum),
            _ => on.reduce_scatter_block(send, receive, Sum),
        }
        .map(drop)
    }
}

impl Case for Reduction<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        let own = rank_factor(round, self.comm.rank());
        self.call
            .send
            .iter_mut()
            .zip(index_factors(round, 0))
            .for_each(|(item, place)| *item = own * place);
        self.call.receive.fill(0.0);
        Ok(())
    }

    fn run(&mut self, iterations: usize) -> Result<Duration> {
        let (comm, call) = (self.comm, &mut self.call);
        timed_collective(self.control, call.operation, iterations, || match self.form {
            Form::Blocking => call.make(comm),
            Form::Nonblocking => comm.scope(|scope| call.make(&scope)),
        })
    }

    fn verify(&mut self, round: usize) -> Result<Option<usize>> {
        let (rank, Call { operation, receive, .. }) = (self.comm.rank(), &self.call);
        // A rank that gets no result keeps its zeros, which are the sum of nobody's items.
        let summed = match *operation {
            O::REDUCE if rank > 0 => 0,
            O::SCAN => rank + 1,
            O::EXSCAN => rank,
            _ => self.comm.size(),
        };
        let total: f64 = (0..summed).map(|rank| rank_factor(round, rank)).sum();
        let index_factors =
            index_factors(round, if scatters(*operation) { rank * receive.len() } else { 0 });
        let wrong =
            receive.iter().zip(index_factors).position(|(item, place)| *item != total * place);
        Ok(wrong.map(|index| index * size_of::<f64>()))
    }
}
