//! The thread of `mpi_async_progress`: it just waits in MPI, as any other thread may.

use std::cell::Cell;
use std::thread::JoinHandle;

use mortise_runtime::Runtime;

use crate::Result;
use crate::guard::{locked, unlocked};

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
        self.thread.set(Some(Runtime::spawn_progress_thread(work)?));
        Ok(())
    }

    pub fn stop(&self) {
        if let Some(thread) = self.thread.take() {
            self.stopping.set(true);
            let _its_panic_was_reported = unlocked(|| thread.join());
        }
    }
}
