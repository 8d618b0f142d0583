//! The memory of a dynamic window.
//!
//! Invariant: whoever attaches memory keeps it alive, and no two attached ranges overlap.

use mortise_abi::Class;
use mortise_plugin::Result;

use super::{Flavor, Window};

impl Window {
    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// It lives until it is detached, or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, len: usize) -> Result<()> {
        self.require_dynamic()?;
        let (start, mut attached) = (base.addr(), self.0.attached.borrow_mut());
        if len == 0 && attached.contains_key(&start) {
            return Ok(());
        }
        let mut below = attached.range(..start.saturating_add(len)).filter(|(_, len)| **len > 0);
        if let Some((old, old_len)) = below.next_back().filter(|(old, len)| *old + *len > start) {
            return Err(Class::RMA_ATTACH.error(format!(
                "{len} bytes at {start:#x} overlap the {old_len} that are attached at {old:#x}"
            )));
        }
        // SAFETY: the same contract.
        unsafe { self.0.module.attach(base, len) }?;
        attached.insert(start, len);
        Ok(())
    }

    /// Takes memory out of a dynamic window.
    pub fn detach(&self, base: *mut u8) -> Result<()> {
        self.require_dynamic()?;
        if self.0.attached.borrow_mut().remove(&base.addr()).is_none() {
            return Err(Class::BASE.error(format!("base is {base:p}, where nothing is attached")));
        }
        self.0.module.detach(base)
    }

    fn require_dynamic(&self) -> Result<()> {
        match self.flavor() {
            Flavor::Dynamic => Ok(()),
            _ => Err(Class::RMA_FLAVOR.error("win was not made by MPI_Win_create_dynamic")),
        }
    }
}
