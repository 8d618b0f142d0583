//! Tells the profiler, and the add-ons that follow calls, where the program's calls begin and end.

use super::runtime::Runtime;
use crate::process::activity::{Activity, Function};
use crate::progress::profiler::{Linkage, ProfiledCall};

/// A call that is being watched, until this is dropped.
pub struct WatchedCall<'a> {
    runtime: &'a Runtime,
    profiled: Option<ProfiledCall>,
}

impl Runtime {
    pub(super) fn start_watching(&self, activity: &Activity) {
        let is_followed = !self.engine.addons.followers().is_empty();
        activity.set_watched(is_followed || self.engine.profiler.get().is_some());
        self.call_returns();
        self.update_profile();
    }

    /// A binding brackets each call with this, if [`Activity::is_watched`].
    #[inline(always)]
    pub fn watch_call(&self, function: &Function, linkage: Linkage) -> WatchedCall<'_> {
        self.engine.addons.followers().iter().for_each(|it| it.entered(function.name));
        WatchedCall { runtime: self, profiled: self.engine.profile_call(function, linkage) }
    }

    #[inline]
    fn call_returns(&self) {
        self.engine.addons.followers().iter().for_each(|it| it.left());
    }

    /// Stops or resumes the profile, as [`Activity::pause_profile`] last asked.
    pub fn update_profile(&self) {
        let is_paused = self.engine.process.activity.is_some_and(Activity::is_profile_paused);
        self.engine.profiler.get().inspect(|profiler| profiler.set_running(!is_paused));
    }
}

impl Drop for WatchedCall<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.runtime.call_returns();
        if let Some(call) = self.profiled {
            self.runtime.engine.end_profiled_call(call);
        }
    }
}
