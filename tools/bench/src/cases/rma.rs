//! Puts and gets, by the first rank in the last one's window.

use std::time::Duration;

use mortise_mpi::{Comm, Lock, Result, Window};

use super::{Case, Flow, in_flight, timed};
use crate::OneSided::{self, Get, GetBandwidth, Put, PutBandwidth};
use crate::pattern::{Pattern, blocks, buffer};

pub struct Rma<'a> {
    window: Window<'a, u8>,
    kind: OneSided,
    /// Empty on all but the origin, as the window is on all but the target.
    own: Vec<u8>,
    /// `None` on all but the origin.
    target: Option<usize>,
    bytes: usize,
    burst: usize,
}

impl<'a> Rma<'a> {
    pub fn new(comm: &Comm<'a>, kind: OneSided, bytes: usize) -> Result<Self> {
        let (rank, last) = (comm.rank(), comm.size() - 1);
        let burst = if matches!(kind, Put | Get) { 1 } else { in_flight(bytes) };
        let on = |holder| buffer(if rank == holder { burst } else { 0 }, bytes);
        let (own, window) = (on(0)?, comm.window(&on(last)?)?);
        Ok(Self { window, kind, own, target: (rank == 0).then_some(last), bytes, burst })
    }

    fn puts(&self) -> bool {
        matches!(self.kind, Put | PutBandwidth)
    }
}

impl Case for Rma<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        let (pattern, puts) = (Pattern::of(&[round]), self.puts());
        let set_up = |data: &mut [u8], is_source: bool| {
            if is_source { pattern.fill(0, data) } else { pattern.poison(0, data) }
        };
        set_up(&mut self.own[..], puts);
        self.window.local(|part| set_up(part, !puts))
    }

    fn run(&mut self, iterations: usize) -> Result<Duration> {
        let Self { ref mut window, ref mut own, kind, target, bytes, burst } = *self;
        let Some(target) = target else { return Ok(Duration::ZERO) };
        if matches!(kind, Put | Get) {
            return window.lock(Lock::Shared, target, |epoch| match kind {
                Put => timed(iterations, || epoch.write(own, target, 0)),
                _ => timed(iterations, || epoch.read(own, target, 0)),
            });
        }
        timed(iterations, || {
            window.lock(Lock::Shared, target, |epoch| {
                blocks(own, burst, bytes).enumerate().try_for_each(|(index, block)| match kind {
                    GetBandwidth => epoch.get(block, target, index * bytes),
                    _ => epoch.put(block, target, index * bytes),
                })
            })
        })
    }

    fn verify(&mut self, round: usize) -> Result<Option<usize>> {
        let pattern = Pattern::of(&[round]);
        Ok(self.window.local(|part| pattern.check(0, part))?.or(pattern.check(0, &self.own)))
    }

    fn flow(&self) -> Flow {
        Flow { operations: self.burst, streams: (self.burst > 1).then_some(1) }
    }

    fn via(&self) -> Result<String> {
        Ok(format!("osc/{}", self.window.component()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.window.close()
    }
}
