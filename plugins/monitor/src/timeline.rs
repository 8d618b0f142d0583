//! The timeline, in Chrome's trace event format: a process for each rank.

use std::io::{self, Write};

use crate::ledger::{Log, Span};

pub fn write(out: &mut dyn Write, logs: &[Log]) -> io::Result<()> {
    let origin = logs.iter().map(|log| log.epoch).min().unwrap_or(0);
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    for (rank, log) in logs.iter().enumerate() {
        let comma = if rank == 0 { "" } else { "," };
        let name = format!(r#""name":"process_name","args":{{"name":"rank {rank}"}}"#);
        write!(out, "{comma}\n{{\"ph\":\"M\",\"pid\":{},{name}}}", rank + 1)?;
        for (track, Span { activity, start, took, bytes, peer }) in assign_tracks(&log.spans) {
            let (start, took) = (microseconds(log.epoch - origin + start), microseconds(took));
            let peer = peer.map_or(String::new(), |peer| format!(r#","peer":{peer}"#));
            let place =
                format!(r#""pid":{},"tid":{},"ts":{start},"dur":{took}"#, rank + 1, track + 1);
            let what = format!(r#""name":"{}","args":{{"bytes":{bytes}{peer}}}"#, activity.name());
            write!(out, ",\n{{\"ph\":\"X\",{place},{what}}}")?;
        }
    }
    writeln!(out, "\n]}}")
}

/// Puts each call on the first free track, since the slices of a track must not overlap.
fn assign_tracks(spans: &[Span]) -> impl Iterator<Item = (usize, Span)> {
    let mut spans = spans.to_vec();
    spans.sort_by_key(|span| span.start);
    let mut free_from: Vec<u64> = Vec::new();
    spans.into_iter().map(move |span| {
        let track = free_from.iter().position(|time| *time <= span.start).unwrap_or_else(|| {
            free_from.push(0);
            free_from.len() - 1
        });
        free_from[track] = span.start + span.took;
        (track, span)
    })
}

fn microseconds(nanoseconds: u64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}
