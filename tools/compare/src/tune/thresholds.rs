//! The transports' thresholds. They are fixed when a job starts, so each timing takes a job.

use mortise_mca::{Mca, Source};
use mortise_plugin::ByteSize;
use mortise_statistics::Risk;

use super::gain::Gain;
use super::protocol::{Layout, Workload};
use super::session::{Deadline, Session};
use crate::job::{self, Job, Stop, failure};

/// The parameters that a btl has if it has such a threshold.
const THRESHOLDS: [&str; 2] = ["eager_limit", "max_send_size"];
/// A threshold is tried this many times lower, and higher.
const FACTOR: usize = 4;
/// No longer message is timed.
const LARGEST: usize = 8 << 20;
/// Pairs of jobs that decide which of the two is worth confirming.
const SCREENING_PAIRS: usize = 3;

/// A change that has been confirmed.
pub struct Threshold {
    pub name: String,
    pub old: ByteSize,
    pub new: ByteSize,
    pub gain: Gain,
}

/// Tunes one after the other within a `share` of the budget, adds what holds to `kept`, and leaves
/// it in force in the session.
pub fn tune(
    session: &mut Session<'_>,
    layout: &Layout,
    share: f64,
    kept: &mut Vec<Threshold>,
) -> Result<(), Stop> {
    let count = THRESHOLDS.len() * layout.transports.len();
    let risk = Risk::USUAL.among(count);
    let (end, mut left) = (session.deadline(share), count);
    for threshold in THRESHOLDS {
        for (btl, partner) in &layout.transports {
            let deadline = end.first_of(left);
            left -= 1;
            let name = format!("btl_{btl}_{threshold}");
            let present = session.probe(session.options.clone())?;
            let Some(old) = tunable_value(&present.mca, &name)? else { continue };
            session.show(name.clone());
            let trial = Trial { name: &name, old, partner: *partner, present, risk, deadline };
            match trial.run(session) {
                Ok(None) => {}
                Ok(Some(threshold)) => {
                    job::set(&mut session.options, &name, &threshold.new.to_string());
                    kept.push(threshold);
                }
                Err(Stop::Failed(why)) => session.warn(&format!("`{name}` is not tuned: {why}")),
                Err(Stop::Interrupted) => return Err(Stop::Interrupted),
            }
        }
    }
    Ok(())
}

/// `None` if there is no such parameter, or if a tune file could not override it.
fn tunable_value(mca: &Mca, name: &str) -> Result<Option<usize>, Stop> {
    mca.load_all().map_err(failure)?;
    let Some(parameter) = mca.parameter(name) else { return Ok(None) };
    let setting = mca.setting(&parameter).map_err(failure)?;
    let is_free = setting.origin.source <= Source::TuneFile && setting.value.number > 0;
    Ok(is_free.then_some(setting.value.number as usize))
}

struct Trial<'a> {
    name: &'a str,
    old: usize,
    partner: usize,
    present: Job,
    risk: Risk,
    deadline: Deadline,
}

impl Trial<'_> {
    fn run(&self, session: &mut Session<'_>) -> Result<Option<Threshold>, Stop> {
        let worthwhile_ratio = session.arguments.worthwhile_ratio();
        let mut best = None;
        let mut to_beat = worthwhile_ratio;
        for new in [self.old / FACTOR, self.old * FACTOR] {
            // The value may be outside the parameter's range.
            let Ok(changed) = session.probe(session.with(self.name, &new.to_string())) else {
                continue;
            };
            let ratio = self.screen(session, &changed)?;
            if ratio < to_beat {
                (best, to_beat) = (Some((new, changed)), ratio);
            }
        }
        let Some((new, changed)) = best else { return Ok(None) };
        let mut gain = Gain::new(self.risk, worthwhile_ratio);
        while gain.is_undecided() {
            gain.push(geometric_means(&self.time_pair(session, &changed)?));
        }
        let (name, old, new) = (self.name.to_owned(), ByteSize(self.old), ByteSize(new));
        Ok(gain.is_confirmed().then_some(Threshold { name, old, new, gain }))
    }

    /// A first guess at the ratio, from the best times, since disturbances only ever add.
    fn screen(&self, session: &mut Session<'_>, changed: &Job) -> Result<f64, Stop> {
        let mut best = self.time_pair(session, changed)?;
        for _ in 1..SCREENING_PAIRS {
            for (best, (before, after)) in best.iter_mut().zip(self.time_pair(session, changed)?) {
                *best = (best.0.min(before), best.1.min(after));
            }
        }
        let (before, after) = geometric_means(&best);
        Ok(after / before)
    }

    /// Times single and streamed messages: those that change sides, and longer ones.
    fn time_pair(&self, session: &mut Session<'_>, changed: &Job) -> Result<Vec<(f64, f64)>, Stop> {
        self.deadline.time_left()?;
        let sizes = [self.old / 2, self.old * 2, self.old * FACTOR, self.old * 16];
        let work = ["latency", "bandwidth"].map(|benchmark| {
            let partner = Some(self.partner);
            sizes.map(|bytes| Workload {
                benchmark: benchmark.into(),
                bytes: bytes.min(LARGEST),
                partner,
            })
        });
        session.time_pair([&self.present, changed], work.as_flattened())
    }
}

fn geometric_means(pairs: &[(f64, f64)]) -> (f64, f64) {
    let root = 1.0 / pairs.len() as f64;
    let roots = pairs.iter().map(|(before, after)| (before.powf(root), after.powf(root)));
    roots.fold((1.0, 1.0), |all, one| (all.0 * one.0, all.1 * one.1))
}
