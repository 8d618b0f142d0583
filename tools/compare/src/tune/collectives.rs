//! The collectives: a job that searches for each operation, then fresh jobs that confirm.

use std::time::{Duration, Instant};

use mortise_launcher::Error;
use mortise_launcher::table::counted;
use mortise_mpi::Operation;
use mortise_statistics::Risk;

use super::gain::Gain;
use super::protocol::{Layout, Proposal, Request, Search, SearchResult, Workload};
use super::session::Session;
use super::{formats, plan};
use crate::job::{Job, Stop};

/// The share of the collectives' time that goes to searching. The rest is for confirming.
const SEARCHING: f64 = 0.45;

/// About how many pairs of jobs it takes to confirm one of many changes.
const PAIRS_NEEDED: f64 = 20.0;
/// A job times at least this many changes, so that its start is not all that it does.
const MIN_CHANGES_PER_JOB: usize = 8;

/// An operation to tune, with its sizes unless all are wanted.
pub type Target = (Operation, Option<Vec<usize>>);

/// A proposal, and what fresh jobs make of it.
pub struct Change {
    pub operation: Operation,
    pub proposal: Proposal,
    pub gain: Gain,
}

/// Fills `changes`, by operation and size. Only those whose gain is confirmed may be used.
pub fn tune(
    session: &mut Session<'_>,
    layout: &Layout,
    targets: &[Target],
    changes: &mut Vec<Change>,
) -> Result<(), Stop> {
    let untuned = session.probe(session.options.clone())?;
    let (mut proposals, deadline) = (Vec::new(), session.deadline(SEARCHING));
    let mut cut_short = Vec::new();
    for (index, target @ (operation, _)) in targets.iter().enumerate() {
        let time = deadline.first_of(targets.len() - index).time_left();
        match time.and_then(|time| search(session, &untuned, layout, target, time)) {
            Ok(found) => {
                cut_short.extend((found.unmeasured > 0).then(|| operation.name()));
                proposals.extend(found.proposals.into_iter().map(|each| (*operation, each)));
            }
            Err(Stop::Failed(why)) => session.warn(&format!("{operation} is not tuned: {why}")),
            Err(Stop::Interrupted) => return Err(Stop::Interrupted),
        }
    }
    if !cut_short.is_empty() {
        let operations = cut_short.join(", ");
        session
            .warn(&format!("time ran out for the largest sizes of {operations}; raise `--time`"));
    }
    let (risk, ratio) = (Risk::USUAL.among(proposals.len()), session.arguments.worthwhile_ratio());
    let change =
        |(operation, proposal)| Change { operation, proposal, gain: Gain::new(risk, ratio) };
    changes.extend(proposals.into_iter().map(change));
    confirm(session, &untuned, layout, changes)
}

fn search(
    session: &mut Session<'_>,
    untuned: &Job,
    layout: &Layout,
    (operation, sizes): &Target,
    time: Duration,
) -> Result<SearchResult, Stop> {
    let step = plan::step(*operation, layout.ranks);
    let search = Search {
        operation: operation.to_string(),
        choices: plan::choices(&untuned.mca, *operation)?,
        buckets: plan::buckets(sizes.as_deref(), step),
        worthwhile_ratio: session.arguments.worthwhile_ratio(),
        time,
        step,
    };
    session.show(format!("{operation}: trying {}", counted(search.choices.len() as u64, "choice")));
    let findings: SearchResult = session.ask(untuned, &Request::Search(search))?;
    findings.faults.iter().for_each(|fault| session.warn(fault));
    Ok(findings)
}

/// Times each change in jobs without the rules and with them, until none is in doubt. If the time
/// will not do for all, it goes to those that promise the most.
fn confirm(
    session: &mut Session<'_>,
    untuned: &Job,
    layout: &Layout,
    changes: &mut [Change],
) -> Result<(), Stop> {
    let unwritable = |cause| Error::new("cannot write a temporary file").because(cause);
    let file = tempfile::NamedTempFile::with_prefix("mortise-tune-").map_err(unwritable)?;
    let rules = formats::rules(layout, &changes.iter().collect::<Vec<_>>());
    std::fs::write(&file, rules).map_err(unwritable)?;
    let tuned = session.probe(session.with(formats::RULES, &file.path().to_string_lossy()))?;
    let mut at_once = MIN_CHANGES_PER_JOB;
    loop {
        let mut open: Vec<_> = changes.iter_mut().filter(|it| it.gain.is_undecided()).collect();
        let count = counted(open.len() as u64, "change");
        if open.is_empty() {
            return Ok(());
        }
        let Ok(time_left) = session.deadline(1.0).time_left() else {
            session.warn(&format!("time ran out to confirm {count}; raise `--time`"));
            return Ok(());
        };
        session.show(format!("confirming {count}"));
        open.sort_by(|a, b| a.proposal.ratio.total_cmp(&b.proposal.ratio));
        open.truncate(at_once);
        let workload = |change: &&mut Change| Workload {
            benchmark: change.operation.to_string(),
            bytes: change.proposal.bucket.bytes,
            partner: None,
        };
        let work: Vec<_> = open.iter().map(workload).collect();
        let started = Instant::now();
        let pairs = session.time_pair([untuned, &tuned], &work)?;
        let pairs_left = time_left.div_duration_f64(started.elapsed());
        let affordable = work.len() as f64 * (pairs_left / PAIRS_NEEDED).min(2.0);
        at_once = MIN_CHANGES_PER_JOB.max(affordable as usize);
        open.iter_mut().zip(pairs).for_each(|(change, pair)| change.gain.push(pair));
    }
}
