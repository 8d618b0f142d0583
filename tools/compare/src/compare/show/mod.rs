//! The formats of a report.

mod html;
mod plots;
mod text;

use mortise_bench::csv_record;

pub use self::html::html;
pub use self::text::text;
use super::report::{Comparison, FORMAT_VERSION, Report, VariantResult, Verdict};

/// A row for each sample. A run's own value has neither an operation nor a size.
pub fn csv(report: &Report) -> String {
    let mut rows = String::from("version,program,variant,verdict,round,operation,bytes,value\n");
    for VariantResult { label, comparison, samples, parts, .. } in &report.variants {
        let (program, verdict) = (&report.program, comparison.verdict.word());
        for (index, &value) in samples.iter().enumerate() {
            let parts = parts.iter().filter_map(|each| {
                Some((&*each.part.operation, each.part.bytes, each.samples[index]?))
            });
            for (operation, bytes, value) in [("", None, value)].into_iter().chain(parts) {
                let (round, bytes) = (index + 1, bytes.map_or(String::new(), |n| n.to_string()));
                rows += &csv_record(&[
                    &FORMAT_VERSION,
                    program,
                    label,
                    &verdict,
                    &round,
                    &operation,
                    &bytes,
                    &value,
                ]);
            }
        }
    }
    rows
}

impl Comparison {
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
