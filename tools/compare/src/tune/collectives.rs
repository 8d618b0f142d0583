//! The collectives: a job that searches for each operation, then fresh jobs that confirm.

use std::time::{Duration, Instant};

use mortise_launcher::Error;
use mortise_launcher::table::counted;
use mortise_mpi::Operation;
use mortise_statistics::Risk;

use super::gain::Gain;
use super::protocol::{Findings, Layout, Proposal, Request, Search, Workload};
use super::session::Session;
use super::{plan, writing};
use crate::job::{Job, Stop};

/// The share of the collectives' time that goes to searching. The rest is for confirming.
const SEARCHING: f64 = 0.45;

/// About how many pairs of jobs it takes to confirm one of many changes.
const PAIRS_NEEDED: f64 = 20.0;
/// A job times at least this many changes, so that its start is not all that it does.
const FEWEST_AT_ONCE: usize = 8;

/// An operation to tune, with its sizes unless all are wanted.
pub type Subject = (Operation, Option<Vec<usize>>);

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
    subjects: &[Subject],
    changes: &mut Vec<Change>,
) -> Result<(), Stop> {
    let untuned = session.probe(session.options.clone())?;
    let (mut proposals, deadline) = (Vec::new(), session.deadline(SEARCHING));
    let mut hurried = Vec::new();
    for (index, subject @ (operation, _)) in subjects.iter().enumerate() {
        let time = deadline.first_of(subjects.len() - index).time_left();
        match time.and_then(|time| search(session, &untuned, layout, subject, time)) {
            Ok(found) => {
                hurried.extend((found.unmeasured > 0).then(|| operation.name()));
                proposals.extend(found.proposals.into_iter().map(|each| (*operation, each)));
            }
            Err(Stop::Failed(why)) => session.warn(&format!("{operation} is not tuned: {why}")),
            Err(Stop::Interrupted) => return Err(Stop::Interrupted),
        }
    }
    if !hurried.is_empty() {
        let operations = hurried.join(", ");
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
    (operation, sizes): &Subject,
    time: Duration,
) -> Result<Findings, Stop> {
    let step = plan::step(*operation, layout.ranks);
    let search = Search {
        operation: operation.to_string(),
        choices: plan::choices(&untuned.mca, *operation)?,
        cells: plan::cells(sizes.as_deref(), step),
        worthwhile_ratio: session.arguments.worthwhile_ratio(),
        time,
        step,
    };
    session.show(format!("{operation}: trying {}", counted(search.choices.len() as u64, "choice")));
    let findings: Findings = session.ask(untuned, &Request::Search(search))?;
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
    let rules = writing::rules(layout, &changes.iter().collect::<Vec<_>>());
    std::fs::write(&file, rules).map_err(unwritable)?;
    let tuned = session.probe(session.with(writing::RULES, &file.path().to_string_lossy()))?;
    let mut at_once = FEWEST_AT_ONCE;
    loop {
        let mut open: Vec<_> = changes.iter_mut().filter(|it| it.gain.is_in_doubt()).collect();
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
            bytes: change.proposal.cell.bytes,
            partner: None,
        };
        let work: Vec<_> = open.iter().map(workload).collect();
        let started = Instant::now();
        let pairs = session.duel([untuned, &tuned], &work)?;
        let pairs_left = time_left.div_duration_f64(started.elapsed());
        let affordable = work.len() as f64 * (pairs_left / PAIRS_NEEDED).min(2.0);
        at_once = FEWEST_AT_ONCE.max(affordable as usize);
        open.iter_mut().zip(pairs).for_each(|(change, pair)| change.gain.push(pair));
    }
}
