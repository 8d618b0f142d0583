//! The components' own parameters. Many are fixed when a job starts, so each timing is a fresh trial.

use std::collections::VecDeque;

use mortise_mca::{Mca, Parameter, Setting, Source};
use mortise_mpi::Operation;
use mortise_plugin::{ByteSize, Kind};
use mortise_statistics::Risk;

use super::collectives::Target;
use super::gain::Gain;
use super::protocol::{Layout, Workload};
use super::session::{Deadline, Session};
use crate::job::{Stop, failure};

/// A btl's parameters that matter most, and so come first.
const THRESHOLDS: [&str; 2] = ["eager_limit", "max_send_size"];
/// A size is tried this many times lower and higher, and a count half as many times.
const FACTOR: usize = 4;
/// How often one parameter may move.
const MAX_STEPS: usize = 3;
/// No longer message is timed.
const LARGEST: usize = 8 << 20;
/// Pairs of trials that decide whether a value is worth confirming.
const SCREENING_PAIRS: usize = 2;
/// A workload whose time changes by less than this factor counts as unaffected.
const AFFECTED: f64 = 1.1;
/// The collectives that a coll parameter is judged on: so many of them, at so many sizes each.
const OPERATIONS: usize = 4;
const SIZES: [usize; 4] = [64, 4 << 10, 64 << 10, 1 << 20];

/// One parameter, and what has been tried with it.
pub struct Tunable {
    pub name: String,
    pub old: String,
    work: Vec<Workload>,
    /// Each with the ratio of its time to the present value's.
    pub screened: Vec<(String, f64)>,
    untried: VecDeque<String>,
    /// A value that seems faster, the workloads that it affects, and what fresh trials say of it.
    confirming: Option<(String, Vec<Workload>, Gain)>,
    /// Each value that was confirmed against the one before.
    pub steps: Vec<(String, Gain)>,
}

/// Those of the btls and coll components in use that a tune file could set.
pub fn find(
    session: &mut Session<'_>,
    layout: &Layout,
    targets: &[Target],
) -> Result<Vec<Tunable>, Stop> {
    let mca = session.rig.mca(&session.settings)?;
    mca.load_all().map_err(failure)?;
    let work = Vec::from_iter(targets.iter().take(OPERATIONS).flat_map(collective_work));
    let ran = match work.is_empty() {
        true => Default::default(),
        false => session.rig.time(&session.settings, &work)?.components,
    };
    let mut found = Vec::new();
    for parameter in mca.parameters().iter().filter(|it| is_tunable(it)) {
        let Setting { value, origin, .. } = mca.setting(parameter).map_err(failure)?;
        let (old, untried) = (value.text.to_string(), neighbours(&mca, parameter)?);
        if origin.source > Source::TuneFile || untried.is_empty() {
            continue;
        }
        let (name, kind) = (parameter.name(), parameter.spec.kind);
        let btl = layout.transports.iter().find(|(btl, _)| *btl == parameter.component);
        let work = match btl {
            // Two ranks cannot judge a count of peers or of buffers.
            Some(&(_, partner)) if parameter.framework == "btl" && kind != Kind::INTEGER => {
                let near = if kind == Kind::SIZE { value.number as usize } else { 64 << 10 };
                let wanted = session.arguments.wants_transports();
                if wanted { message_work(near, partner) } else { Vec::new() }
            }
            _ if parameter.framework == "coll" => {
                let names = Operation::ALL.iter().map(|operation| operation.name());
                let named =
                    names.filter(|it| name.contains(&format!("_{it}_"))).max_by_key(|it| it.len());
                let runs = |operation| ran.contains(&(parameter.component.clone(), operation));
                let bears_on = |it: &&Workload| {
                    named.is_none_or(|named| named == it.benchmark)
                        && (runs(None) || runs(Some(it.benchmark.clone())))
                };
                work.iter().filter(bears_on).cloned().collect()
            }
            _ => Vec::new(),
        };
        let (name, (screened, confirming, steps)) = (name.to_owned(), Default::default());
        let tunable = Tunable { name, old, work, screened, untried, confirming, steps };
        found.extend(Some(tunable).filter(|it| !it.work.is_empty()));
    }
    found.sort_by_key(|it| match THRESHOLDS.iter().any(|threshold| it.name.ends_with(threshold)) {
        true => 0,
        false => 1 + usize::from(it.name.starts_with("btl")),
    });
    Ok(found)
}

/// Those for tuners, less the ones that force an algorithm, which the search of rules covers.
fn is_tunable(parameter: &Parameter) -> bool {
    (4..=6).contains(&parameter.spec.level) && !parameter.name().contains("_algorithm")
}

/// The values to try beside its present one.
fn neighbours(mca: &Mca, parameter: &Parameter) -> Result<VecDeque<String>, Stop> {
    let setting = mca.setting(parameter).map_err(failure)?;
    let number = setting.value.number.max(0) as usize;
    Ok(match parameter.spec.kind {
        // Zero mostly means that something is off, or has no limit.
        Kind::SIZE if number > 0 => [number / FACTOR, number.saturating_mul(FACTOR)]
            .map(|it| ByteSize(it).to_string())
            .into(),
        Kind::INTEGER if number > 0 => [number / 2, number * 2].map(|it| it.to_string()).into(),
        Kind::BOOLEAN => [(number == 0).to_string()].into(),
        Kind::CHOICE => {
            let others =
                parameter.spec.choices.iter().filter(|it| it.number != setting.value.number);
            others.map(|choice| choice.name.to_string()).collect()
        }
        _ => VecDeque::new(),
    })
}

/// Single and streamed messages: those that a threshold of `near` bytes would move, and longer ones.
fn message_work(near: usize, partner: usize) -> Vec<Workload> {
    let mut sizes =
        [near / 2, near * 2, near * FACTOR, near * 16].map(|it| it.min(LARGEST)).to_vec();
    sizes.dedup();
    let of = |benchmark: &str, bytes| Workload {
        benchmark: benchmark.into(),
        bytes,
        partner: Some(partner),
    };
    sizes.into_iter().flat_map(|bytes| [of("latency", bytes), of("bandwidth", bytes)]).collect()
}

fn collective_work((operation, sizes): &Target) -> Vec<Workload> {
    let sizes = match sizes {
        _ if *operation == Operation::BARRIER => &[0][..],
        Some(sizes) => sizes,
        None => &SIZES,
    };
    let spread = sizes.iter().rev().step_by(sizes.len().div_ceil(SIZES.len()).max(1));
    spread
        .map(|&bytes| Workload { benchmark: operation.to_string(), bytes, partner: None })
        .collect()
}

/// Works on one after the other until `deadline`, and leaves what holds in force in the session.
pub fn tune(
    session: &mut Session<'_>,
    all: &mut [Tunable],
    deadline: Deadline,
) -> Result<(), Stop> {
    // A further step is tried only after a real gain, so it needs no share of the risk.
    let risk = Risk::USUAL.among(all.iter().map(|it| it.untried.len() + it.screened.len()).sum());
    for tunable in all {
        while !tunable.is_done() && !deadline.has_passed() {
            session.show(tunable.name.clone());
            match tunable.advance(session, risk) {
                Ok(()) => {}
                Err(Stop::Failed(why)) => session.warn(&format!("`{}`: {why}", tunable.name)),
                Err(Stop::Interrupted) => return Err(Stop::Interrupted),
            }
        }
    }
    Ok(())
}

impl Tunable {
    pub fn is_done(&self) -> bool {
        self.untried.is_empty() && self.confirming.is_none()
    }

    /// The value that it has been moved to.
    pub fn kept(&self) -> Option<&str> {
        self.steps.last().map(|(value, _)| &**value)
    }

    /// Screens one value, or times one more pair to confirm it.
    fn advance(&mut self, session: &mut Session<'_>, risk: Risk) -> Result<(), Stop> {
        let Some((value, work, mut gain)) = self.confirming.take() else {
            let value = self.untried.pop_front().expect("it is not done");
            return self.screen(session, value, risk);
        };
        let changed = session.with(&self.name, &value);
        gain.push(geometric_means(&session.time_pair(&changed, &work)?));
        if gain.is_undecided() {
            self.confirming = Some((value, work, gain));
        } else if gain.is_confirmed() {
            let mca = session.rig.mca(&changed)?;
            session.settings = changed;
            self.steps.push((value, gain));
            let parameter = mca.parameter(&self.name).filter(|_| self.steps.len() < MAX_STEPS);
            if let Some(parameter) = parameter.as_ref().filter(|it| it.spec.kind == Kind::SIZE)
                && let Some(partner) = self.work[0].partner
            {
                // The next step affects other lengths than this one did.
                let near = mca.setting(parameter).map_err(failure)?.value.number as usize;
                self.work = message_work(near, partner);
            }
            let further =
                parameter.map(|it| neighbours(&mca, &it)).transpose()?.unwrap_or_default();
            let is_new =
                |it: &String| *it != self.old && self.screened.iter().all(|old| old.0 != *it);
            self.untried = further.into_iter().filter(is_new).collect();
        }
        Ok(())
    }

    /// Guesses the ratio from the best times, since disturbances only ever add.
    fn screen(&mut self, session: &mut Session<'_>, value: String, risk: Risk) -> Result<(), Stop> {
        let changed = session.with(&self.name, &value);
        // The value may be outside the parameter's range.
        if session.rig.mca(&changed).is_err() {
            return Ok(());
        }
        let mut best = vec![(f64::INFINITY, f64::INFINITY); self.work.len()];
        for _ in 0..SCREENING_PAIRS {
            for (best, (before, after)) in
                best.iter_mut().zip(session.time_pair(&changed, &self.work)?)
            {
                *best = (best.0.min(before), best.1.min(after));
            }
        }
        let ratio = |pairs: &[_]| {
            let (before, after) = geometric_means(pairs);
            after / before
        };
        self.screened.push((value.clone(), ratio(&best)));
        // The others would only water a gain down.
        let is_affected =
            |((before, after), _): &((f64, f64), _)| (after / before).ln().abs() > AFFECTED.ln();
        let (times, work): (Vec<_>, Vec<_>) =
            best.into_iter().zip(self.work.clone()).filter(is_affected).unzip();
        let worthwhile_ratio = session.arguments.worthwhile_ratio();
        if ratio(&times) < worthwhile_ratio.min(1.0 / AFFECTED) {
            self.confirming = Some((value, work, Gain::new(risk, worthwhile_ratio)));
        }
        Ok(())
    }
}

fn geometric_means(pairs: &[(f64, f64)]) -> (f64, f64) {
    let root = 1.0 / pairs.len() as f64;
    let roots = pairs.iter().map(|(before, after)| (before.powf(root), after.powf(root)));
    roots.fold((1.0, 1.0), |all, one| (all.0 * one.0, all.1 * one.1))
}
