//! Accesses to the windows of a node, which are carried out at once.
//!
//! Invariant: an access's remote data lies in its target's window, which lives as long as the
//! `Node`. The host has checked it against the window's size; in a dynamic window, which can only
//! be this rank's own, `check_attached` holds it to the memory that `attach` was promised.

use mortise_sdk::osc::{Access, Action, Flavor};
use mortise_sdk::{Buffer, Result, Runs};

use super::Node;
use super::memory::Mapped;
use crate::perform::{perform, perform_lock_free};
use crate::regions::Refusal;

impl Node {
    /// Carries out an access to one of these windows at once, or says *not now*.
    ///
    /// # Safety
    /// The access's local buffers are alive.
    #[inline(always)]
    pub unsafe fn access(&self, access: &Access) -> Result<bool> {
        let mapped = self.at(access.target);
        let Some(offset) = access.remote.as_contiguous().filter(|_| self.is_plain) else {
            // SAFETY: the same contract.
            return unsafe { self.access_in_general(access, mapped) };
        };
        let target =
            Buffer::contiguous(mapped.base.wrapping_add(offset.addr()), access.remote.len());
        // SAFETY: by the invariant, and the contract above.
        Ok(unsafe { self.perform_under_lock(access, &target, mapped) })
    }

    #[inline(never)]
    unsafe fn access_in_general(&self, access: &Access, mapped: Mapped<'_>) -> Result<bool> {
        let target = access.remote.rebased(mapped.base);
        // SAFETY: by the invariant, and the contract of `access`.
        unsafe {
            if self.flavor == Flavor::Dynamic {
                self.check_attached(access)?;
            }
            let lock_free = self.cpu_atomics
                && is_atomic(access)
                && perform_lock_free(access, target.as_contiguous());
            Ok(lock_free || self.perform_under_lock(access, &target, mapped))
        }
    }

    /// Only an atomic access takes the lock. `false` means that another holds it.
    #[inline(always)]
    unsafe fn perform_under_lock(
        &self,
        access: &Access,
        target: &Buffer,
        mapped: Mapped<'_>,
    ) -> bool {
        if is_atomic(access) && !mapped.control.try_update() {
            return false;
        }
        // SAFETY: the caller vouches for the access and the target.
        unsafe { perform(access, target) };
        self.wake_if(is_atomic(access) && mapped.control.end_update());
        true
    }

    unsafe fn check_attached(&self, access: &Access) -> Result<()> {
        // SAFETY: the layout lives as long as the access.
        let mut runs = unsafe { Runs::new(access.remote) };
        while let Some((batch, _)) = runs.next_batch() {
            let mut ranges = batch.iter().map(|run| (run.displacement as u64, run.len as u64));
            if let Some((start, len)) = ranges.find(|(start, len)| !self.regions.hold(*start, *len))
            {
                return Err(Refusal { start, len, attached: self.regions.bytes() }.error(self.rank));
            }
        }
        Ok(())
    }

    /// Adds memory to this rank's dynamic window.
    ///
    /// # Safety
    /// Other ranks may read and write it until it is detached, or this is dropped.
    pub unsafe fn attach(&mut self, base: *mut u8, len: usize) {
        self.regions.0.insert(base.expose_provenance() as u64, len as u64);
    }
}

#[inline(always)]
fn is_atomic(access: &Access) -> bool {
    !matches!(access.action, Action::Put | Action::Get)
}
