//! Calls and time for each MPI function, for a launcher that sets [`env::PROFILE`].

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Instant;

use mortise_link::{Report, env};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::process::activity::Function;
use crate::process::launcher;

/// The topic of the data that carries a [`Profile`] to the launcher, and the variable that asks.
pub const TOPIC: &str = env::PROFILE;

static STARTED: OnceLock<Instant> = OnceLock::new();
static USAGE: Mutex<BTreeMap<&str, Usage>> = Mutex::new(BTreeMap::new());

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

/// Whether calls are timed. It is settled when the first runtime has started.
#[inline(always)]
pub fn is_timed() -> bool {
    STARTED.get().is_some()
}

pub(crate) fn start_timing() {
    if std::env::var_os(env::PROFILE).is_some() {
        STARTED.get_or_init(Instant::now);
    }
}

#[inline(never)]
pub(crate) fn count(function: &Function, started: Instant) {
    let nanos = started.elapsed().as_nanos() as u64;
    let mut all = USAGE.lock();
    let usage = all.entry(function.name).or_default();
    usage.calls += 1;
    usage.nanos += nanos;
}

/// Sends the profile to a launcher that has asked for it.
pub(crate) fn report_profile() {
    let Some(started) = STARTED.get() else { return };
    let functions = USAGE.lock().iter().map(|(name, usage)| (name.to_string(), *usage)).collect();
    let profile = Profile { nanos: started.elapsed().as_nanos() as u64, functions };
    if let Ok(body) = serde_json::to_string(&profile) {
        launcher::to_launcher(&Report::Data { topic: TOPIC.into(), body });
    }
}
