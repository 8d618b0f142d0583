//! What this process is doing: noted where its launcher can see it.
//!
//! A binding keeps one [`Activity`], and brackets each call with it under the runtime's lock. That
//! is a few plain stores; detail is added only once a wait turns slow. It belongs to the process
//! rather than to a runtime, since it also covers the calls that make and end one.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Once, OnceLock};

use mortise_link::page::{Call, Page};
use mortise_link::profile::Sheet;

pub use super::repeats::Repeats;

/// Of this many calls that communicate, one makes progress even if none has to wait.
const CALLS_PER_ROUND: u32 = 32;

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

/// The calls of one process.
pub struct Activity {
    /// Always a `&'static Page`, so that a note needs no test.
    page: AtomicPtr<Page>,
    attached: Once,
    sheet: OnceLock<&'static Sheet>,
    is_watched: AtomicBool,
    /// By `MPI_Pcontrol`, which may come before there is a runtime.
    is_profile_paused: AtomicBool,
    pub repeats: Repeats,
}

impl Default for Activity {
    fn default() -> Self {
        Self::new()
    }
}

impl Activity {
    pub const fn new() -> Self {
        Self {
            page: AtomicPtr::new(ptr::from_ref(Page::unwatched()).cast_mut()),
            attached: Once::new(),
            sheet: OnceLock::new(),
            is_watched: AtomicBool::new(false),
            is_profile_paused: AtomicBool::new(false),
            repeats: Repeats::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn page(&self) -> &'static Page {
        // SAFETY: it only ever holds a `&'static Page`.
        unsafe { &*self.page.load(Acquire) }
    }

    /// Moves the notes to the launcher's page, if there is one.
    pub(crate) fn attach(&self) {
        self.attached.call_once(|| {
            if let Some((shared, sheet)) = Page::from_env() {
                sheet.map(|sheet| self.sheet.set(sheet));
                shared.begin_call(self.page().call());
                self.page.store(ptr::from_ref(shared).cast_mut(), Release);
            }
        });
    }

    /// Notes that the process is inside `function`.
    #[inline(always)]
    pub fn begin(&self, function: &Function) {
        self.page().begin_call(function.call);
    }

    /// Whether it is time to [`pace`](crate::Runtime::pace).
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        // Multiplying scatters the turns, so that no loop of calls can keep missing them.
        self.page().calls().wrapping_mul(0x9e37_79b9) <= u32::MAX / CALLS_PER_ROUND
    }

    /// Notes that it has returned from there.
    #[inline(always)]
    pub fn end(&self, function: &Function) {
        self.page().set_call(function.call.returned());
    }

    /// Marks the calling thread as no thread of the program's, so that its waits are not reported.
    pub fn work_in_background(&self) {
        self.page().set_call(Call::default());
    }

    /// Whether a profiler or an add-on follows the calls. That is settled when the first runtime has
    /// started.
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.is_watched.load(Relaxed)
    }

    pub(crate) fn set_watched(&self, is_watched: bool) {
        self.is_watched.store(is_watched, Relaxed);
    }

    /// Where to record the calls, if the launcher has asked for a profile.
    pub(crate) fn sheet(&self) -> Option<&'static Sheet> {
        self.sheet.get().copied()
    }

    /// A runtime follows this at its start, and in [`update_profile`](crate::Runtime::update_profile).
    pub fn pause_profile(&self, is_paused: bool) {
        self.is_profile_paused.store(is_paused, Relaxed);
    }

    pub(crate) fn is_profile_paused(&self) -> bool {
        self.is_profile_paused.load(Relaxed)
    }
}
