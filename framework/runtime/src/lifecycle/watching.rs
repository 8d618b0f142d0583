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
    ///
    /// # Safety
    /// `entry` is `None`, or the exposed address of a local in the running entry point of `function`: the
    /// same local each time. The binding then asks [`Activity::repeats`] first.
    #[inline(always)]
    pub unsafe fn watch_call(
        &self,
        function: &Function,
        linkage: Linkage,
        entry: Option<usize>,
    ) -> WatchedCall<'_> {
        let followers = self.engine.addons.followers();
        followers.iter().for_each(|it| it.entered(function.name));
        let entry = entry.filter(|_| followers.is_empty());
        // SAFETY: the same contract.
        let profiled = unsafe { self.engine.profile_call(function, linkage, entry) };
        WatchedCall { runtime: self, profiled }
    }

    /// See [`Repeats::leave`](crate::activity::Repeats::leave).
    #[inline(never)]
    pub fn end_repeated_call(&self) {
        self.engine.end_repeated_call();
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
