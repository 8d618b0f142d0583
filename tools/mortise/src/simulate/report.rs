//! The figures of a simulation, for people and for programs.

use std::collections::BTreeSet;

use mortise_plugin::ByteSize;
use mortise_simulator::{Operation, Outcome};
use serde::Serialize;

use super::Arguments;
use crate::table::{columns, counted};

/// One size under one set of settings.
#[derive(Serialize)]
pub struct Row {
    pub bytes: usize,
    /// The swept parameter's value.
    value: Option<String>,
    algorithm: String,
    /// The nested collectives.
    steps: BTreeSet<String>,
    rounds: usize,
    messages: usize,
    bytes_inside_nodes: usize,
    bytes_between_nodes: usize,
    modelled_nanoseconds: u128,
}

impl Row {
    pub fn new(bytes: usize, value: Option<String>, outcome: &Outcome) -> Self {
        let nested = outcome.ran.iter().filter(|ran| ran.nested);
        Self {
            bytes,
            value,
            algorithm: outcome.algorithm(),
            steps: nested.map(|ran| format!("{} by {}", ran.operation, ran.name)).collect(),
            rounds: outcome.rounds,
            messages: outcome.total().messages,
            bytes_inside_nodes: outcome.inside.bytes,
            bytes_between_nodes: outcome.between.bytes,
            modelled_nanoseconds: outcome.time.as_nanos(),
        }
    }
}

pub fn json(operation: Operation, arguments: &Arguments, rows: &[Row]) -> String {
    let all = serde_json::json!({
        "version": 1,
        "operation": operation.name(),
        "ranks": arguments.ranks(),
        "nodes": arguments.nodes(),
        "sweep": arguments.sweep,
        "runs": rows,
    });
    format!("{all:#}\n")
}

pub fn table(operation: Operation, arguments: &Arguments, rows: &[Row]) -> String {
    let titled = |title, is_used: bool| if is_used { title } else { "" };
    let heading = [
        "size",
        titled("value", arguments.sweep.is_some()),
        "algorithm",
        "rounds",
        "messages",
        "inside nodes",
        "between nodes",
        "modelled time",
        titled("steps", rows.iter().any(|row| !row.steps.is_empty())),
    ];
    let cells = |row: &Row| {
        [
            ByteSize(row.bytes).to_string(),
            row.value.clone().unwrap_or_default(),
            row.algorithm.clone(),
            row.rounds.to_string(),
            row.messages.to_string(),
            amount(row.bytes_inside_nodes),
            amount(row.bytes_between_nodes),
            format!("{:.1} µs", row.modelled_nanoseconds as f64 / 1000.0),
            Vec::from_iter(row.steps.iter().map(String::as_str)).join(", "),
        ]
    };
    format!(
        "{operation} on {} in {}: all results are right\n{}",
        counted(arguments.ranks() as u64, "rank"),
        counted(arguments.nodes().into(), "node"),
        columns([heading.map(String::from)].into_iter().chain(rows.iter().map(cells)))
    )
}

fn amount(bytes: usize) -> String {
    match (bytes.max(1).ilog2() / 10).min(3) {
        0 => format!("{bytes} B"),
        unit => {
            let name = ["KiB", "MiB", "GiB"][unit as usize - 1];
            format!("{:.1} {name}", bytes as f64 / f64::from(1 << (10 * unit)))
        }
    }
}
