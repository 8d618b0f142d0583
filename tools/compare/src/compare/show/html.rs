//! The report as one page, with no script and nothing to fetch.

use std::collections::BTreeSet;

use mortise_launcher::table::counted;

use super::markup::{Text, colour};
use super::plots;
use super::scale::Scale;
use crate::compare::report::{FORMAT_VERSION, Finding, Report, Standing, Verdict};
use crate::units::Unit;

pub fn html(report: &Report) -> String {
    let (program, metric) = (Text(&report.program), Text(&report.metric));
    let runs = report.variants.iter().map(|variant| variant.samples.len() as u64).sum();
    let (runs, took) = (counted(runs, "run"), Unit::Seconds.show(report.seconds));
    let ranks = report.ranks();
    let ranks = if ranks > 0 { counted(ranks as u64, "rank") + " · " } else { String::new() };
    let sections = [notices, verdicts, runs_plotted, sizes_plotted, parts, what_ran, footer];
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="format-version" content="{FORMAT_VERSION}">
<title>mortise compare: {program}</title>
<style>
{style}</style>
</head>
<body>
<header>
<p class="brand">mortise compare</p>
<h1>{headline}</h1>
<p><code>{program}</code></p>
<p class="muted">{ranks}{metric} · {runs} in {took}</p>
</header>
{sections}
</body>
</html>
"#,
        style = include_str!("page.css"),
        headline = headline(report),
        sections = sections.map(|section| section(report)).join("\n"),
    )
}

/// The one thing to remember: the best variant, or else the worst.
fn headline(report: &Report) -> String {
    let distance = |it: &&Finding| it.standing.estimate.map_or(0.0, |it| it.ratio.ln().abs());
    let furthest = |verdict| {
        let fitting = report.variants.iter().filter(|each| each.standing.verdict == verdict);
        fitting.max_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let baseline = Text(&report.variants[0].label);
    match furthest(Verdict::Faster).or(furthest(Verdict::Slower)) {
        Some(Finding { label, summary, .. }) => {
            format!("<code>{}</code> is {summary} than <code>{baseline}</code>", Text(label))
        }
        None if report.variants[0].failure.is_some() => "The baseline failed".into(),
        None if furthest(Verdict::Unclear).is_none() => "Only the baseline ran to its end".into(),
        None => format!("No variant clearly differs from <code>{baseline}</code>"),
    }
}

fn section(title: &str, note: &str, body: &str) -> String {
    format!(r#"<section><h2>{}</h2><p class="muted">{note}</p>{body}</section>"#, Text(title))
}

fn table(head: &[&str], rows: &str) -> String {
    let head: String = head.iter().map(|title| format!("<th>{title}</th>")).collect();
    format!(r#"<div class="scroll"><table><tr>{head}</tr>{rows}</table></div>"#)
}

fn name(index: usize, variant: &Finding) -> String {
    format!(r#"<span class="name {}">{}</span>"#, colour(index), Text(&variant.label))
}

fn legend(report: &Report) -> String {
    let shown = report.variants.iter().enumerate().filter(|(_, each)| !each.samples.is_empty());
    let names: String = shown.map(|(index, variant)| name(index, variant)).collect();
    format!(r#"<p class="legend">{names}</p>"#)
}

/// The cells for the median, the ratio, its picture and the verdict.
fn standing_cells(report: &Report, standing: &Standing, words: &str, scale: &Scale) -> String {
    let (median, ratio) = (standing.median_text(report), standing.ratio_text());
    let (class, picture) = (standing.verdict.word(), plots::interval(standing, scale));
    let (words, more) = words.split_once(": ").unwrap_or((words, ""));
    format!(
        r#"<td class="number">{median}</td><td class="number">{ratio}</td>
<td class="interval {class}">{picture}</td>
<td><span class="verdict {class}">{words}</span> <small class="number">{more}</small></td>"#
    )
}

fn notices(report: &Report) -> String {
    let stopped = report.interrupted.then_some("Interrupted: this is what was known by then.");
    let warnings = stopped.into_iter().chain(report.warnings.iter().map(String::as_str));
    warnings.map(|warning| format!(r#"<p class="notice">{}</p>"#, Text(warning))).collect()
}

fn verdicts(report: &Report) -> String {
    let scale = plots::interval_scale(report.variants.iter().map(|each| &each.standing));
    let row = |(index, variant): (usize, &Finding)| {
        let cells = standing_cells(report, &variant.standing, &variant.summary, &scale);
        let (name, runs) = (name(index, variant), variant.samples.len());
        format!(r#"<tr><td>{name}</td><td class="number">{runs}</td>{cells}</tr>"#)
    };
    let rows: String = report.variants.iter().enumerate().map(row).collect();
    let note = format!(
        "The ratio is to the baseline, and {} is better. All intervals hold together with {} \
         confidence.",
        if report.higher_is_better { "higher" } else { "lower" },
        report.confidence_text()
    );
    let head = ["Variant", "Runs", "Median", "Ratio (interval)", "", "Verdict"];
    section("Verdicts", &note, &table(&head, &rows))
}

fn runs_plotted(report: &Report) -> String {
    if report.variants.iter().all(|variant| variant.samples.is_empty()) {
        return String::new();
    }
    let spread = "Each run, the middle half of them, and the median.";
    let drift = "Runs are compared with their neighbours, so slow drift cancels.";
    let spread = section("Distributions", spread, &plots::distributions(report));
    let drift = section("Runs over time", drift, &(plots::history(report) + &legend(report)));
    format!(r#"<div class="panels">{spread}{drift}</div>"#)
}

fn sizes_plotted(report: &Report) -> String {
    let sized = report.parts().into_iter().filter(|part| part.bytes.is_some());
    let operations: BTreeSet<_> = sized.map(|part| part.operation.as_str()).collect();
    let panel = |operation: &str| {
        let what = if operation.is_empty() { "The number" } else { operation };
        let plot = plots::against_size(report, operation) + &legend(report);
        let note = "Medians, in bands that hold the middle half of the runs.";
        section(&format!("{what} against message size"), note, &plot)
    };
    let panels: String = operations.into_iter().map(panel).collect();
    if panels.is_empty() { panels } else { format!(r#"<div class="panels">{panels}</div>"#) }
}

fn parts(report: &Report) -> String {
    let all = report.variants.iter().flat_map(|variant| &variant.parts);
    let scale = plots::interval_scale(all.map(|each| &each.standing));
    let mut rows = String::new();
    for part in report.parts() {
        let base = report.variants[0].part(part).map(|each| each.standing.median_text(report));
        let mut start = [part.to_string(), base.unwrap_or("-".into())];
        for (index, variant) in report.variants.iter().enumerate().skip(1) {
            let Some(standing) = variant.part(part).map(|each| &each.standing) else { continue };
            let [part, base] = std::mem::take(&mut start).map(Text);
            let cells = standing_cells(report, standing, standing.verdict.word(), &scale);
            let class = if part.0.is_empty() { "further" } else { "first" };
            rows += &format!(
                r#"<tr class="{class}"><td class="number">{part}</td><td class="number">{base}</td>
<td>{}</td>{cells}</tr>"#,
                name(index, variant)
            );
        }
    }
    if rows.is_empty() {
        return rows;
    }
    let head = ["", "Baseline", "Variant", "Median", "Ratio (interval)", "", "Verdict"];
    let note = "The intervals are wider here, so that they too hold all together.";
    section("In detail", note, &table(&head, &rows))
}

fn what_ran(report: &Report) -> String {
    let chip = |class: &str, text: &str| format!(r#"<code class="{class}">{}</code> "#, Text(text));
    let row = |(index, variant): (usize, &Finding)| {
        let Finding { ran, failure, .. } = variant;
        let class = |item| if report.all_ran(item) { "chip" } else { "chip own" };
        let mut cell: String = ran.items().map(|item| chip(class(item), item)).collect();
        for (name, value) in &ran.parameters {
            cell += &chip("chip own", &format!("{name} = {value}"));
        }
        for [setting, why] in &ran.idle {
            cell += &format!("<p><small>No effect: {}: {}</small></p>", Text(setting), Text(why));
        }
        cell.extend(failure.iter().map(|why| format!("<pre>{}</pre>", Text(why))));
        let name = name(index, variant);
        (!cell.is_empty())
            .then(|| format!(r#"<tr class="ran"><td>{name}</td><td>{cell}</td></tr>"#))
    };
    let rows: String = report.variants.iter().enumerate().filter_map(row).collect();
    if rows.is_empty() {
        return rows;
    }
    let note = "As the ranks reported it. What sets a variant apart is marked.";
    section("What ran", note, &table(&["Variant", "Components and algorithms"], &rows))
}

fn footer(report: &Report) -> String {
    let command = shlex::try_join(report.command.iter().map(String::as_str)).unwrap_or_default();
    let (command, machine, seed) = (Text(command), Text(&report.machine), report.seed);
    format!("<footer><p><code>{command}</code></p><p>{machine} · seed {seed}</p></footer>")
}
