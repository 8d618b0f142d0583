//! What this process is doing, noted where its launcher can see it.
//!
//! A binding brackets each call with [`enter`], under the [`RuntimeLock`](crate::RuntimeLock). That is a few
//! plain stores; detail is added only once a wait turns slow. The note belongs to the process rather
//! than to a runtime, since it also covers the calls that make and end one.
//!
//! Invariant: `PAGE` only ever holds a `&'static Page`.

use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use mortise_link::page::{Call, Page};

use crate::process::profile;
pub use crate::process::profile::{Profile, TOPIC, Usage, is_timed};
pub use crate::progress::slow_waits::Awaited;

static PRIVATE: Page = Page::private();

/// Always a page, so that a note needs no test.
static PAGE: AtomicPtr<Page> = AtomicPtr::new((&raw const PRIVATE).cast_mut());

#[inline(always)]
pub(crate) fn page() -> &'static Page {
    // SAFETY: it only ever holds a `&'static Page`.
    unsafe { &*PAGE.load(Acquire) }
}

pub(crate) fn is_watched() -> bool {
    !std::ptr::eq(page(), &PRIVATE)
}

/// Moves the notes to the launcher's page, if there is one.
pub(crate) fn attach() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Some(shared) = Page::from_env() {
            shared.begin_call(PRIVATE.call());
            PAGE.store(std::ptr::from_ref(shared).cast_mut(), Release);
        }
    });
}

/// One of the standard's functions.
#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    call: Call,
}

impl Function {
    /// `name` is its name in C, such as `MPI_Send`. Make it in a constant.
    pub const fn named(name: &'static str) -> Self {
        Self { name, call: Call::to(name) }
    }
}

/// Notes that the process is inside `function` until the result is dropped, and times the call if a
/// profile was asked for.
#[inline(always)]
pub fn enter(function: &'static Function) -> Inside {
    page().begin_call(function.call);
    Inside { function, started: is_timed().then(Instant::now) }
}

/// [`enter`] for a caller that knows [`is_timed`] to be false.
#[inline(always)]
pub fn enter_untimed(function: &'static Function) -> Inside {
    page().begin_call(function.call);
    Inside { function, started: None }
}

/// Marks the calling thread as no thread of the program's, so that its waits are not reported.
pub fn work_in_background() {
    page().set_call(Call::default());
}

/// A call that is under way.
#[must_use]
pub struct Inside {
    function: &'static Function,
    started: Option<Instant>,
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        page().set_call(self.function.call.returned());
        if let Some(started) = self.started {
            profile::count(self.function, started);
        }
    }
}

/// Puts the current call back when dropped. Other threads and users' callbacks make calls of their
/// own while a thread is outside the lock.
pub(crate) struct Resume(Call);

impl Resume {
    #[inline]
    pub fn later() -> Self {
        Self(page().call())
    }
}

impl Drop for Resume {
    #[inline]
    fn drop(&mut self) {
        page().set_call(self.0);
    }
}
