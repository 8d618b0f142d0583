//! Times that can be held to a limit even on a busy machine.

use std::fs;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Stopwatch {
    begun: Instant,
    stalled_before: Option<Duration>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { stalled_before: stalled(), begun: Instant::now() }
    }

    pub fn elapsed(self) -> Duration {
        self.begun.elapsed()
    }

    /// The time so far, less all that a busy machine could account for. `None` if the kernel does
    /// not tell.
    pub fn without_stalls(self) -> Option<Duration> {
        let elapsed = self.elapsed();
        Some(elapsed.saturating_sub(stalled()?.saturating_sub(self.stalled_before?)))
    }
}

/// For how long, since the machine started, some process has waited for a core, a disk or memory.
fn stalled() -> Option<Duration> {
    let waited_for = |resource: &str| {
        // Its first line is like `some avg10=0.00 avg60=0.00 avg300=0.00 total=34407884`.
        let pressure = fs::read_to_string(format!("/proc/pressure/{resource}")).ok()?;
        let (_, total) = pressure.lines().next()?.split_once("total=")?;
        total.parse().ok().map(Duration::from_micros)
    };
    Some(waited_for("cpu")? + waited_for("io")? + waited_for("memory")?)
}
