//! Put, get and the accumulates: checked here, and carried out by the component.

use mortise_abi::osc::{Access, Action, Flavor, Goal, Ticket};
use mortise_abi::{Class, Reduction, RequestId};
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

use super::Window;
use crate::op::predefined_reduction;
use crate::{Data, Op, PROC_NULL, Request, Type};

/// Data in some rank's window.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: i32,
    /// In that rank's units; in a dynamic window, an address.
    pub displacement: isize,
    pub count: usize,
    pub ty: &'a Type,
}

impl Window {
    /// Writes `origin` to the target.
    #[inline]
    pub fn put(&self, origin: Data<'_>, target: Target<'_>) -> Result<()> {
        let Some(mut access) = self.aim(Action::Put, &target)? else { return Ok(()) };
        fits(("origin", origin.len()), ("target", access.remote.len()))?;
        (access.origin, access.remote) = (origin.buffer(), access.remote.slice(0, origin.len()));
        self.issue(&access)
    }

    /// Reads the target into `into`.
    #[inline]
    pub fn get(&self, into: Data<'_>, target: Target<'_>) -> Result<()> {
        let Some(mut access) = self.aim(Action::Get, &target)? else { return Ok(()) };
        fits(("target", access.remote.len()), ("origin", into.len()))?;
        access.result = into.buffer().slice(0, access.remote.len());
        self.issue(&access)
    }

    /// Combines `origin` with the target, atomically for each element, and gives the old values
    /// to `result` if there is one. With `MPI_NO_OP` there is no `origin`.
    #[inline]
    pub fn accumulate(
        &self,
        origin: Option<Data<'_>>,
        result: Option<Data<'_>>,
        target: Target<'_>,
        op: &Op,
    ) -> Result<()> {
        let Some(mut access) = self.aim(Action::Accumulate, &target)? else { return Ok(()) };
        let (remote, updated) = (access.remote, origin.map_or(0, |origin| origin.len()));
        fits(("origin", updated), ("target", remote.len()))?;
        fits(("target", remote.len()), ("result", result.map_or(usize::MAX, |data| data.len())))?;
        if remote.is_empty() {
            return Ok(());
        }
        access.reduction = reduction(op, target.ty, [origin, result])?;
        if let Some(origin) = origin {
            (access.origin, access.remote) = (origin.buffer(), remote.slice(0, updated));
            if let Some(result) = result {
                access.result = result.buffer().slice(0, updated);
            }
            self.issue(&access)?;
        }
        // What the origin is too short to update is still fetched.
        if let Some(result) = result.filter(|_| updated < remote.len()) {
            let rest = remote.len() - updated;
            let mut fetch = Access::new(Action::Fetch, access.target, remote.slice(updated, rest));
            (fetch.result, fetch.reduction) =
                (result.buffer().slice(updated, rest), access.reduction);
            self.issue(&fetch)?;
        }
        Ok(())
    }

    /// Replaces one element by `origin` if it equals `compare`. All four are one item of one type.
    pub fn compare_and_swap(
        &self,
        [origin, compare, result]: [Data<'_>; 3],
        target: Target<'_>,
    ) -> Result<()> {
        let Some(mut access) = self.aim(Action::CompareSwap, &target)? else { return Ok(()) };
        let is_whole = |element: &Predefined| {
            Builtin::Bor.applies_to(*element) || Builtin::Lor.applies_to(*element)
        };
        let element = target.ty.as_predefined().filter(is_whole).ok_or_else(|| {
            Class::TYPE.error("datatype must be a predefined integer, logical or byte type")
        })?;
        access.reduction = predefined_reduction(Builtin::Replace, element)?;
        [access.origin, access.compare, access.result] =
            [origin, compare, result].map(|d| d.buffer());
        assert!([origin, compare, result].iter().all(|data| data.len() == access.remote.len()));
        self.issue(&access)
    }

    /// Runs `issue`, which starts an access to `rank`, and returns a request that ends when the
    /// access no longer needs this rank's buffers.
    pub fn with_request(&self, rank: i32, issue: impl FnOnce() -> Result<()>) -> Result<Request> {
        let comm = &self.0.comm;
        if rank != PROC_NULL {
            self.0.epochs.borrow().require_passive()?;
        }
        issue()?;
        let ticket = match rank {
            PROC_NULL => Ticket::REACHED,
            _ => self.0.module.begin(Goal::FlushLocal, rank as u32)?,
        };
        if ticket == Ticket::REACHED {
            return Ok(comm.engine().requests.handle(RequestId::DONE));
        }
        let window = self.clone();
        comm.when(move || {
            let reached = window.0.module.has_reached(ticket);
            reached.map(|reached| reached.then_some(Request::EMPTY_STATUS)).transpose()
        })
    }

    /// Checks the target and the epoch. `None` is an access to `PROC_NULL`.
    #[inline]
    fn aim(&self, action: Action, target: &Target<'_>) -> Result<Option<Access>> {
        let Some(rank) = self.rank("target_rank", target.rank)? else { return Ok(None) };
        let extent = self.0.extents.at(rank);
        let start = target.displacement.checked_mul(extent.unit as isize);
        let len = target.ty.bytes_in(target.count)?;
        if len > 0 && self.0.flavor != Flavor::Dynamic {
            let range = start.zip(target.ty.span(target.count)).and_then(|(start, (low, span))| {
                let low = start.checked_add(low)?;
                Some((low, low.checked_add_unsigned(span)?))
            });
            if !range.is_some_and(|(low, high)| low >= 0 && high as usize <= extent.size) {
                return Err(outside(target, range, extent.size));
            }
        }
        self.enter(rank)?;
        let base = std::ptr::without_provenance_mut(start.unwrap_or(0) as usize);
        Ok(Some(Access::new(action, rank, target.ty.buffer(base, len))))
    }

    #[inline]
    fn issue(&self, access: &Access) -> Result<()> {
        // SAFETY: `Data` vouches for the local buffers, and the caller holds the types.
        let offer = || unsafe { self.0.module.access(access) };
        if access.remote.is_empty() || offer()? { Ok(()) } else { self.retry(offer) }
    }
}

#[inline]
fn reduction(op: &Op, target: &Type, local: [Option<Data<'_>>; 2]) -> Result<Reduction> {
    let Op::Builtin(op) = op else {
        return Err(Class::OP.error("op is a user's operation, which one-sided calls do not take"));
    };
    let differs = |data: &Data<'_>| !data.is_empty() && data.ty().uniform() != target.uniform();
    match target.uniform() {
        Some(element) if !local.iter().flatten().any(differs) => predefined_reduction(*op, element),
        _ => Err(Class::TYPE.error("the datatypes must all be built of one predefined type")),
    }
}

#[inline]
fn fits((source, len): (&str, usize), (sink, room): (&str, usize)) -> Result<()> {
    if len <= room {
        return Ok(());
    }
    Err(Class::TRUNCATE.error(format!("the {source} has {len} bytes, but the {sink} holds {room}")))
}

#[cold]
fn outside(target: &Target<'_>, range: Option<(isize, isize)>, size: usize) -> Error {
    let Target { rank, displacement, .. } = *target;
    let class = if displacement < 0 { Class::DISP } else { Class::RMA_RANGE };
    let bytes =
        range.map_or("past any address".into(), |(low, high)| format!("bytes {low} to {high}"));
    class.error(format!(
        "target_disp is {displacement}, so the access covers {bytes}, but the window of target \
         rank {rank} has {size} bytes"
    ))
}
