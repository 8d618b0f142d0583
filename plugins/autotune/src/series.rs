//! The calls of one kind on one communicator, and the race that is held on them.
//!
//! Calls take turns, and a timed one keeps its turn to its end. So the call after a heat finds all
//! of its times, and later calls wait for what it agrees on, even if they were started long before.

use std::cell::Cell;
use std::rc::Rc;

use mortise_racing::knobs::Calls;
use mortise_racing::timed;
use mortise_sdk::coll::{Choice, Coll, Turns};
use mortise_sdk::{Class, Result};

use crate::lesson::{CallKind, Lesson};
use crate::race::{Heat, Race};
use crate::{Tuner, agreement};

/// Calls before a race starts. Rare calls could not repay it.
const PRELUDE: u64 = 8;
/// Nanoseconds that races may lose beyond the budget, so that a job's first ones need not wait.
const GRACE: f64 = 10e6;
/// The same for a race that is [contested](Race::is_contested), and so likely to repay it.
const CONTESTED_GRACE: f64 = 500e6;
/// If calls follow each other within so many nanoseconds, their way through the add-on during a
/// pause would cost more than the race.
const CLOSE_CALLS: f64 = 20e3;

#[derive(Default)]
pub struct Series {
    turns: Turns,
    /// It belongs to the call whose turn it is.
    phase: Cell<Phase>,
}

#[derive(Default)]
enum Phase {
    #[default]
    New,
    Racing(Box<Racing>),
    Settled(Rc<str>),
}

struct Racing {
    race: Race,
    /// Calls that the leader runs before the heat.
    pause: u64,
    leader: Rc<str>,
    heat: Heat,
    /// This rank's nanoseconds for each call of the heat so far, and when the first began.
    times: Vec<u64>,
    began: u64,
}

impl Series {
    pub async fn run(&self, tuner: &Tuner, cx: Coll<'_>, kind: CallKind) -> Result<()> {
        let turn = cx.turn(&self.turns).await;
        let arrived = tuner.host.now();
        let phase = match self.phase.take() {
            Phase::New => begin(tuner, cx, kind).await,
            Phase::Racing(racing) if racing.heat.entrant(racing.times.len()).is_none() => {
                end_heat(tuner, cx, kind, racing).await
            }
            phase => Ok(phase),
        };
        let mut phase = phase.inspect_err(|error| {
            // The other ranks could only hang if this one went on without them.
            if Class::of(error) != Class::REVOKED {
                tuner.host.abort(&error.clone().context("autotune"));
            }
        })?;
        let untimed = match &mut phase {
            Phase::Racing(racing) if racing.pause == 0 => {
                let outcome = racing.run_timed(tuner, cx, arrived).await;
                self.phase.set(phase);
                return outcome;
            }
            Phase::Racing(racing) => {
                racing.pause -= 1;
                racing.leader.clone()
            }
            Phase::Settled(winner) => winner.clone(),
            Phase::New => unreachable!("it has just begun"),
        };
        self.phase.set(phase);
        let step = cx.hand_over(&untimed);
        drop(turn);
        step.await
    }
}

impl Racing {
    async fn run_timed(&mut self, tuner: &Tuner, cx: Coll<'_>, arrived: u64) -> Result<()> {
        let entrant = self.heat.entrant(self.times.len()).expect("the heat has calls left");
        if entrant != 0 && tuner.may_round(cx) {
            tuner.report.borrow_mut().has_rounded = true;
        }
        // A heat's first call is not judged, and bears the cost of the agreement before it.
        let mut before = 0;
        if self.times.is_empty() {
            (self.began, before) = (arrived, tuner.host.now() - arrived);
        }
        let via = &self.race.entrants[entrant].via;
        let (took, outcome) = timed(&tuner.host, || cx.hand_over(via)).await;
        self.times.push(before + took);
        outcome
    }
}

async fn begin(tuner: &Tuner, cx: Coll<'_>, kind: CallKind) -> Result<Phase> {
    let candidates = cx.candidates()?;
    if candidates.len() < 2 {
        return settle(tuner, cx, kind, &cx.select(&cx.team(), "")?.to_string());
    }
    let own = own_lesson(tuner, cx, kind, &candidates)?;
    let Lesson { choice, beat } = agreement::best_lesson(&tuner.host, cx, own).await?;
    let (team, calls) = (cx.team(), Calls { bytes: cx.shape()?.bytes, ranks: cx.size() });
    let race = Race::new(cx.select(&team, &choice)?, beat, candidates, calls, team.context());
    go_on(tuner, cx, kind, race, PRELUDE)
}

/// What this rank knows. A lesson that cannot run here has beaten nothing that can.
fn own_lesson(
    tuner: &Tuner,
    cx: Coll<'_>,
    kind: CallKind,
    candidates: &[Choice],
) -> Result<Lesson> {
    let known = tuner.lessons.borrow().get(&kind).cloned().or_else(|| tuner.file.lesson(kind));
    match known.filter(|it| candidates.iter().any(|candidate| it.fits(candidate))) {
        Some(lesson) => Ok(lesson),
        None => {
            let ruled = tuner.file.ruled(cx)?.map(|choice| choice.to_string());
            Ok(Lesson { choice: ruled.unwrap_or_default(), ..Lesson::default() })
        }
    }
}

async fn end_heat(
    tuner: &Tuner,
    cx: Coll<'_>,
    kind: CallKind,
    racing: Box<Racing>,
) -> Result<Phase> {
    let Racing { mut race, heat, mut times, began, .. } = *racing;
    let (calls, budget) = (times.len(), tuner.params.budget as f64 / 100.0);
    let allowed = budget * tuner.elapsed();
    times.extend([tuner.host.now() - began, tuner.lost.get() as u64, allowed as u64]);
    let means = agreement::means(&tuner.host, cx, &times).await?;
    let (times, span, lost, allowed) =
        (&means[..calls], means[calls], means[calls + 1], means[calls + 2]);

    race.record(&heat, times);
    tuner.lessons.borrow_mut().insert(kind, race.lesson());
    let (spent, usual) = (times.iter().sum::<f64>(), race.entrants[0].mean_time());
    let loss = spent - usual * calls as f64;
    tuner.lost.update(|lost| (lost + loss).max(0.0));
    if cx.rank() == 0 {
        tuner.report.borrow_mut().add_heat(kind, &race, calls, spent);
    }
    // Screening is what costs. Where it has found nothing, it waits until the job can afford more.
    let allowed = allowed + if race.is_contested() { CONTESTED_GRACE } else { GRACE };
    let interval = usual + (span - spent).max(0.0) / calls as f64;
    let must_wait = race.is_screening() && race.leader() == 0 && interval > CLOSE_CALLS;
    let pause = if must_wait { ((lost + loss - allowed) / budget / interval) as u64 } else { 0 };
    go_on(tuner, cx, kind, race, pause)
}

/// Starts the next heat after `pause` calls, or ends the race.
fn go_on(tuner: &Tuner, cx: Coll<'_>, kind: CallKind, mut race: Race, pause: u64) -> Result<Phase> {
    let heat = race.next_heat();
    let leader = &*race.entrants[race.leader()].via;
    if cx.rank() == 0 {
        tuner.report.borrow_mut().add_state(kind, &race, heat.is_none());
    }
    let Some(heat) = heat else {
        tuner.lessons.borrow_mut().insert(kind, race.lesson());
        return settle(tuner, cx, kind, leader);
    };
    let (leader, times) = (leader.into(), Vec::new());
    Ok(Phase::Racing(Box::new(Racing { race, pause, leader, heat, times, began: 0 })))
}

fn settle(tuner: &Tuner, cx: Coll<'_>, kind: CallKind, winner: &str) -> Result<Phase> {
    // A pin knows no datatypes, so it would also take the sums that are to be left alone.
    if tuner.params.float_sums || !kind.operation().reduces() {
        cx.pin(kind.bytes(), winner, kind.label())?;
    }
    Ok(Phase::Settled(winner.into()))
}
