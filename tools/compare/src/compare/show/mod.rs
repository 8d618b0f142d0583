//! The formats of a report.

mod csv;
mod html;
mod markup;
mod plots;
mod scale;
mod text;

pub use self::csv::csv;
pub use self::html::html;
pub use self::text::text;
use super::report::{Report, Standing, Verdict};

pub fn json(report: &Report) -> String {
    serde_json::to_string_pretty(report).expect("all its keys are text") + "\n"
}

impl Standing {
    fn median_text(&self, report: &Report) -> String {
        self.median.map_or("-".into(), |median| report.unit.show(median))
    }

    /// With its interval.
    fn ratio_text(&self) -> String {
        match self.estimate {
            Some(_) if self.verdict == Verdict::Baseline => "1".into(),
            Some(estimate) => estimate.to_string(),
            None => "-".into(),
        }
    }
}

impl Report {
    /// As in `95%`.
    fn confidence_text(&self) -> String {
        format!("{}%", (self.confidence * 1e6).round() / 1e4)
    }
}
