//! The profile for a terminal.

use std::io::stdout;

use mortise_launcher::table::{bold, columns, counted};

use super::{kind_name, time};
use crate::profile::report::{Calls, CollectiveCalls, Flow, Rank, Report};
use crate::units::{percentage, size};

/// Rows of a table. The files have them all.
const ROWS: usize = 12;

pub fn text(report: &Report) -> String {
    let ranks_count = counted(report.ranks.len() as u64, "rank");
    let title = format!("{} on {ranks_count}: {}", report.program, time(report.run.seconds));
    let mut summary = format!("  {}.\n", report.headline());
    summary += "  Times are means over the ranks, and counts are sums.\n";
    if report.failure.is_some() {
        summary += "  The job did not end well: this is how far it came.\n";
    }
    let advice = report.advice.iter().map(|advice| {
        format!("  {}: {}\n      {}\n", advice.gain(), advice.finding, advice.command)
    });
    let sections = [
        (&*title, summary),
        ("Ranks", ranks(report)),
        ("Functions", calls(report, &report.functions)),
        ("Call sites", calls(report, &report.sites)),
        ("Collectives", collectives(report)),
        ("Traffic", traffic(report)),
        ("What to try next", advice.collect()),
    ];
    let shown = sections.iter().filter(|(_, rows)| !rows.is_empty());
    shown.map(|(title, rows)| format!("\n{}\n{rows}", bold(title, &stdout()))).collect()
}

/// The first rows, without the columns that are empty in all of them.
fn table<const N: usize>(headings: [&str; N], mut rows: Vec<[String; N]>) -> String {
    let more = rows.len().saturating_sub(ROWS);
    rows.truncate(ROWS);
    let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
    let headings = std::array::from_fn(|at| if is_used(at) { headings[at] } else { "" }.into());
    match (rows.len(), more) {
        (0, _) => String::new(),
        (_, 0) => columns([headings].into_iter().chain(rows)),
        _ => columns([headings].into_iter().chain(rows)) + &format!("  and {more} more\n"),
    }
}

/// Of many, those with the least and the most time in MPI come first.
fn ranks(report: &Report) -> String {
    let mut ranks = Vec::from_iter(&report.ranks);
    if ranks.len() > ROWS {
        ranks.sort_by(|a, b| a.run.inside.mpi.total_cmp(&b.run.inside.mpi));
        ranks[ROWS / 2..].rotate_right(ROWS / 2);
    }
    let has_nodes = ranks.iter().any(|rank| rank.node != ranks[0].node);
    let row = |Rank { rank, node, run, ended_in }: &Rank| {
        [
            rank.to_string(),
            if has_nodes { node.clone() } else { String::new() },
            time(run.seconds),
            time(run.outside),
            time(run.inside.waiting),
            time(run.inside.transfer),
            percentage(run.share(run.inside.mpi)),
            ended_in.clone().unwrap_or_default(),
        ]
    };
    let headings =
        ["rank", "node", "time", "outside MPI", "waiting", "transfer", "in MPI", "ended in"];
    table(headings, ranks.into_iter().map(row).collect())
}

/// The caller comes last, since its name may be long.
fn calls(report: &Report, all: &[Calls]) -> String {
    fn around<T>(first: T, [a, b, c, d, e, f, g]: [T; 7], last: T) -> [T; 9] {
        [first, a, b, c, d, e, f, g, last]
    }
    let row = |calls: &Calls| {
        let caller = calls.caller.as_ref().map(ToString::to_string).unwrap_or_default();
        around(calls.function.clone(), calls.cells(report), caller)
    };
    table(around("function", Calls::HEADINGS, "called from"), all.iter().map(row).collect())
}

fn collectives(report: &Report) -> String {
    table(
        CollectiveCalls::HEADINGS,
        report.collectives.iter().map(CollectiveCalls::cells).collect(),
    )
}

fn traffic(report: &Report) -> String {
    let row = |Flow { kind, from, to, transfers, bytes }: &Flow| {
        [format!("{from} -> {to}"), kind_name(*kind).into(), transfers.to_string(), size(*bytes)]
    };
    table(["ranks", "kind", "transfers", "bytes"], report.traffic.iter().map(row).collect())
}
