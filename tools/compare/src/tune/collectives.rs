//! The collectives: a search for each operation, then fresh trials that confirm what it proposes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mortise_launcher::Error;
use mortise_launcher::table::counted;
use mortise_mpi::Operation;
use mortise_statistics::Risk;

use super::gain::Gain;
use super::protocol::{Bucket, Choice, Finding, Layout, Proposal, Search, Workload};
use super::session::{Deadline, Session};
use super::{formats, plan};
use crate::job::Stop;

/// The share of the collectives' time that goes to searching. The rest is for confirming.
const SEARCHING: f64 = 0.45;
/// How often a size is searched, time allowing, before its default counts as unbeaten.
const SEARCHES: usize = 2;

/// About how many pairs of trials it takes to confirm one of many changes.
const PAIRS_NEEDED: f64 = 20.0;
/// A trial times at least this many changes, so that its start is not all that it does.
const MIN_CHANGES_PER_TRIAL: usize = 8;

/// An operation to tune, with its sizes unless all are wanted.
pub type Target = (Operation, Option<Vec<usize>>);

/// A proposal, and what fresh trials make of it.
pub struct Change {
    pub operation: Operation,
    pub proposal: Proposal,
    pub gain: Gain,
}

/// One operation, and what has been tried for it.
pub struct Subject {
    pub operation: Operation,
    pub sizes: Vec<Size>,
    pub tried: BTreeSet<Choice>,
}

pub struct Size {
    pub bucket: Bucket,
    pub searches: usize,
    /// The fastest choice of the last search, and the ratio of its time to the present one's.
    pub best: Option<(Choice, f64)>,
    pub change: Option<Change>,
}

impl Size {
    fn is_open(&self) -> bool {
        let is_proposed =
            |change: &Change| change.gain.is_confirmed() || change.gain.is_undecided();
        self.searches < SEARCHES && !self.change.as_ref().is_some_and(is_proposed)
    }
}

pub struct Collectives {
    pub subjects: Vec<Subject>,
    /// The risk of all changes that are yet to be proposed.
    risk: Risk,
}

impl Collectives {
    pub fn new(layout: &Layout, targets: &[Target]) -> Self {
        let subject = |(operation, sizes): &Target| {
            let buckets = plan::buckets(sizes.as_deref(), plan::step(*operation, layout.ranks));
            let size = |bucket| Size { bucket, searches: 0, best: None, change: None };
            let sizes = buckets.into_iter().map(size).collect();
            Subject { operation: *operation, sizes, tried: BTreeSet::new() }
        };
        Self { subjects: targets.iter().map(subject).collect(), risk: Risk::USUAL }
    }

    fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.subjects.iter().flat_map(|subject| &subject.sizes)
    }

    /// By operation and size. Only those whose gain is confirmed may be used.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.sizes().filter_map(|size| size.change.as_ref())
    }

    pub fn is_done(&self) -> bool {
        !self.sizes().any(Size::is_open) && !self.changes().any(|it| it.gain.is_undecided())
    }

    /// Searches the sizes that have been searched least, and confirms what is in doubt.
    pub fn tune(
        &mut self,
        session: &mut Session<'_>,
        layout: &Layout,
        deadline: Deadline,
    ) -> Result<(), Stop> {
        let least = self.sizes().filter(|size| size.is_open()).map(|size| size.searches).min();
        let is_due = |size: &Size| size.is_open() && Some(size.searches) == least;
        let mut due =
            Vec::from_iter(self.subjects.iter_mut().filter(|it| it.sizes.iter().any(is_due)));
        // If there is not time for all, each gets its turn.
        due.sort_by_key(|subject| subject.sizes.iter().filter(|size| !is_due(size)).count());
        let (searching, count, mut proposals) = (deadline.part(SEARCHING), due.len(), Vec::new());
        for (index, subject) in due.iter_mut().enumerate() {
            if index > 0 && searching.has_passed() {
                break;
            }
            let time = searching.part(1.0 / (count - index) as f64).time_left();
            match subject.search(session, layout, is_due, time) {
                Ok(found) => {
                    proposals.extend(found.into_iter().map(|(size, it)| (index, size, it)))
                }
                Err(Stop::Failed(why)) => {
                    session.warn(&format!("{} is not tuned: {why}", subject.operation));
                    subject.sizes.iter_mut().for_each(|size| size.searches = SEARCHES);
                }
                Err(Stop::Interrupted) => return Err(Stop::Interrupted),
            }
        }
        if !proposals.is_empty() {
            self.risk = self.risk.among(2);
        }
        let (risk, ratio) =
            (self.risk.among(proposals.len()), session.arguments.worthwhile_ratio());
        for (index, size, proposal) in proposals {
            let (operation, gain) = (due[index].operation, Gain::new(risk, ratio));
            due[index].sizes[size].change = Some(Change { operation, proposal, gain });
        }
        self.confirm(session, layout, deadline)
    }

    /// Times each change without the rules and with them, until none is in doubt. If the time will
    /// not do for all, it goes to those that promise the most.
    fn confirm(
        &mut self,
        session: &mut Session<'_>,
        layout: &Layout,
        deadline: Deadline,
    ) -> Result<(), Stop> {
        let unwritable = |cause| Error::new("cannot write a temporary file").because(cause);
        let file = tempfile::NamedTempFile::with_prefix("mortise-tune-").map_err(unwritable)?;
        let rules = formats::rules(layout, &Vec::from_iter(self.changes()));
        std::fs::write(&file, rules).map_err(unwritable)?;
        let tuned = session.with(formats::RULES, &file.path().to_string_lossy());
        let mut at_once = MIN_CHANGES_PER_TRIAL;
        while !deadline.has_passed() {
            let sizes = self.subjects.iter_mut().flat_map(|subject| &mut subject.sizes);
            let changes = sizes.filter_map(|size| size.change.as_mut());
            let mut open = Vec::from_iter(changes.filter(|it| it.gain.is_undecided()));
            if open.is_empty() {
                break;
            }
            session.show(format!("confirming {}", counted(open.len() as u64, "change")));
            open.sort_by(|a, b| a.proposal.ratio.total_cmp(&b.proposal.ratio));
            open.truncate(at_once);
            let workload = |change: &&mut Change| Workload {
                benchmark: change.operation.to_string(),
                bytes: change.proposal.bucket.bytes,
                partner: None,
            };
            let (work, started) = (Vec::from_iter(open.iter().map(workload)), Instant::now());
            let pairs = session.time_pair(&tuned, &work)?;
            let pairs_left = session.end().time_left().div_duration_f64(started.elapsed());
            let affordable = work.len() as f64 * (pairs_left / PAIRS_NEEDED).min(2.0);
            at_once = MIN_CHANGES_PER_TRIAL.max(affordable as usize);
            open.iter_mut().zip(pairs).for_each(|(change, pair)| change.gain.push(pair));
        }
        Ok(())
    }
}

impl Subject {
    /// Gives proposals, each with the index of its size.
    fn search(
        &mut self,
        session: &mut Session<'_>,
        layout: &Layout,
        is_due: impl Fn(&Size) -> bool,
        time: Duration,
    ) -> Result<Vec<(usize, Proposal)>, Stop> {
        let due = Vec::from_iter((0..self.sizes.len()).filter(|it| is_due(&self.sizes[*it])));
        let search = Search {
            operation: self.operation.to_string(),
            choices: plan::choices(&session.rig.mca(&session.settings)?, self.operation)?,
            buckets: due.iter().map(|size| self.sizes[*size].bucket).collect(),
            worthwhile_ratio: session.arguments.worthwhile_ratio(),
            step: plan::step(self.operation, layout.ranks),
            ranks: layout.ranks,
            time,
        };
        let algorithms = counted(search.choices.len() as u64, "algorithm");
        session.show(format!("{}: trying {algorithms}", self.operation));
        let found = session.rig.search(&session.settings, search)?;
        found.faults.iter().for_each(|fault| session.warn(fault));
        self.tried.extend(found.tried);
        let mut proposals = Vec::new();
        for (index, Finding { bucket, best, proposal }) in due.into_iter().zip(found.findings) {
            let size = &mut self.sizes[index];
            (size.bucket, size.best, size.change) = (bucket, best, None);
            size.searches += 1;
            proposals.extend(proposal.map(|proposal| (index, proposal)));
        }
        Ok(proposals)
    }
}
