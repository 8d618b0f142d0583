//! The report as one page, with no script and nothing to fetch.

use std::collections::BTreeSet;

use maud::{Markup, html};
use mortise_launcher::table::counted;

use super::plots::{self, colour, with_samples};
use crate::compare::report::{
    Comparison, FORMAT_VERSION, PartResult, Report, VariantResult, Verdict,
};
use crate::job::quoted;
use crate::page::scale::Scale;
use crate::page::{page, section, table};
use crate::units::Unit;

pub fn html(report: &Report) -> String {
    let runs = report.variants.iter().map(|variant| variant.samples.len() as u64).sum();
    let header = html! {
        h1 { (headline(report)) }
        p { code { (report.program) } }
        p.muted {
            @if report.ranks() > 0 { (counted(report.ranks() as u64, "rank")) " · " }
            (report.metric) " · " (counted(runs, "run")) " in " (Unit::Seconds.show(report.seconds))
        }
    };
    let body = html! {
        @if report.interrupted { p.notice { "Interrupted: this is what was known by then." } }
        @for warning in &report.warnings { p.notice { (warning) } }
        (verdicts(report))
        @if runs > 0 { (run_plots(report)) }
        (size_plots(report))
        (parts(report))
        (what_ran(report))
        footer {
            p { code { (quoted(&report.command)) } }
            p { (report.machine) " · seed " (report.seed) }
        }
    };
    page("compare", &report.program, FORMAT_VERSION, [header, body])
}

/// Names the fastest variant, or the slowest if none beats the baseline.
fn headline(report: &Report) -> Markup {
    let distance =
        |it: &&VariantResult| it.comparison.estimate.map_or(0.0, |it| it.ratio.ln().abs());
    let furthest = |verdict| {
        let fitting = report.variants.iter().filter(|each| each.comparison.verdict == verdict);
        fitting.max_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let baseline = html! { code { (report.variants[0].label) } };
    match furthest(Verdict::Faster).or(furthest(Verdict::Slower)) {
        Some(it) => html! { code { (it.label) } " is " (it.summary) " than " (baseline) },
        None if report.variants[0].failure.is_some() => html! { "The baseline failed" },
        None if furthest(Verdict::Unclear).is_none() => {
            html! { "Only the baseline ran to its end" }
        }
        None => html! { "No variant clearly differs from " (baseline) },
    }
}

fn name(index: usize, variant: &VariantResult) -> Markup {
    html! { span.name.(colour(index)) { (variant.label) } }
}

fn with_legend(report: &Report, plot: Markup) -> Markup {
    html! { (plot) p.legend { @for (index, each) in with_samples(report) { (name(index, each)) } } }
}

/// The cells for the median, the ratio, its picture and the verdict.
fn comparison_cells(
    report: &Report,
    comparison: &Comparison,
    words: &str,
    scale: &Scale,
) -> Markup {
    let class = comparison.verdict.word();
    let (words, more) = words.split_once(": ").unwrap_or((words, ""));
    html! {
        td.number { (comparison.median_text(report)) }
        td.number { (comparison.ratio_text()) }
        td.interval.(class) { (plots::interval(comparison, scale)) }
        td { span.verdict.(class) { (words) } " " small.number { (more) } }
    }
}

fn verdicts(report: &Report) -> Markup {
    let scale = plots::interval_scale(report.variants.iter().map(|each| &each.comparison));
    let rows = html! {
        @for (index, variant) in report.variants.iter().enumerate() {
            tr {
                td { (name(index, variant)) }
                td.number { (variant.samples.len()) }
                (comparison_cells(report, &variant.comparison, &variant.summary, &scale))
            }
        }
    };
    let note = format!(
        "The ratio is to the baseline, and {} is better. All intervals hold together with {} \
         confidence.",
        if report.higher_is_better { "higher" } else { "lower" },
        report.confidence_text()
    );
    let head = ["Variant", "Runs", "Median", "Ratio (interval)", "", "Verdict"];
    table("Verdicts", &note, &head, rows)
}

fn run_plots(report: &Report) -> Markup {
    let spread = "Each run, the middle half of them, and the median.";
    let drift = "Runs are compared with their neighbours, so slow drift cancels.";
    html! {
        div.panels {
            (section("Distributions", spread, plots::distributions(report)))
            (section("Runs over time", drift, with_legend(report, plots::history(report))))
        }
    }
}

fn size_plots(report: &Report) -> Markup {
    let sized = report.parts().into_iter().filter(|part| part.bytes.is_some());
    let operations: BTreeSet<_> = sized.map(|part| part.operation.as_str()).collect();
    let panel = |operation: &str| {
        let what = if operation.is_empty() { "The number" } else { operation };
        let plot = with_legend(report, plots::against_size(report, operation));
        let note = "Medians, in bands that hold the middle half of the runs.";
        section(&format!("{what} against message size"), note, plot)
    };
    html! { @if !operations.is_empty() { div.panels { @for it in operations { (panel(it)) } } } }
}

fn parts(report: &Report) -> Markup {
    let all = report.variants.iter().flat_map(|variant| &variant.parts);
    let scale = plots::interval_scale(all.map(|each| &each.comparison));
    let others = || report.variants.iter().enumerate().skip(1);
    let rows = html! {
        @for part in report.parts() {
            @let base = report.variants[0].part(part).map(|it| it.comparison.median_text(report));
            @let measured = others().filter_map(|(at, it)| Some((name(at, it), it.part(part)?)));
            @for (row, (name, PartResult { comparison, .. })) in measured.enumerate() {
                tr.first[row == 0].further[row > 0] {
                    td.number { @if row == 0 { (part) } }
                    td.number { @if row == 0 { (base.as_deref().unwrap_or("-")) } }
                    td { (name) }
                    (comparison_cells(report, comparison, comparison.verdict.word(), &scale))
                }
            }
        }
    };
    let head = ["", "Baseline", "Variant", "Median", "Ratio (interval)", "", "Verdict"];
    let note = "The intervals are wider here, so that they too hold all together.";
    table("In detail", note, &head, rows)
}

fn what_ran(report: &Report) -> Markup {
    let rows = html! {
        @for (index, variant) in report.variants.iter().enumerate() {
            @let VariantResult { ran, failure, .. } = variant;
            @let cell = html! {
                @for item in ran.items() { code.chip.own[!report.all_ran(item)] { (item) } " " }
                @for given in ran.given() { code.chip.own { (given) } " " }
                @for [setting, why] in &ran.idle {
                    p { small { "No effect: " (setting) ": " (why) } }
                }
                @if let Some(why) = failure { pre { (why) } }
            };
            @if !cell.0.is_empty() { tr.ran { td { (name(index, variant)) } td { (cell) } } }
        }
    };
    let note = "As the ranks reported it. What sets a variant apart is marked.";
    table("What ran", note, &["Variant", "Components and algorithms"], rows)
}
