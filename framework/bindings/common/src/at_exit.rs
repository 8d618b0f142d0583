//! What a process that has used sessions, or has spawned, still owes the job when it exits.
//!
//! Invariant: the C library is linked with `-z nodelete`, so the handler's code is still there at exit.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use mortise_runtime::exit_with;

use crate::guard;
use crate::instance::Instance;

static OWNER: OnceLock<u32> = OnceLock::new();
static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

/// From now on, the process leaves the job and waits for the jobs that it has spawned when it exits.
pub(crate) fn arrange() {
    OWNER.get_or_init(std::process::id);
    renew();
}

/// Called as MPI ends. If an exit handler or a destructor ends it, ours may have run too early. One
/// that is registered during `exit` still runs.
pub(crate) fn renew() {
    if OWNER.get().is_some() && !IS_REGISTERED.swap(true, SeqCst) {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(tidy_up) };
    }
}

extern "C" fn tidy_up() {
    IS_REGISTERED.store(false, SeqCst);
    // A forked child inherits this handler. While MPI runs, a later handler may yet end it.
    if OWNER.get() != Some(&std::process::id()) || guard::phase().is_running() {
        return;
    }
    let _the_panic_was_printed = std::panic::catch_unwind(|| {
        guard::locked(|mpi| {
            let Instance { runtime, .. } = mpi.instance();
            let _inside = runtime.lock().enter();
            mpi.instance().leave_job().unwrap_or_else(|error| exit_with(&error));
            runtime.outlive_children();
        });
    });
}
