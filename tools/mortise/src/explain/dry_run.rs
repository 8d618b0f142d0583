//! Starts the runtime on a sample of the job's ranks, and prints the records that it makes.

use std::collections::BTreeMap;
use std::io::stdout;

use mortise_mca::{Bid, Mca, Record, Verdict};
use mortise_plugin::{ByteSize, Result};
use mortise_runtime::Peer;
use mortise_runtime::Preview;
use mortise_runtime::coll::Decision;
use mortise_runtime::coll::Operation;
use mortise_runtime::local::{Job, Plan};

use super::{Call, peers};
use crate::table::{bold, columns, counted};

/// The sizes that are sampled: zero, and the powers of two up to this.
const LARGEST: usize = 1 << 30;

/// `nodes` holds each rank's node, and `levels` the rows on the levels inside one.
pub fn report(
    mca: Mca,
    nodes: &[usize],
    levels: Vec<[String; 2]>,
    call: Option<&Call>,
) -> Result<String> {
    let mut crowds = BTreeMap::<usize, usize>::new();
    nodes.iter().for_each(|node| *crowds.entry(*node).or_default() += 1);
    // One peer of each class is enough, however large the job is.
    let mut sample = vec![0];
    sample.extend(crowds.values().any(|ranks| *ranks > 1).then_some(0));
    sample.extend((crowds.len() > 1).then_some(1));

    let mut records = mca.records()?;
    let job = Job::start(&Plan::new(mca, sample))?;
    let rank = &job.ranks()[0];
    let preview = rank.world().preview(nodes.len() as u32, crowds.len() as u32)?;
    for made in rank.records().into_iter().chain([preview.record().clone()]) {
        records
            .iter_mut()
            .filter(|r| r.framework == made.framework)
            .for_each(|r| *r = made.clone());
    }

    let (ranks, node_count) =
        (counted(nodes.len() as u64, "rank"), counted(crowds.len() as u64, "node"));
    let mut sections = vec![format!("{ranks} on {node_count}\n")];
    sections.extend(records.iter().map(framework));
    let files = records.iter().flat_map(|record| {
        record.bids.iter().filter(|bid| bid.priority.is_some()).filter_map(|bid| {
            let file = bid.file.as_ref()?.display().to_string();
            Some([format!("{}/{}", record.framework, bid.name), file])
        })
    });
    let files = Some(columns(files)).filter(|rows| !rows.is_empty());
    sections.extend(files.map(|rows| format!("{}\n{rows}", bold("Plugins", &stdout()))));
    let route = |peer| {
        let carrier = rank.carrier_to(peer).unwrap_or_else(|_| "unreachable".into());
        [peers(rank.distance_to(peer)), carrier]
    };
    let routes = columns((0..job.ranks().len() as u32).map(Peer).map(route));
    sections.push(format!("{}\n{routes}", bold("Messages", &stdout())));
    if !levels.is_empty() {
        sections.push(format!("{}\n{}", bold("Levels inside a node", &stdout()), columns(levels)));
    }
    if let Some(call) = call {
        let title = bold(call.operation.name(), &stdout());
        sections.push(format!("{title}\n{}", columns(decisions(&preview, call)?)));
    }
    for warning in job.take_warnings() {
        eprintln!("mortise: warning: {warning}");
    }
    Ok(sections.join("\n"))
}

fn framework(record: &Record) -> String {
    let row = |bid: &Bid| {
        let priority = bid.priority.map_or("-".into(), |priority| priority.to_string());
        let setting = bid.setting.as_ref().map(|setting| format!("; {setting}"));
        [bid.name.clone(), priority, format!("{}{}", bid.verdict, setting.unwrap_or_default())]
    };
    let undecided = record.bids.iter().any(|bid| bid.verdict == Verdict::Eligible);
    let note = if undecided { " (asked in this order, when first needed)" } else { "" };
    format!("{}{note}\n{}", bold(record.framework, &stdout()), columns(record.bids.iter().map(row)))
}

/// A row for the call's size, or else for each run of sizes that get the same decision.
fn decisions(preview: &Preview, call: &Call) -> Result<Vec<[String; 3]>> {
    let decide =
        |bytes| preview.decide(call.operation, call.form, bytes).map(|made| describe(&made));
    let row = |sizes: String, [algorithm, reason]: [String; 2]| [sizes, algorithm, reason];
    if call.operation == Operation::BARRIER {
        return Ok(vec![row("any size".into(), decide(0)?)]);
    }
    if let Some(bytes) = call.bytes {
        return Ok(vec![row(ByteSize(bytes).to_string(), decide(bytes)?)]);
    }
    let (mut rows, mut from) = (Vec::new(), 0);
    let mut current = decide(0)?;
    for probe in (0..=LARGEST.ilog2()).map(|power| 1usize << power) {
        while decide(probe)? != current {
            let (mut same, mut other) = (from.max(probe / 2), probe);
            while other - same > 1 {
                let middle = same.midpoint(other);
                *(if decide(middle)? == current { &mut same } else { &mut other }) = middle;
            }
            let ended = std::mem::replace(&mut current, decide(other)?);
            rows.push(row(format!("from {}", ByteSize(from)), ended));
            from = other;
        }
    }
    let is_alone = rows.is_empty() && call.operation.has_local_size();
    let sizes = if is_alone { "any size".into() } else { format!("from {}", ByteSize(from)) };
    rows.push(row(sizes, current));
    Ok(rows)
}

fn describe(decision: &Decision) -> [String; 2] {
    let Decision { component_name, algorithm_name, tuning, reason, .. } = decision;
    let segment =
        (tuning.segment > 0).then(|| format!(" in segments of {}", ByteSize(tuning.segment)));
    [
        format!("{component_name}:{algorithm_name}{}", segment.unwrap_or_default()),
        reason.to_string(),
    ]
}
