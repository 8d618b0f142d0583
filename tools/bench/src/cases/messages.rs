//! Point-to-point benchmarks.

use std::time::Duration;

use mortise_mpi::{Comm, Result};

use super::{Case, Flow, in_flight, timed};
use crate::PointToPoint::{self, Bibandwidth, Latency, MessageRate};
use crate::pattern::{Pattern, blocks, buffer};

const DATA: i32 = 0;
const ACKNOWLEDGED: i32 = 1;

pub struct Messages<'a> {
    comm: Comm<'a>,
    kind: PointToPoint,
    /// `None` on a rank that takes no part.
    partner: Option<usize>,
    send: Vec<u8>,
    /// `burst` messages, or none if this rank only sends.
    receive: Vec<u8>,
    burst: usize,
    sends: bool,
    receives: bool,
}

impl<'a> Messages<'a> {
    pub fn new(comm: &Comm<'a>, kind: PointToPoint, bytes: usize) -> Result<Self> {
        let (rank, partner) = (comm.rank(), partner(kind, comm.rank(), comm.size()));
        let both_ways = matches!(kind, Latency | Bibandwidth);
        let sends = partner.is_some_and(|partner| both_ways || rank < partner);
        let receives = partner.is_some_and(|partner| both_ways || rank > partner);
        let burst = if kind == Latency { 1 } else { in_flight(bytes) };
        let (send, receive) = (buffer(1, bytes)?, buffer(burst * usize::from(receives), bytes)?);
        Ok(Self { comm: comm.duplicate(), kind, partner, send, receive, burst, sends, receives })
    }

    fn ping_pong(&mut self, partner: usize) -> Result<()> {
        if self.comm.rank() < partner {
            self.comm.send(&self.send, partner, DATA)?;
            self.comm.receive(&mut self.receive, partner, DATA).map(drop)
        } else {
            self.comm.receive(&mut self.receive, partner, DATA)?;
            self.comm.send(&self.send, partner, DATA)
        }
    }

    fn burst(&mut self, partner: usize) -> Result<()> {
        let Self { comm, send, receive, burst, sends, receives, .. } = self;
        comm.scope(|scope| {
            for block in blocks(receive, if *receives { *burst } else { 0 }, send.len()) {
                scope.receive(block, partner, DATA)?;
            }
            let count = if *sends { *burst } else { 0 };
            (0..count).try_for_each(|_| scope.send(send, partner, DATA).map(drop))
        })?;
        match (*sends, *receives) {
            (true, false) => comm.receive::<u8>(&mut [], partner, ACKNOWLEDGED).map(drop),
            (false, true) => comm.send::<u8>(&[], partner, ACKNOWLEDGED),
            _ => Ok(()),
        }
    }

    fn incoming(&self, round: usize) -> Pattern {
        Pattern::of(&[round, self.partner.unwrap_or(0)])
    }
}

/// The first rank and the last are the most likely to lie on different nodes.
fn partner(kind: PointToPoint, rank: usize, size: usize) -> Option<usize> {
    let (half, last) = (size / 2, size - 1);
    match kind {
        MessageRate => (rank < 2 * half).then(|| (rank + half) % (2 * half)),
        _ => (rank == 0 || rank == last).then_some(last - rank),
    }
}

impl Case for Messages<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        Pattern::of(&[round, self.comm.rank()]).fill(0, &mut self.send);
        let pattern = self.incoming(round);
        blocks(&mut self.receive, self.burst, self.send.len()).for_each(|b| pattern.poison(0, b));
        Ok(())
    }

    fn run(&mut self, iterations: usize) -> Result<Duration> {
        match (self.partner, self.kind) {
            (None, _) => Ok(Duration::ZERO),
            (Some(partner), Latency) => timed(iterations, || self.ping_pong(partner)),
            (Some(partner), _) => timed(iterations, || self.burst(partner)),
        }
    }

    fn verify(&mut self, round: usize) -> Result<Option<usize>> {
        let pattern = self.incoming(round);
        Ok(blocks(&mut self.receive, self.burst, self.send.len()).find_map(|b| pattern.check(0, b)))
    }

    fn flow(&self) -> Flow {
        let streams = match self.kind {
            Latency => return Flow { operations: 2, streams: None },
            Bibandwidth => 2,
            MessageRate => self.comm.size() / 2,
            PointToPoint::Bandwidth => 1,
        };
        Flow { operations: self.burst, streams: Some(streams) }
    }

    fn via(&self) -> Result<String> {
        let name = self.partner.map(|partner| self.comm.carrier_to(partner)).transpose()?;
        Ok(name.unwrap_or_default())
    }
}
