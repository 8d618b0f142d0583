//! Accesses to the windows of a node, which are carried out at once.
//!
//! An access's remote data lies in its target's window, which lives as long as the
//! `Node`. The host has checked it against the window's size; in a dynamic window, which can only
//! be this rank's own, `check_attached` holds it to the memory that `attach` was promised.

use mortise_sdk::osc::{Access, Action, Flavor, MappedWindow};
use mortise_sdk::{Result, Runs};

use super::Node;
use super::memory::Mapped;
use crate::perform::perform_lock_free;
use crate::regions::Refusal;

impl Node {
    /// Carries out an access to one of these windows at once, or says *not now*.
    ///
    /// # Safety
    /// The access's local buffers are alive.
    #[inline(always)]
    pub unsafe fn access(&self, access: &Access) -> Result<bool> {
        let Mapped { base, control, .. } = self.at(access.target);
        // SAFETY: the caller's promise, and the checks that the module's comment names.
        unsafe {
            if self.flavor == Flavor::Dynamic {
                self.check_attached(access)?;
            }
            let is_done = self.cpu_atomics
                && !matches!(access.action, Action::Put | Action::Get)
                && perform_lock_free(access, access.remote.rebased(base).as_contiguous());
            let mapped = MappedWindow::new(base, Some(&control.update));
            Ok(is_done || mapped.try_access(access, || self.wake_waiters()))
        }
    }

    /// The window of `rank` for the host to access, if it is one of these.
    ///
    /// # Safety
    /// This lives as long as the [`Window`](mortise_sdk::osc::Window) that gives the result away.
    pub unsafe fn mapping(&self, rank: u32) -> Option<MappedWindow> {
        let mapped = self.memory.window(rank).filter(|_| self.flavor != Flavor::Dynamic)?;
        let lock = (!self.cpu_atomics).then_some(&mapped.control.update);
        // SAFETY: the same contract.
        Some(unsafe { MappedWindow::new(mapped.base, lock) })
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
