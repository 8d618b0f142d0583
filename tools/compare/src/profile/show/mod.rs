//! The formats of a profile.

mod html;
mod plots;
mod text;

use mortise_link::profile::Traffic;

pub use self::html::html;
pub use self::text::text;
use super::advice::Advice;
use super::report::{Calls, CollectiveCalls, Report};
use crate::units::{Unit, percentage, size};

fn time(seconds: f64) -> String {
    if seconds < 0.5e-9 { "0".into() } else { Unit::Seconds.show(seconds) }
}

fn kind_name(kind: Traffic) -> &'static str {
    match kind {
        Traffic::PointToPoint => "point-to-point",
        Traffic::OneSided => "one-sided",
        Traffic::Internal => "internal",
    }
}

impl Report {
    /// `seconds` as a percentage of the run.
    fn percent(&self, seconds: f64) -> String {
        percentage(self.run.share(seconds))
    }

    fn headline(&self) -> String {
        let inside = self.run.inside;
        let [mpi, waiting, transfer] =
            [inside.mpi, inside.waiting, inside.transfer].map(|seconds| self.percent(seconds));
        format!(
            "{mpi} of the time is in MPI: {waiting} waiting for late ranks, {transfer} transfer"
        )
    }
}

impl Calls {
    const HEADINGS: [&str; 7] =
        ["calls", "time", "of run", "waiting", "transfer", "longest wait", "late rank"];

    fn cells(&self, report: &Report) -> [String; 7] {
        [
            self.calls.to_string(),
            time(self.time.mpi),
            report.percent(self.time.mpi),
            time(self.time.waiting),
            time(self.time.transfer),
            time(self.longest_wait),
            self.late_rank.map(|rank| rank.to_string()).unwrap_or_default(),
        ]
    }
}

impl CollectiveCalls {
    const HEADINGS: [&str; 8] =
        ["operation", "size", "ranks", "algorithm", "calls", "time", "waiting", "transfer"];

    fn cells(&self) -> [String; 8] {
        [
            self.operation.clone(),
            size(self.bytes),
            self.ranks.to_string(),
            self.algorithm.clone(),
            self.calls.to_string(),
            time(self.time.mpi),
            time(self.time.waiting),
            time(self.time.transfer),
        ]
    }
}

impl Advice {
    fn gain(&self) -> String {
        format!("At most {} ({})", percentage(self.share), time(self.seconds))
    }
}
