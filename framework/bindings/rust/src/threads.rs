//! All that crosses to another thread: a communicator, and the library itself for progress.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use mortise_runtime::Runtime;

use crate::library::{ACTIVITY, Library};
use crate::{Comm, Error, Result};

impl<'m> Comm<'m> {
    /// Readies it to move to another thread, which needs [`Builder::threads`](crate::Builder::threads).
    /// A communicator belongs to one thread at a time, so its collectives have one order.
    ///
    /// ```
    /// # use mortise_mpi::prelude::*;
    /// # fn main() -> mortise_mpi::Result<()> {
    /// mortise_mpi::Builder::new().threads(true).run(|mpi| {
    ///     let theirs = mpi.world().duplicate().into_send()?;
    ///     std::thread::scope(|threads| {
    ///         let helper = threads.spawn(|| theirs.into_comm().barrier());
    ///         mpi.world().barrier()?;
    ///         helper.join().unwrap()
    ///     })
    /// })
    /// # }
    /// ```
    pub fn into_send(self) -> Result<SendComm<'m>> {
        if !self.library().is_shared() {
            let error = Error::other("MPI was started for one thread");
            return Err(error.help("start it with `Builder::new().threads(true)`"));
        }
        Ok(SendComm(self))
    }
}

/// A communicator on its way to another thread; see [`Comm::into_send`].
#[derive(Debug)]
pub struct SendComm<'m>(Comm<'m>);

// SAFETY: the lock is shared, and all that a handle reaches is used only inside it (L1).
unsafe impl Send for SendComm<'_> {}

impl<'m> SendComm<'m> {
    /// The communicator, for this thread.
    pub fn into_comm(self) -> Comm<'m> {
        self.0
    }
}

/// The thread of `mpi_async_progress`, which waits in MPI until it is dropped.
pub(crate) struct ProgressThread {
    library: &'static Library,
    stopping: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

impl ProgressThread {
    pub fn start(library: &'static Library) -> Result<Self> {
        struct Shared(&'static Library);
        // SAFETY: the lock is shared, and guards the library (L1).
        unsafe impl Send for Shared {}

        assert!(library.is_shared(), "a progress thread needs a shared lock");
        let (shared, stopping) = (Shared(library), Arc::new(AtomicBool::new(false)));
        let stop = stopping.clone();
        let work = move || {
            let whole = shared;
            whole.0.with(|runtime| {
                ACTIVITY.work_in_background();
                runtime.wait_until(|| stop.load(Relaxed));
            });
        };
        Ok(Self { library, stopping, thread: Some(Runtime::spawn_progress_thread(work)?) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        // Leaving the lock wakes it.
        self.library.with(|_| self.stopping.store(true, Relaxed));
        let _its_panic_was_reported = self.thread.take().map(thread::JoinHandle::join);
    }
}
