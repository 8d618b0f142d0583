//! A progress bar on standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

/// It draws only when told to, so nothing of it runs while a job is timed.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {elapsed:>4}  {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// `spent` is the share of the budget that is gone.
    pub fn show(&self, spent: f64, doing: String) {
        self.0.set_position((spent.min(1.0) * STEPS as f64) as u64);
        self.0.set_message(doing);
    }

    pub fn say(&self, message: &str) {
        self.0.suspend(|| eprintln!("mortise: {message}"));
    }
}
