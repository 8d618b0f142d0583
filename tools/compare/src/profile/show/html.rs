//! The profile as one page.

use std::collections::BTreeSet;

use maud::{Markup, html};
use mortise_launcher::table::counted;

use super::{kind_name, plots, time};
use crate::job::quoted;
use crate::page::{page, section, table};
use crate::profile::report::{Calls, CollectiveCalls, FORMAT_VERSION, Report};

/// Rows of a table. The JSON file has them all.
const ROWS: usize = 20;

pub fn html(report: &Report) -> String {
    let header = html! {
        h1 { (report.headline()) }
        p { code { (report.program) } }
        p.muted { (counted(report.ranks.len() as u64, "rank")) " · " (time(report.run.seconds)) }
    };
    let kinds: BTreeSet<_> = report.traffic.iter().map(|flow| flow.kind).collect();
    let body = html! {
        @if let Some(failure) = &report.failure {
            div.notice { "The job did not end well: this is how far it came." pre { (failure) } }
        }
        @for warning in &report.warnings { p.notice { (warning) } }
        div.panels {
            (ranks(report))
            @for kind in kinds {
                @let title = format!("Traffic: {}", kind_name(kind));
                @let note = "Bytes from the rank on the left to the rank below.";
                (section(&title, note, plots::traffic(report, kind)))
            }
        }
        (calls(report, "Functions", &report.functions))
        (calls(report, "Call sites", &report.sites))
        (collectives(report))
        (unfinished(report))
        (advice(report))
        footer { p { code { (quoted(&report.command)) } } p { (report.machine) } }
    };
    page("profile", &report.program, FORMAT_VERSION, [header, body])
}

fn ranks(report: &Report) -> Markup {
    let body = html! {
        (plots::ranks(report))
        p.legend { @for (class, name) in plots::PARTS { span.name.(class) { (name) } } }
    };
    section("Ranks", "Each rank's time, from the end of MPI_Init.", body)
}

fn note(rows: usize) -> String {
    let cut =
        if rows > ROWS { format!(" These are the {ROWS} longest of {rows}.") } else { "".into() };
    format!("Times are means over the ranks, and counts are sums.{cut}")
}

fn calls(report: &Report, title: &str, all: &[Calls]) -> Markup {
    let longest = all.first().map_or(0.0, |calls| calls.time.mpi);
    let rows = html! {
        @for calls in all.iter().take(ROWS) {
            tr {
                td {
                    code { (calls.function) }
                    @if let Some(place) = &calls.caller { small title=[&place.file] { (place) } }
                }
                td.bar { (plots::bar(calls.time, longest)) }
                @for cell in calls.cells(report) { td.number { (cell) } }
            }
        }
    };
    table(title, &note(all.len()), &[&["function", ""][..], &Calls::HEADINGS].concat(), rows)
}

fn collectives(report: &Report) -> Markup {
    let longest = report.collectives.first().map_or(0.0, |calls| calls.time.mpi);
    let rows = html! {
        @for calls in report.collectives.iter().take(ROWS) {
            tr {
                @for cell in calls.cells() { td.number { (cell) } }
                td.bar { (plots::bar(calls.time, longest)) }
            }
        }
    };
    table("Collectives", &note(report.collectives.len()), &CollectiveCalls::HEADINGS, rows)
}

fn unfinished(report: &Report) -> Markup {
    let inside = report.ranks.iter().filter_map(|rank| Some((rank.rank, rank.ended_in.as_ref()?)));
    let rows = html! {
        @for (rank, call) in inside.take(ROWS) { tr { td.number { (rank) } td { code { (call) } } } }
    };
    table(
        "Unfinished calls",
        "Where the first ranks were when they ended.",
        &["rank", "call"],
        rows,
    )
}

fn advice(report: &Report) -> Markup {
    let body = html! {
        @for advice in &report.advice {
            div.advice {
                p { span.verdict.transfer { (advice.gain()) } " " (advice.finding) }
                pre { (advice.command) }
            }
        }
    };
    let note = "Each could gain no more than the time that it aims at. The gains do not add up.";
    html! { @if !report.advice.is_empty() { (section("What to try next", note, body)) } }
}
