//! `mortise simulate --replay`, and what it reports.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use mortise_compare::units::{Unit, percentage};
use mortise_launcher::{Error, Result};
use mortise_plugin::ByteSize;
use mortise_simulator::{Replayed, Span, Trace};
use serde::Serialize;
use serde_json::{Value, json};

use super::Arguments;
use super::report::BusyLink;
use super::setup::Setup;
use crate::record::{open, warn_of_omissions};
use crate::table::{bold, columns};

/// How many kinds of call the text shows.
const COSTLIEST: usize = 8;

#[derive(Serialize)]
struct Run {
    /// The swept parameter's value.
    value: Option<String>,
    modelled_nanoseconds: u128,
    share_in_mpi: f64,
    /// The costliest first.
    calls: Vec<Calls>,
    algorithms: BTreeSet<String>,
    busiest_links: Vec<BusyLink>,
}

#[derive(Serialize)]
struct Calls {
    function: String,
    up_to_bytes: u64,
    calls: u64,
    /// On all ranks together.
    nanoseconds: u128,
}

pub fn main(
    arguments: &Arguments,
    folder: &Path,
    common: &Setup,
    variants: &[(Option<String>, Setup)],
) -> Result<u8> {
    let trace = open(folder)?;
    warn_of_omissions(&trace);
    let mut runs = Vec::new();
    for (value, setup) in variants {
        let replayed = match &arguments.timeline {
            Some(file) => with_timeline(setup, &trace, file)?,
            None => setup.replay(&trace, &mut |_| {})?,
        };
        runs.push(Run::new(value.clone(), &replayed));
    }
    if arguments.json {
        let all = json!({
            "version": 1,
            "ranks": trace.ranks(),
            "nodes": common.nodes(trace.ranks())?,
            "network": common.model.shape,
            "omitted": trace.omitted(),
            "sweep": arguments.swept(),
            "runs": runs,
        });
        return crate::print(&format!("{all:#}\n"));
    }
    let title = format!("{} on {}", folder.display(), common.describe(trace.ranks())?);
    crate::print(&match &runs[..] {
        [only @ Run { value: None, .. }] => format!("{title}: {}", only.in_full(trace.ranks())),
        _ => {
            let heading = ["value", "modelled time", "in MPI"].map(String::from);
            format!(
                "{title}\n{}",
                columns([heading].into_iter().chain(runs.iter().map(Run::in_brief)))
            )
        }
    })
}

fn seconds(nanoseconds: u128) -> String {
    Unit::Seconds.show(nanoseconds as f64 / 1e9)
}

impl Run {
    fn new(value: Option<String>, replayed: &Replayed) -> Self {
        let Replayed { outcome, calls, .. } = replayed;
        let calls = calls.iter().map(|((function, bytes), cost)| Calls {
            function: function.to_string(),
            up_to_bytes: *bytes,
            calls: cost.calls,
            nanoseconds: cost.time.as_nanos(),
        });
        let mut calls: Vec<_> = calls.collect();
        calls.sort_by_key(|each| Reverse(each.nanoseconds));
        let outer = outcome.ran.iter().filter(|ran| !ran.nested);
        Self {
            modelled_nanoseconds: outcome.time.as_nanos(),
            share_in_mpi: replayed.share_in_mpi(),
            algorithms: outer.map(|ran| format!("{} by {}", ran.operation, ran.name)).collect(),
            busiest_links: BusyLink::all(outcome),
            value,
            calls,
        }
    }

    fn in_brief(&self) -> [String; 3] {
        let value = self.value.clone().unwrap_or_default();
        [value, seconds(self.modelled_nanoseconds), percentage(self.share_in_mpi)]
    }

    fn in_full(&self, ranks: usize) -> String {
        let in_mpi: u128 = self.calls.iter().map(|each| each.nanoseconds).sum();
        let call = |each: &Calls| {
            let size =
                (each.up_to_bytes > 0).then(|| ByteSize(each.up_to_bytes as usize).to_string());
            [
                each.function.escape_debug().to_string(),
                size.unwrap_or_default(),
                each.calls.to_string(),
                seconds(each.nanoseconds / ranks as u128),
                percentage(each.nanoseconds as f64 / in_mpi.max(1) as f64),
            ]
        };
        let heading = ["function", "up to", "calls", "time a rank", "of MPI"].map(String::from);
        let calls =
            columns([heading].into_iter().chain(self.calls.iter().take(COSTLIEST).map(call)));
        let link = |link: &BusyLink| {
            [
                link.name.clone(),
                mortise_compare::units::size(link.bytes),
                format!("busy {}", percentage(link.utilisation)),
            ]
        };
        let sections = [
            ("Costliest calls", calls),
            ("Collectives", columns(self.algorithms.iter().map(|name| [name.clone()]))),
            ("Busiest links", columns(self.busiest_links.iter().map(link))),
        ];
        let [_, time, share] = self.in_brief();
        let mut text = format!("{time} of modelled time, {share} of it in MPI\n");
        for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
            text += &format!("\n{}\n{rows}", bold(title, &io::stdout()));
        }
        text
    }
}

/// The timeline is in Chrome's trace event format, with a process for each rank.
fn with_timeline(setup: &Setup, trace: &Trace, file: &Path) -> Result<Replayed> {
    let unwritable = |cause| Error::new(format!("cannot write {}", file.display())).because(cause);
    let mut out = BufWriter::new(File::create(file).map_err(unwritable)?);
    let name = |rank: usize| {
        json!({"ph": "M", "pid": rank + 1, "name": "process_name", "args": {"name": format!("rank {rank}")}})
            .to_string()
    };
    let names = Vec::from_iter((0..trace.ranks()).map(name)).join(",\n");
    let mut written = write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{names}");
    let replayed = setup.replay(trace, &mut |span| {
        if written.is_ok() {
            written = write!(out, ",\n{}", slice(span));
        }
    });
    // The calls before a deadlock help to explain it.
    written
        .and_then(|()| out.write_all(b"\n]}\n"))
        .and_then(|()| out.flush())
        .map_err(unwritable)?;
    replayed
}

fn slice(span: &Span<'_>) -> Value {
    let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
    json!({
        "ph": "X",
        "pid": span.rank + 1,
        "tid": 1,
        "ts": microseconds(span.start),
        "dur": microseconds(span.took),
        "name": span.function,
        "args": {"bytes": span.bytes},
    })
}
