//! The commonest one-sided calls in few instructions: those with one type without gaps on all
//! sides, inside the window and inside an epoch. Each leaves anything else, and so every error, to
//! the general way.
//!
//! Invariant: a [`Place`] is mapped here for as long as the window lives, and `locate` gives only
//! ranges inside it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use mortise_abi::Buffer;
use mortise_abi::osc::{Access, Action, WindowRef};
use mortise_plugin::Result;

use super::{Extent, Extents, Target, Window};
use crate::objects::{Comm, Data, Op};

/// One rank's part of a [direct](mortise_abi::osc::Window::is_direct) window.
#[derive(Clone, Copy)]
pub(super) struct Place {
    base: *mut u8,
    extent: Extent,
}

/// One for each rank, or none if the window is not direct or an add-on may want to see its calls.
pub(super) fn places(module: &WindowRef, extents: &Extents, comm: &Comm) -> Box<[Place]> {
    let place = |rank| Place { base: module.address_of(rank), extent: extents.at(rank) };
    let is_direct = comm.engine().addons.is_empty() && module.is_direct();
    (0..if is_direct { comm.size() } else { 0 }).map(place).collect()
}

impl Window {
    /// The start of the target's window and the offset of its data, if those are just like `local`.
    #[inline(always)]
    fn locate(&self, local: &Data<'_>, target: &Target<'_>) -> Option<(*mut u8, usize)> {
        let Place { base, extent } = *self.0.places.get(target.rank as usize)?;
        let offset = usize::try_from(target.displacement).ok()?.checked_mul(extent.unit)?;
        let is_alike = local.ty().is(target.ty) && local.has_count(target.count);
        (is_alike
            && target.ty.contiguous_start() == Some(0)
            && offset.checked_add(local.len())? <= extent.size
            && self.0.epochs.borrow().is_open(target.rank as u32))
        .then_some((base, offset))
    }

    #[inline(always)]
    pub(super) fn put_directly(&self, origin: Data<'_>, target: &Target<'_>) -> Option<()> {
        let (base, offset) = self.locate(&origin, target)?;
        let remote = Buffer::contiguous(base.wrapping_add(offset), origin.len());
        // SAFETY: it lies inside a mapped window, and `Data` vouches for the origin.
        unsafe { remote.write(0, origin.base(), origin.len()) };
        Some(())
    }

    #[inline(always)]
    pub(super) fn get_directly(&self, into: Data<'_>, target: &Target<'_>) -> Option<()> {
        let (base, offset) = self.locate(&into, target)?;
        let remote = Buffer::contiguous(base.wrapping_add(offset), into.len());
        // SAFETY: it lies inside a mapped window, and `Data` vouches for the origin.
        unsafe { remote.read(0, into.base(), into.len()) };
        Some(())
    }

    /// Issues an accumulate whose operation is the last that its type has seen.
    #[inline(always)]
    pub(super) fn accumulate_plainly(
        &self,
        origin: Data<'_>,
        result: Option<Data<'_>>,
        target: &Target<'_>,
        op: &Op,
    ) -> Option<Result<()>> {
        let (_, offset) = self.locate(&origin, target)?;
        let is_alike = |data: Data<'_>| data.ty().is(target.ty) && data.len() == origin.len();
        let is_known = matches!(op, Op::Builtin(op) if target.ty.is_prepared_for(*op));
        if origin.is_empty() || !is_known || !result.is_none_or(is_alike) {
            return None;
        }
        let at = |address| Buffer::contiguous(address, origin.len());
        let remote = at(std::ptr::without_provenance_mut(offset));
        let mut access = Access::new(Action::Accumulate, target.rank as u32, remote);
        access.origin = at(origin.base());
        access.result = result.map_or(Buffer::EMPTY, |result| at(result.base()));
        access.reduction = target.ty.last_reduction();
        Some(self.issue(&access))
    }

    #[inline(always)]
    pub(super) fn flush_directly(&self, rank: i32, local: bool) -> Option<()> {
        self.0.places.get(rank as usize)?;
        if !self.0.epochs.borrow().is_locked(rank as u32) || !self.count_quick_call() {
            return None;
        }
        if !local {
            fence(SeqCst);
        }
        Some(())
    }
}
