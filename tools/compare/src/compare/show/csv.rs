//! Every sample, a row each.

use crate::compare::report::{FORMAT_VERSION, Report};

/// A run's own value has neither an operation nor a size.
pub fn csv(report: &Report) -> String {
    let mut rows = String::from("version,program,variant,verdict,round,operation,bytes,value\n");
    let program = text_cell(&report.program);
    for variant in &report.variants {
        let (label, verdict) = (text_cell(&variant.label), variant.standing.verdict.word());
        let start = format!("{FORMAT_VERSION},{program},{label},{verdict}");
        for (round, value) in variant.samples.iter().enumerate() {
            rows += &format!("{start},{},,,{value}\n", round + 1);
            for each in &variant.parts {
                let Some(value) = each.samples[round] else { continue };
                let operation = text_cell(&each.part.operation);
                let bytes = each.part.bytes.map(|bytes| bytes.to_string()).unwrap_or_default();
                rows += &format!("{start},{},{operation},{bytes},{value}\n", round + 1);
            }
        }
    }
    rows
}

/// Quoted, and marked as text where a spreadsheet would take it for a formula.
fn text_cell(text: &str) -> String {
    let mark = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{mark}{}\"", text.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::text_cell;

    #[test]
    fn a_formula_stays_text() {
        assert_eq!(text_cell(r#"=SUM(A1,"x")"#), r#""'=SUM(A1,""x"")""#);
        assert_eq!(text_cell("btl=sm,self"), r#""btl=sm,self""#);
    }
}
