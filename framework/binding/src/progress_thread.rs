//! The thread of `mpi_async_progress`: it just waits in MPI, as any other thread may.

use std::cell::Cell;
use std::thread::{Builder, JoinHandle};

use crate::guard::{locked, unlocked};
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct ProgressThread {
    thread: Cell<Option<JoinHandle<()>>>,
    stopping: Cell<bool>,
}

impl ProgressThread {
    /// It gets into the guard only when the call that starts MPI has left it.
    pub fn start(&self) -> Result<()> {
        self.stopping.set(false);
        let work = || {
            locked(|mpi| {
                if let Some(instance) = mpi.instance.get() {
                    mortise_runtime::activity::work_in_background();
                    instance.runtime.wait_until(|| instance.progress_thread.stopping.get());
                }
            });
        };
        let thread = Builder::new().name("mpi-progress".into()).spawn(work).map_err(|cause| {
            Error::other("cannot start the progress thread")
                .asked_by("mpi_async_progress")
                .because(cause)
        })?;
        self.thread.set(Some(thread));
        Ok(())
    }

    pub fn stop(&self) {
        if let Some(thread) = self.thread.take() {
            self.stopping.set(true);
            let _its_panic_was_reported = unlocked(|| thread.join());
        }
    }
}
