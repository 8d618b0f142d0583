//! Put, get and the accumulates: checked here, and carried out here too if the window is mapped.

use std::rc::Rc;

use mortise_abi::osc::{Access, Action, Flavor};
use mortise_abi::{Buffer, Class, Reduction};
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

use super::Window;
use crate::objects::{Data, Op, Type};
use crate::progress::engine::Engine;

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
    #[inline(always)]
    pub fn put(&self, origin: Data<'_>, target: Target<'_>) -> Result<()> {
        let Some(rank) = self.rank("target_rank", target.rank)? else { return Ok(()) };
        let (base, len) = self.check_target(rank, &target)?;
        fits(("origin", origin.len()), ("target", len))?;
        let mut access = Access::new(Action::Put, rank, target.ty.buffer(base, origin.len()));
        access.origin = origin.buffer();
        self.issue(&access)
    }

    /// Reads the target into `into`.
    #[inline(always)]
    pub fn get(&self, into: Data<'_>, target: Target<'_>) -> Result<()> {
        let Some(rank) = self.rank("target_rank", target.rank)? else { return Ok(()) };
        let (base, len) = self.check_target(rank, &target)?;
        fits(("target", len), ("origin", into.len()))?;
        let mut access = Access::new(Action::Get, rank, target.ty.buffer(base, len));
        access.result = into.ty().buffer(into.base(), len);
        self.issue(&access)
    }

    /// Combines `origin` with the target, atomically for each element, and gives the old values
    /// to `result` if there is one. With `MPI_NO_OP` there is no `origin`.
    #[inline(always)]
    pub fn accumulate(
        &self,
        origin: Option<Data<'_>>,
        result: Option<Data<'_>>,
        target: Target<'_>,
        op: &Op,
    ) -> Result<()> {
        let Some(rank) = self.rank("target_rank", target.rank)? else { return Ok(()) };
        let (base, len) = self.check_target(rank, &target)?;
        let updated = origin.map_or(0, |origin| origin.len());
        fits(("origin", updated), ("target", len))?;
        fits(("target", len), ("result", result.map_or(usize::MAX, |data| data.len())))?;
        if len == 0 {
            return Ok(());
        }
        let mut access = Access::new(Action::Accumulate, rank, target.ty.buffer(base, updated));
        access.reduction = reduction(self.0.comm.engine(), op, target.ty, origin, result)?;
        if let Some(origin) = origin {
            access.origin = origin.buffer();
            if let Some(result) = result {
                access.result = result.ty().buffer(result.base(), updated);
            }
            self.issue(&access)?;
        }
        // What the origin is too short to update is still fetched.
        if let Some(result) = result.filter(|_| updated < len) {
            (access.action, access.origin) = (Action::Fetch, Buffer::EMPTY);
            access.remote = target.ty.buffer(base, len).slice(updated, len - updated);
            access.result = result.buffer().slice(updated, len - updated);
            self.issue(&access)?;
        }
        Ok(())
    }

    /// Replaces one element by `origin` if it equals `compare`. All four are one item of one type.
    #[inline(always)]
    pub fn compare_and_swap(
        &self,
        [origin, compare, result]: [Data<'_>; 3],
        target: Target<'_>,
    ) -> Result<()> {
        let Some(rank) = self.rank("target_rank", target.rank)? else { return Ok(()) };
        let (base, len) = self.check_target(rank, &target)?;
        let mut access = Access::new(Action::CompareSwap, rank, target.ty.buffer(base, len));
        let is_whole = |element: &Predefined| {
            Builtin::Bor.applies_to(*element) || Builtin::Lor.applies_to(*element)
        };
        let element = target.ty.as_predefined().filter(is_whole).ok_or_else(|| {
            Class::TYPE.error("datatype must be a predefined integer, logical or byte type")
        })?;
        access.reduction = self.0.comm.engine().reduction(Builtin::Replace, element)?;
        assert!(origin.len() == len && compare.len() == len && result.len() == len);
        (access.origin, access.compare) = (origin.buffer(), compare.buffer());
        access.result = result.buffer();
        self.issue(&access)
    }

    /// Checks the range and the epoch. Returns the target's base, counted from the start of its
    /// window, and its bytes.
    #[inline(always)]
    fn check_target(&self, rank: u32, target: &Target<'_>) -> Result<(*mut u8, usize)> {
        let extent = self.0.plain_extents.at(rank);
        let len = target.ty.bytes_in(target.count)?;
        // A negative displacement turns into one that is too large.
        let start = (target.displacement as usize).checked_mul(extent.unit);
        let end = start.and_then(|start| start.checked_add(len));
        if target.ty.contiguous_start() != Some(0) || end.is_none_or(|end| end > extent.size) {
            self.check_span(rank, target.displacement, target.ty.span(target.count), len)?;
        }
        self.enter(rank)?;
        let start = (target.displacement as usize).wrapping_mul(extent.unit);
        Ok((std::ptr::without_provenance_mut(start), len))
    }

    /// Checks the range of data that may have gaps, or begin before or after its base.
    #[inline(never)]
    fn check_span(
        &self,
        rank: u32,
        displacement: isize,
        span: Option<(isize, usize)>,
        len: usize,
    ) -> Result<()> {
        let (extent, engine) = (self.0.extents.at(rank), self.0.comm.engine());
        if let Some(profiler) = engine.profiler.get()
            && let Some(target) = self.group().get(rank)
        {
            profiler.note_access(engine.process.me(), target, len);
        }
        let range = range(displacement.checked_mul(extent.unit as isize), span);
        let is_inside = range.is_some_and(|(low, high)| low >= 0 && high as usize <= extent.size);
        if is_inside || len == 0 || self.0.flavor == Flavor::Dynamic {
            return Ok(());
        }
        Err(outside(rank, displacement, range, extent.size))
    }

    #[inline(always)]
    fn issue(&self, access: &Access) -> Result<()> {
        let (mapping, module) = (self.0.mappings.get(access.target as usize), &self.0.module);
        // SAFETY: `check_target` has held the remote data to the window, `Data` vouches for the local
        // buffers, and the caller holds the types.
        unsafe {
            if access.remote.is_empty()
                || mapping.is_some_and(
                    #[inline(always)]
                    |it| it.try_access(access, || module.wake_waiters()),
                )
            {
                return Ok(());
            }
            // Only this copy needs a place in memory.
            let access = access.clone();
            if module.access(&access)? { Ok(()) } else { self.retry(|| module.access(&access)) }
        }
    }
}

#[inline(always)]
fn range(start: Option<isize>, span: Option<(isize, usize)>) -> Option<(isize, isize)> {
    let (low, len) = span?;
    let low = start?.checked_add(low)?;
    Some((low, low.checked_add_unsigned(len)?))
}

#[inline(always)]
fn reduction(
    engine: &Rc<Engine>,
    op: &Op,
    target: &Type,
    origin: Option<Data<'_>>,
    result: Option<Data<'_>>,
) -> Result<Reduction> {
    let Op::Builtin(op) = op else {
        return Err(Class::OP.error("op is a user's operation, which one-sided calls do not take"));
    };
    let differs = |data: Data<'_>| {
        !data.ty().is(target) && !data.is_empty() && data.ty().element() != target.element()
    };
    if origin.is_some_and(differs) || result.is_some_and(differs) {
        return Err(mixed_types());
    }
    engine.reduction(*op, target.element().ok_or_else(mixed_types)?)
}

#[cold]
fn mixed_types() -> Error {
    Class::TYPE.error("the datatypes must all be built of one predefined type")
}

#[inline(always)]
fn fits((source, len): (&str, usize), (sink, capacity): (&str, usize)) -> Result<()> {
    if len <= capacity { Ok(()) } else { Err(too_long(source, len, sink, capacity)) }
}

#[cold]
fn too_long(source: &str, len: usize, sink: &str, capacity: usize) -> Error {
    Class::TRUNCATE.error(format!("the {source} has {len} bytes, but the {sink} holds {capacity}"))
}

#[cold]
fn outside(rank: u32, displacement: isize, range: Option<(isize, isize)>, size: usize) -> Error {
    let class = if displacement < 0 { Class::DISP } else { Class::RMA_RANGE };
    let bytes =
        range.map_or("past any address".into(), |(low, high)| format!("bytes {low} to {high}"));
    class.error(format!(
        "target_disp is {displacement}, so the access covers {bytes}, but the window of target \
         rank {rank} has {size} bytes"
    ))
}
