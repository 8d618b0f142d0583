//! The text of the files that `tune` writes.

use std::path::Path;

use mortise_mpi::Operation;
use mortise_rules::FORMAT_VERSION;

use super::collectives::Change;
use super::protocol::{Choice, Layout, Span};

/// The parameter that names a rule file.
pub const RULES: &str = "coll_base_rules";

/// A string for TOML, whose escapes are JSON's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The keys of a rule that say what it uses.
pub fn using(choice: &Choice) -> String {
    let knob = |(name, value): (&str, String)| match value.parse::<u32>() {
        Ok(count) => format!(", {name} = {count}"),
        Err(_) => format!(", {name} = {}", quoted(&value)),
    };
    format!("use = {}{}", quoted(&choice.name()), choice.settings().map(knob).collect::<String>())
}

/// A rule file that uses `choice` wherever it can.
pub fn only_rule(operation: &str, choice: &Choice) -> String {
    format!("version = {FORMAT_VERSION}\n{operation} = [{{ {} }}]\n", using(choice))
}

/// Each operation's changes.
fn by_operation<'a>(changes: &'a [&'a Change]) -> impl Iterator<Item = &'a [&'a Change]> {
    changes.chunk_by(|a, b| a.operation == b.operation)
}

/// The changes that make each rule: neighbours with the same choice.
pub fn by_rule<'a>(changes: &'a [&'a Change]) -> impl Iterator<Item = (Span, &'a [&'a Change])> {
    let continues = |a: &&Change, b: &&Change| {
        (a.operation, &a.proposal.choice) == (b.operation, &b.proposal.choice)
            && a.proposal.bucket.span.below == Some(b.proposal.bucket.span.from)
    };
    changes.chunk_by(continues).map(|joined| {
        let below = joined[joined.len() - 1].proposal.bucket.span.below;
        (Span { below, ..joined[0].proposal.bucket.span }, joined)
    })
}

pub fn rules(Layout { ranks, nodes, .. }: &Layout, changes: &[&Change]) -> String {
    let mut text = format!("version = {FORMAT_VERSION}\n");
    for own in by_operation(changes) {
        text += &format!("\n{} = [\n", own[0].operation);
        for (span, joined) in by_rule(own) {
            let bytes = Some(span.to_string()).filter(|span| !span.is_empty());
            let bytes = bytes.map(|span| format!("bytes = \"{span}\", ")).unwrap_or_default();
            let using = using(&joined[0].proposal.choice);
            text += &format!("    {{ ranks = {ranks}, nodes = {nodes}, {bytes}{using} }},\n");
        }
        text += "]\n";
    }
    text
}

/// Lines that `--tune` reads alike as TOML and as a plain file. Of two `values` for one parameter, the
/// later counts. `rules` is absolute.
pub fn settings(values: impl IntoIterator<Item = (String, String)>, rules: &Path) -> String {
    let mut all = std::collections::BTreeMap::from_iter(values);
    all.insert(RULES.into(), rules.to_string_lossy().into());
    all.iter().map(|(name, value)| format!("{name} = {}\n", quoted(value))).collect()
}

/// Whether Open MPI can express it. Its rules do not see the size of a scan or of most `v` forms.
pub fn exported(change: &Change) -> Option<&Choice> {
    let is_scan = [Operation::SCAN, Operation::EXSCAN].contains(&change.operation);
    change.proposal.for_open_mpi.as_ref().filter(|_| !is_scan && !change.operation.has_local_size())
}

/// Open MPI's classic format, in which each rule holds until the next, and algorithm 0 is none.
pub fn open_mpi_rules(Layout { ranks, .. }: &Layout, changes: &[&Change]) -> String {
    let changes: Vec<_> = changes.iter().copied().filter(|it| exported(it).is_some()).collect();
    let mut text = format!("{} # collectives\n", by_operation(&changes).count());
    for own in by_operation(&changes) {
        let operation = own[0].operation;
        let per_rank = if operation == Operation::ALLGATHERV { *ranks } else { 1 };
        let mut starts = std::collections::BTreeMap::from([(0, None)]);
        for change in own {
            let Span { from, below } = change.proposal.bucket.span;
            starts.insert(from.div_ceil(per_rank), exported(change));
            starts.extend(below.map(|below| (below.div_ceil(per_rank), None)));
        }
        let mut starts = Vec::from_iter(starts);
        starts.dedup_by_key(|(_, choice)| *choice);
        let none = |ranks: usize| format!("{ranks} 1 # ranks, rules\n  0 0 0 0\n");
        text += &format!("\n{} 3 # {operation}, communicator sizes\n", operation.index());
        text += &format!("{}{ranks} {} # ranks, rules\n", none(1), starts.len());
        for (from, choice) in starts {
            text += &match choice {
                Some(choice @ Choice { algorithm, number, .. }) => {
                    let (fanout, segment) = (fanout(operation, choice), choice.knob("segment"));
                    format!("  {from} {number} {fanout} {segment} # {algorithm}\n")
                }
                None => format!("  {from} 0 0 0\n"),
            };
        }
        text += &none(ranks + 1);
    }
    text
}

/// Open MPI's rules have no defaults, so they state the fanout that ours run with.
fn fanout(operation: Operation, choice: &Choice) -> usize {
    match operation {
        _ if choice.knob("fanout") > 0 => choice.knob("fanout"),
        Operation::BCAST | Operation::REDUCE | Operation::ALLGATHER | Operation::ALLGATHERV => 4,
        _ => 0,
    }
}
