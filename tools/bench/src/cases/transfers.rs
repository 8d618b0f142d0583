//! Collectives that only move data. Rank 0 is the root, and neighbours form a ring.

use std::time::Duration;

use mortise_mpi::{Axis, Collectives, Comm, Grid, Operation as O, Result};

use super::{Case, timed_collective};
use crate::Form;
use crate::measure::Control;
use crate::pattern::{Pattern, blocks, buffer};

/// The rank that a block comes from, and which of that rank's blocks it is.
type Label = [usize; 2];

pub struct Transfer<'a> {
    comm: &'a Comm<'a>,
    ring: Option<Grid<'a>>,
    control: &'a Control<'a>,
    form: Form,
    call: Call,
    sent: Vec<Label>,
    received: Vec<Label>,
}

struct Call {
    operation: O,
    bytes: usize,
    send: Vec<u8>,
    receive: Vec<u8>,
    /// `bytes`, for each rank or neighbour.
    counts: Vec<usize>,
}

impl<'a> Transfer<'a> {
    pub fn new(
        comm: &'a Comm<'a>,
        control: &'a Control<'a>,
        operation: O,
        form: Form,
        bytes: usize,
    ) -> Result<Self> {
        let (rank, size) = (comm.rank(), comm.size());
        let ring = match operation >= O::NEIGHBOR_ALLGATHER {
            true => comm.grid(&[Axis { len: size, periodic: true }])?,
            false => None,
        };
        let (sent, received) = labels(operation, rank, size);
        let call = Call {
            operation,
            bytes,
            send: buffer(sent.len(), bytes)?,
            receive: buffer(received.len(), bytes)?,
            counts: vec![bytes; if ring.is_some() { 2 } else { size }],
        };
        Ok(Self { comm, ring, control, form, call, sent, received })
    }
}

/// The blocks that `rank` sends, and those that it receives.
fn labels(operation: O, rank: usize, size: usize) -> (Vec<Label>, Vec<Label>) {
    let own_blocks = |count| (0..count).map(|block| [rank, block]).collect();
    let from_each = |count, block| (0..count).map(|source| [source, block]).collect();
    let at_root = if rank == 0 { size } else { 0 };
    let (below, above) = ((rank + size - 1) % size, (rank + 1) % size);
    match operation {
        O::BARRIER => (vec![], vec![]),
        O::BCAST => (vec![], vec![[0, 0]]),
        O::GATHER | O::GATHERV => (own_blocks(1), from_each(at_root, 0)),
        O::SCATTER | O::SCATTERV => (own_blocks(at_root), vec![[0, rank]]),
        O::ALLGATHER | O::ALLGATHERV => (own_blocks(1), from_each(size, 0)),
        O::ALLTOALL | O::ALLTOALLV | O::ALLTOALLW => (own_blocks(size), from_each(size, rank)),
        O::NEIGHBOR_ALLGATHER | O::NEIGHBOR_ALLGATHERV => {
            (own_blocks(1), vec![[below, 0], [above, 0]])
        }
        _ => (own_blocks(2), vec![[below, 1], [above, 0]]),
    }
}

impl Call {
    #[inline]
    fn make<'b>(&'b mut self, on: &impl Collectives<'b>) -> Result<()> {
        let Self { operation, bytes, send, receive, counts } = self;
        let (send, counts) = (&send[..], &counts[..]);
        let send_blocks = || (0..counts.len()).map(|block| send[block * *bytes..][..*bytes].into());
        let receive_blocks = |receive| blocks(receive, counts.len(), *bytes).map(Into::into);
        match *operation {
            O::BARRIER => on.barrier(),
            O::BCAST => on.bcast(receive, 0),
            O::GATHER => on.gather(send, receive, 0),
            O::GATHERV => on.gatherv(send, (receive, counts), 0),
            O::SCATTER => on.scatter(send, receive, 0),
            O::SCATTERV => on.scatterv((send, counts), receive, 0),
            O::ALLGATHER => on.allgather(send, receive),
            O::ALLGATHERV => on.allgatherv(send, (receive, counts)),
            O::ALLTOALL => on.alltoall(send, receive),
            O::ALLTOALLV => on.alltoallv((send, counts), (receive, counts)),
            O::ALLTOALLW => on.alltoallw(send_blocks(), receive_blocks(receive)),
            O::NEIGHBOR_ALLGATHER => on.neighbor_allgather(send, receive),
            O::NEIGHBOR_ALLGATHERV => on.neighbor_allgatherv(send, (receive, counts)),
            O::NEIGHBOR_ALLTOALL => on.neighbor_alltoall(send, receive),
            O::NEIGHBOR_ALLTOALLV => on.neighbor_alltoallv((send, counts), (receive, counts)),
            _ => on.neighbor_alltoallw(send_blocks(), receive_blocks(receive)),
        }
        .map(drop)
    }
}

fn labelled<'b>(
    data: &'b mut [u8],
    labels: &[Label],
    bytes: usize,
    round: usize,
) -> impl Iterator<Item = (&'b mut [u8], Pattern)> {
    let patterns = labels.iter().map(move |[source, block]| Pattern::of(&[round, *source, *block]));
    blocks(data, labels.len(), bytes).zip(patterns)
}

impl Case for Transfer<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        let Call { operation, bytes, send, receive, .. } = &mut self.call;
        let broadcasts = *operation == O::BCAST && self.comm.rank() == 0;
        for (block, pattern) in labelled(send, &self.sent, *bytes, round) {
            pattern.fill(0, block);
        }
        for (block, pattern) in labelled(receive, &self.received, *bytes, round) {
            if broadcasts { pattern.fill(0, block) } else { pattern.poison(0, block) }
        }
        Ok(())
    }

    fn run(&mut self, iterations: usize) -> Result<Duration> {
        let (comm, call) = (self.ring.as_deref().unwrap_or(self.comm), &mut self.call);
        timed_collective(self.control, call.operation, iterations, || match self.form {
            Form::Blocking => call.make(comm),
            Form::Nonblocking => comm.scope(|scope| call.make(&scope)),
        })
    }

    fn verify(&mut self, round: usize) -> Result<Option<usize>> {
        let bytes = self.call.bytes;
        let mut blocks = labelled(&mut self.call.receive, &self.received, bytes, round).enumerate();
        Ok(blocks
            .find_map(|(index, (block, pattern))| Some(index * bytes + pattern.check(0, block)?)))
    }
}
