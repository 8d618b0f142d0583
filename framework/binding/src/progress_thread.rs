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
    /// It gets into the guard only when `MPI_Init` has left it.
    pub fn start(&self) -> Result<()> {
        let work = || {
            locked(|mpi| {
                if let Some(world) = mpi.world.get() {
                    mortise_runtime::activity::work_in_background();
                    world.runtime.wait_until(|| world.progress_thread.stopping.get());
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
