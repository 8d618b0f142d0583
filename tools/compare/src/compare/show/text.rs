//! The report for a terminal.

use std::io::stdout;

use mortise_launcher::table::{bold, columns, counted};

use crate::compare::report::{Report, VariantResult};
use crate::units::Unit;

pub fn text(report: &Report) -> String {
    let ranks = report.ranks();
    let ranks = (ranks > 0).then(|| format!(" on {}", counted(ranks as u64, "rank")));
    let title = format!("{}{}: {}", report.program, ranks.unwrap_or_default(), report.metric);
    let by =
        if report.parts().iter().any(|part| part.bytes.is_some()) { "size" } else { "function" };
    let sections = [
        (&*title, verdicts(report)),
        (&format!("By {by}"), parts(report)),
        ("What ran", what_ran(report)),
        ("Settings that had no effect", idle(report)),
        ("Failures", failures(report)),
    ];
    let shown = sections.iter().filter(|(_, rows)| !rows.is_empty());
    let mut shown: Vec<_> =
        shown.map(|(title, rows)| format!("{}\n{rows}", bold(title, &stdout()))).collect();
    if report.interrupted {
        let after = Unit::Seconds.show(report.seconds);
        shown.push(format!("Interrupted after {after}: this is what is known so far.\n"));
    }
    shown.join("\n")
}

fn verdicts(report: &Report) -> String {
    let ratio = format!("ratio ({} interval)", report.confidence_text());
    let head = ["variant", "runs", "median", &ratio, "verdict"].map(String::from);
    let row = |VariantResult { label, samples, comparison, summary, .. }: &VariantResult| {
        let (median, ratio) = (comparison.median_text(report), comparison.ratio_text());
        [label.clone(), samples.len().to_string(), median, ratio, summary.clone()]
    };
    columns([head].into_iter().chain(report.variants.iter().map(row)))
}

/// A row for each part and variant but the baseline.
fn parts(report: &Report) -> String {
    let Some((baseline, others)) = report.variants.split_first() else { return String::new() };
    let mut rows = Vec::new();
    for part in report.parts() {
        let base = baseline.part(part).map(|each| each.comparison.median_text(report));
        let mut start = [part.to_string(), base.unwrap_or("-".into())];
        for variant in others {
            let Some(comparison) = variant.part(part).map(|each| &each.comparison) else {
                continue;
            };
            let [part, base] = std::mem::take(&mut start);
            let label = if others.len() > 1 { variant.label.clone() } else { String::new() };
            let (median, verdict) =
                (comparison.median_text(report), comparison.verdict.word().into());
            rows.push([part, base, label, median, comparison.ratio_text(), verdict]);
        }
    }
    if !rows.is_empty() {
        rows.insert(0, ["", "baseline", "", "median", "ratio", ""].map(String::from));
    }
    columns(rows)
}

/// What all have in common, then what sets each apart.
fn what_ran(report: &Report) -> String {
    let mut rows = Vec::new();
    let mut list = |label: &str, items: Vec<String>| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        rows.extend(labels.zip(items).map(|(label, item)| [label.to_owned(), item]));
    };
    if let Some(first) = report.variants.iter().find(|variant| variant.ran.ranks > 0) {
        list("all", first.ran.items().filter(|item| report.all_ran(item)).cloned().collect());
    }
    for VariantResult { label, ran, .. } in &report.variants {
        let own = ran.items().filter(|item| !report.all_ran(item)).cloned();
        list(label, own.chain(ran.given()).collect());
    }
    columns(rows)
}

fn idle(report: &Report) -> String {
    columns(report.variants.iter().flat_map(|VariantResult { label, ran, .. }| {
        ran.idle.iter().map(|[setting, why]| [label.clone(), setting.clone(), why.clone()])
    }))
}

fn failures(report: &Report) -> String {
    let failure = |VariantResult { label, failure, .. }: &VariantResult| {
        Some(format!("  {label}: {}\n", failure.as_ref()?.replace('\n', "\n  ")))
    };
    report.variants.iter().filter_map(failure).collect()
}
