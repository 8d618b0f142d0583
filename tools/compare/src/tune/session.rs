//! What the steps of one `mortise tune` share: the rig, the budget, and the settings kept so far.

use std::time::{Duration, Instant};

use super::arguments::Arguments;
use super::protocol::Workload;
use super::rig::{Rig, Settings};
use crate::job::Stop;
use crate::progress::Progress;

pub struct Session<'a> {
    pub rig: &'a mut dyn Rig,
    pub arguments: &'a Arguments,
    /// The changes of parameters that have been kept.
    pub settings: Settings,
    progress: Progress,
    started: Instant,
}

/// The end of a step's time. What the step leaves undone waits for its next turn.
#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    /// When this share of the time until it will be spent.
    pub fn part(self, share: f64) -> Self {
        Self(Instant::now() + self.time_left().mul_f64(share))
    }

    pub fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.time_left().is_zero()
    }
}

impl<'a> Session<'a> {
    /// The budget starts now.
    pub fn new(rig: &'a mut dyn Rig, arguments: &'a Arguments) -> Self {
        let (progress, started) = (Progress::new(), Instant::now());
        Self { rig, arguments, settings: Settings::new(), progress, started }
    }

    /// The end of the budget.
    pub fn end(&self) -> Deadline {
        Deadline(self.started + self.arguments.time)
    }

    pub fn spent(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn show(&self, doing: String) {
        self.progress.show(self.spent().div_duration_f64(self.arguments.time), doing);
    }

    pub fn warn(&self, warning: &str) {
        self.progress.say(&format!("warning: {warning}"));
    }

    /// The present settings, with one parameter changed.
    pub fn with(&self, name: &str, value: &str) -> Settings {
        let others = self.settings.iter().filter(|(other, _)| other != name).cloned();
        others.chain([(name.to_owned(), value.to_owned())]).collect()
    }

    /// Times the workloads without a change and with it, in random order, and gives pairs.
    pub fn time_pair(
        &mut self,
        changed: &Settings,
        work: &[Workload],
    ) -> Result<Vec<(f64, f64)>, Stop> {
        let (both, first) = ([&self.settings, changed], fastrand::usize(..2));
        let mut times: [Vec<f64>; 2] = Default::default();
        for turn in [first, 1 - first] {
            times[turn] = self.rig.time(both[turn], work)?.seconds;
        }
        let [before, after] = times;
        Ok(before.into_iter().zip(after).collect())
    }
}
