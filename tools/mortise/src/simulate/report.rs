//! The figures of a simulation, for people and for programs.

use std::collections::BTreeSet;

use mortise_compare::units::size;
use mortise_launcher::Result;
use mortise_plugin::ByteSize;
use mortise_simulator::{LinkLoad, Operation, Outcome};
use serde::Serialize;

use super::Arguments;
use super::setup::Setup;
use crate::table::columns;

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
    busiest_links: Vec<BusyLink>,
}

/// What a link has carried.
#[derive(Serialize)]
pub struct BusyLink {
    pub name: String,
    pub bytes: u64,
    /// The share of the run that this takes at its full bandwidth.
    pub utilisation: f64,
}

impl BusyLink {
    pub fn all(outcome: &Outcome) -> Vec<Self> {
        let link = |link: &LinkLoad| Self {
            name: link.name.clone(),
            bytes: link.bytes,
            utilisation: link.busy.div_duration_f64(outcome.time).min(1.0),
        };
        outcome.busiest_links.iter().map(link).collect()
    }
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
            busiest_links: BusyLink::all(outcome),
        }
    }
}

pub fn json(
    operation: Operation,
    arguments: &Arguments,
    setup: &Setup,
    rows: &[Row],
) -> Result<String> {
    let all = serde_json::json!({
        "version": 1,
        "operation": operation.name(),
        "ranks": arguments.ranks(),
        "nodes": setup.nodes(arguments.ranks())?,
        "network": setup.model.shape,
        "checked": !arguments.no_payloads,
        "sweep": arguments.swept(),
        "runs": rows,
    });
    Ok(format!("{all:#}\n"))
}

pub fn table(
    operation: Operation,
    arguments: &Arguments,
    setup: &Setup,
    rows: &[Row],
) -> Result<String> {
    let titled = |title, is_used: bool| if is_used { title } else { "" };
    let heading = [
        "size",
        titled("value", !arguments.sweep.is_empty()),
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
            size(row.bytes_inside_nodes as u64),
            size(row.bytes_between_nodes as u64),
            format!("{:.1} µs", row.modelled_nanoseconds as f64 / 1000.0),
            Vec::from_iter(row.steps.iter().map(String::as_str)).join(", "),
        ]
    };
    Ok(format!(
        "{operation} on {}: {}\n{}",
        setup.describe(arguments.ranks())?,
        if arguments.no_payloads { "no result is checked" } else { "all results are right" },
        columns([heading.map(String::from)].into_iter().chain(rows.iter().map(cells)))
    ))
}
