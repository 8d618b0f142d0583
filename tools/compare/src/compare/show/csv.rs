//! Every sample, a row each.

use mortise_bench::csv_text;

use crate::compare::report::{FORMAT_VERSION, Report};

/// A run's own value has neither an operation nor a size.
pub fn csv(report: &Report) -> String {
    let mut rows = String::from("version,program,variant,verdict,round,operation,bytes,value\n");
    let program = csv_text(&report.program);
    for variant in &report.variants {
        let (label, verdict) = (csv_text(&variant.label), variant.standing.verdict.word());
        let start = format!("{FORMAT_VERSION},{program},{label},{verdict}");
        for (round, value) in variant.samples.iter().enumerate() {
            rows += &format!("{start},{},,,{value}\n", round + 1);
            for each in &variant.parts {
                let Some(value) = each.samples[round] else { continue };
                let operation = csv_text(&each.part.operation);
                let bytes = each.part.bytes.map(|bytes| bytes.to_string()).unwrap_or_default();
                rows += &format!("{start},{},{operation},{bytes},{value}\n", round + 1);
            }
        }
    }
    rows
}
