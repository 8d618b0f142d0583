//! What this process is doing: noted where its launcher can see it, and timed if that asks.
//!
//! A binding keeps one [`Activity`], and brackets each call with it under the runtime's lock. That
//! is a few plain stores; detail is added only once a wait turns slow. It belongs to the process
//! rather than to a runtime, since it also covers the calls that make and end one.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Once, OnceLock};
use std::time::Instant;

use mortise_link::page::{Call, Page};
use mortise_link::{Report, env};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::launcher;

/// The topic of the data that carries a [`Profile`] to the launcher, and the variable that asks.
pub const TOPIC: &str = env::PROFILE;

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
    timed_since: OnceLock<Instant>,
    usage: Mutex<BTreeMap<&'static str, Usage>>,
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
            timed_since: OnceLock::new(),
            usage: Mutex::new(BTreeMap::new()),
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
            if let Some(shared) = Page::from_env() {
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

    /// The time, if calls are timed. That is settled when the first runtime has started.
    #[inline(always)]
    pub fn start_timer(&self) -> Option<Instant> {
        self.timed_since.get().map(|_| Instant::now())
    }

    /// Counts a call that began at `started`.
    #[inline(never)]
    pub fn count(&self, function: &Function, started: Instant) {
        let nanos = started.elapsed().as_nanos() as u64;
        let mut all = self.usage.lock();
        let usage = all.entry(function.name).or_default();
        usage.calls += 1;
        usage.nanos += nanos;
    }

    /// Calls are timed for a profile, or if an add-on follows them.
    pub(crate) fn start_timing(&self, is_followed: bool) {
        if is_followed || std::env::var_os(env::PROFILE).is_some() {
            self.timed_since.get_or_init(Instant::now);
        }
    }

    /// Sends the profile to a launcher that has asked for it.
    pub(crate) fn report_profile(&self) {
        let is_wanted = std::env::var_os(env::PROFILE).is_some();
        let Some(started) = self.timed_since.get().filter(|_| is_wanted) else { return };
        let functions =
            self.usage.lock().iter().map(|(name, usage)| (name.to_string(), *usage)).collect();
        let profile = Profile { nanos: started.elapsed().as_nanos() as u64, functions };
        if let Ok(body) = serde_json::to_string(&profile) {
            launcher::to_launcher(&Report::Data { topic: TOPIC.into(), body });
        }
    }
}

/// One rank's calls, from the end of its initialisation to the start of its finalisation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// The length of that span.
    pub nanos: u64,
    /// By name, such as `MPI_Send`.
    pub functions: BTreeMap<String, Usage>,
}

/// How much one function was used. Its time includes that of the callbacks that it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    pub nanos: u64,
}

impl Profile {
    /// Reads what a rank sent under [`TOPIC`].
    pub fn decode(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok()
    }
}
