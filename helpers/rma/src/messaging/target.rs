//! This rank as the target of one origin's requests.
//!
//! Invariant: a record touches the window only after `serve` has found all its runs in the node's
//! regions, and their sum equal to its length. Each of its other buffers is exactly that long, and
//! lies in the request or the reply, which stay as they are meanwhile.

use mortise_sdk::osc::{Access, Action, SiteRef};
use mortise_sdk::{Buffer, Reduction, Result};

use super::wire::{self, Kind, Reader, Record};
use crate::node::Node;
use crate::regions::Refusal;

#[derive(Default)]
pub struct Target {
    /// Requests that have been carried out.
    pub served: u64,
    /// The current access failed its check, so its records are passed over.
    refusing: bool,
    /// Not yet told to the origin.
    pub refusal: Option<Refusal>,
}

/// What serving needs, whoever the origin is.
pub struct Server {
    site: SiteRef,
    /// The last operation that was asked for.
    reduction: Reduction,
    /// Scattered elements, packed.
    gathered: Vec<u8>,
}

impl Server {
    pub fn new(site: &SiteRef) -> Self {
        Self { site: site.clone(), reduction: Reduction::NONE, gathered: Vec::new() }
    }

    /// Carries out a request's records, and appends what they fetch to `reply`. The caller holds
    /// the update lock if any is atomic.
    pub fn serve(
        &mut self,
        node: &Node,
        target: &mut Target,
        mut request: Reader<'_>,
        reply: &mut Vec<u8>,
    ) -> Result<()> {
        let mut region = 0..0;
        while !request.0.is_empty() {
            let record = request.record()?;
            target.refusing &= record.kind != Kind::FirstCheck;
            let (mut total, mut count) = (0, 0);
            record.runs().for_each(|(start, len)| {
                (total, count) = (total + len, count + 1);
                if !target.refusing && !node.regions.hold_near(start, len as u64, &mut region) {
                    let refusal =
                        Refusal { start, len: len as u64, attached: node.regions.bytes() };
                    (target.refusing, target.refusal) = (true, target.refusal.or(Some(refusal)));
                }
            });
            if total != record.len {
                return Err(wire::malformed());
            }
            if record.fetches {
                reply.push((!target.refusing).into());
            }
            if let (Kind::Move(action), false) = (record.kind, target.refusing) {
                let access = self.access(action, &record, reply)?;
                // SAFETY: the runs lie in the window, and the access's buffers in the two frames.
                unsafe { self.execute(&access, &record, node.own().base, count) };
            }
        }
        target.served += 1;
        Ok(())
    }

    /// The record as an access whose result goes to the end of `reply`.
    fn access(
        &mut self,
        action: Action,
        record: &Record<'_>,
        reply: &mut Vec<u8>,
    ) -> Result<Access> {
        let mut access = Access::new(action, 0, Buffer::EMPTY);
        if action == Action::Accumulate {
            if self.reduction.identity() != record.identity {
                self.reduction = self.site.reduction(record.identity)?;
            }
            access.reduction = self.reduction;
        }
        let operands = record.operands.chunks(record.len.max(1));
        for (buffer, bytes) in [&mut access.origin, &mut access.compare].into_iter().zip(operands) {
            *buffer = Buffer::contiguous(bytes.as_ptr().cast_mut(), bytes.len());
        }
        if record.fetches {
            let start = reply.len();
            reply.resize(start + record.len, 0);
            access.result = Buffer::contiguous(reply[start..].as_mut_ptr(), record.len);
        } else if !matches!(action, Action::Put | Action::Accumulate) {
            return Err(wire::malformed());
        }
        Ok(access)
    }

    unsafe fn execute(&mut self, access: &Access, record: &Record<'_>, base: *mut u8, runs: usize) {
        let window = || {
            record.runs().scan(0, |offset, (start, len)| {
                *offset += len;
                Some((*offset - len, Buffer::contiguous(base.wrapping_add(start as usize), len)))
            })
        };
        // SAFETY: the caller vouches for the runs and the access; `packed` is as long as the record.
        unsafe {
            let scatter = |from: &Buffer| {
                window().for_each(|(at, run)| from.slice(at, run.len()).copy_to(&run))
            };
            let gather = |into: &Buffer| {
                window().for_each(|(at, run)| run.copy_to(&into.slice(at, run.len())))
            };
            match access.action {
                _ if runs == 1 => window().for_each(|(_, run)| access.perform(&run)),
                Action::Put => scatter(&access.origin),
                Action::Get | Action::Fetch => gather(&access.result),
                // An element may straddle two runs, as a pair with a gap does.
                Action::Accumulate | Action::CompareSwap => {
                    self.gathered.resize(record.len, 0);
                    let packed = Buffer::contiguous(self.gathered.as_mut_ptr(), record.len);
                    gather(&packed);
                    access.perform(&packed);
                    scatter(&packed);
                }
            }
        }
    }
}
