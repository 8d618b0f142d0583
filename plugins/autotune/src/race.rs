//! Which algorithm runs when, and which wins. It sees only times that all ranks have agreed on.
//!
//! A race is a row of heats. Short ones screen every algorithm. In the finals the fastest run for
//! longer and longer, beside variations of their knobs, and the slower are dropped after each.

use std::collections::BTreeSet;

use mortise_racing::knobs::{self, Calls};
use mortise_racing::{Times, order};
use mortise_sdk::Context;
use mortise_sdk::coll::Choice;
use mortise_statistics::median;

use crate::lesson::Lesson;

/// Algorithms that one heat screens.
const SCREENED: usize = 4;
/// Calls in a row of one algorithm. The first is not judged: it makes connections and memory, and
/// inherits the skew of the algorithm before.
const SCREENING_BATCH: usize = 3;
const BATCH: usize = 4;
/// A rival must bring the time below this share of the incumbent's.
const WORTHWHILE: f64 = 0.95;
/// The same for a race that has not ended, whose times are few.
const WORTHWHILE_SO_FAR: f64 = 0.9;
/// A rival within this factor of the incumbent's time is close to it.
const CLOSE: f64 = 1.5;

/// One heat of the finals.
struct Final {
    /// How many rivals go into it.
    rivals: usize,
    /// How many variations of the leaders' knobs join them.
    variations: usize,
    rounds: usize,
}

/// With the screening of twenty algorithms, they take under 300 calls.
const FINALS: [Final; 4] = [
    Final { rivals: 7, variations: 4, rounds: 1 },
    Final { rivals: 4, variations: 2, rounds: 2 },
    Final { rivals: 3, variations: 0, rounds: 3 },
    Final { rivals: 2, variations: 0, rounds: 4 },
];
/// It follows them while the best rival seems faster than the incumbent, but might not be.
const DUEL: Final = Final { rivals: 1, variations: 0, rounds: 8 };
const MAX_DUELS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Running,
    Out,
}

pub struct Entrant {
    choice: Choice,
    /// The choice as text.
    pub via: String,
    state: State,
    screening: Times,
    finals: Times,
    /// Nanoseconds of a call; infinite until it has run.
    time: f64,
    /// The time and the number of all its calls, the disturbed ones too.
    total: (f64, usize),
}

impl Entrant {
    fn new(choice: Choice, state: State) -> Self {
        let (via, (screening, finals)) = (choice.to_string(), Default::default());
        Self { choice, via, state, screening, finals, time: f64::INFINITY, total: (0.0, 0) }
    }

    /// What costs are reckoned against: other entrants' calls are disturbed as often as its own.
    pub fn mean_time(&self) -> f64 {
        self.total.0 / self.total.1.max(1) as f64
    }

    pub fn time(&self) -> f64 {
        self.time
    }

    /// Takes the nanoseconds of its calls in one round.
    fn record(&mut self, round: u64, batch: &[f64], is_screening: bool) {
        self.total = (self.total.0 + batch.iter().sum::<f64>(), self.total.1 + batch.len());
        // One disturbed call must not end an algorithm's race.
        let judged = batch[1..].iter().copied();
        match is_screening {
            true => self.screening.add(round, judged.fold(f64::INFINITY, f64::min)),
            false => self.finals.add(round, median(judged).unwrap_or(f64::INFINITY)),
        }
        self.time = self.finals.typical().or(self.screening.best()).unwrap_or(f64::INFINITY);
    }
}

/// The calls between two agreements.
pub struct Heat {
    /// The round and the entrant of each batch.
    batches: Vec<(u64, usize)>,
    batch: usize,
}

impl Heat {
    /// The entrant that runs its call of that number; `None` beyond its end.
    pub fn entrant(&self, call: usize) -> Option<usize> {
        self.batches.get(call / self.batch).map(|(_, entrant)| *entrant)
    }
}

pub struct Race {
    /// The first is the incumbent, which stays unless another is faster.
    pub entrants: Vec<Entrant>,
    /// What the incumbent had beaten before.
    beat: BTreeSet<String>,
    calls: Calls,
    seed: Context,
    rounds: u64,
    /// Heats since the screening.
    finals: usize,
}

impl Race {
    /// Among the `candidates` that the incumbent has not beaten yet.
    pub fn new(
        incumbent: Choice,
        beat: BTreeSet<String>,
        mut candidates: Vec<Choice>,
        calls: Calls,
        seed: Context,
    ) -> Self {
        // An incumbent that has won before did so with the best of its knobs.
        let is_done =
            |name: &str| beat.contains(name) || (!beat.is_empty() && *name == *incumbent.name);
        candidates.retain(|it| !is_done(&it.name));
        let segmented = |it: &Choice| {
            Some(Choice { tuning: knobs::segmented(it.tuning, it.knobs, calls)?, ..it.clone() })
        };
        let entrants = vec![Entrant::new(incumbent, State::Running)];
        let mut race = Self { entrants, beat, calls, seed, rounds: 0, finals: 0 };
        for choice in candidates.iter().cloned().chain(candidates.iter().filter_map(segmented)) {
            race.enter(choice, State::Waiting);
        }
        race
    }

    /// Says whether it is new.
    fn enter(&mut self, choice: Choice, state: State) -> bool {
        let is_new = self.entrants.iter().all(|known| known.choice != choice);
        self.entrants.extend(is_new.then(|| Entrant::new(choice, state)));
        is_new
    }

    fn in_state(&self, state: State) -> impl Iterator<Item = usize> {
        (0..self.entrants.len()).filter(move |index| self.entrants[*index].state == state)
    }

    /// The running entrants, the fastest first. The incumbent's time counts as that share of itself.
    fn standings(&self, handicap: f64) -> Vec<usize> {
        let time =
            |index: usize| self.entrants[index].time() * if index == 0 { handicap } else { 1.0 };
        let mut running = Vec::from_iter(self.in_state(State::Running));
        running.sort_by(|a, b| time(*a).total_cmp(&time(*b)));
        running
    }

    /// The best so far.
    pub fn leader(&self) -> usize {
        self.standings(WORTHWHILE_SO_FAR)[0]
    }

    pub fn is_screening(&self) -> bool {
        self.in_state(State::Waiting).next().is_some()
    }

    /// Whether another component has come close to the incumbent, so that its others may well win.
    pub fn is_contested(&self) -> bool {
        let component = |entrant: &Entrant| entrant.via.split(':').next().map(String::from);
        let (incumbent, rivals) = (&self.entrants[0], &self.entrants[1..]);
        let close = rivals.iter().filter(|rival| rival.time() < CLOSE * incumbent.time());
        close.map(component).any(|other| other != component(incumbent))
    }

    /// How many entrants have run.
    pub fn tried(&self) -> usize {
        self.entrants.iter().filter(|entrant| entrant.time().is_finite()).count()
    }

    /// `None` once only the winner is left.
    pub fn next_heat(&mut self) -> Option<Heat> {
        if self.is_screening() {
            let mut field = Vec::from_iter(self.in_state(State::Waiting).take(SCREENED));
            field.iter().for_each(|index| self.entrants[*index].state = State::Running);
            field.extend((self.entrants[0].state == State::Running).then_some(0));
            return Some(self.heat(&field, 1, SCREENING_BATCH));
        }
        while self.entrants.len() > 1 && self.finals < FINALS.len() + MAX_DUELS + 1 {
            let Final { rivals, variations, rounds } = *FINALS.get(self.finals).unwrap_or(&DUEL);
            let standings = self.standings(1.0);
            let losers = standings.iter().copied().filter(|index| *index != 0).skip(rivals);
            losers.for_each(|index| self.entrants[index].state = State::Out);
            if self.finals >= FINALS.len() {
                self.judge_duel(self.finals == FINALS.len() + MAX_DUELS);
            }
            self.vary(&standings, variations);
            self.finals += 1;
            let field = Vec::from_iter(self.in_state(State::Running));
            if field.len() > 1 {
                return Some(self.heat(&field, rounds, BATCH));
            }
        }
        None
    }

    fn heat(&mut self, field: &[usize], rounds: usize, batch: usize) -> Heat {
        let mut batches = Vec::new();
        for _ in 0..rounds {
            self.rounds += 1;
            let places = order(field.len(), self.seed.derive(self.rounds));
            batches.extend(places.into_iter().map(|place| (self.rounds, field[place])));
        }
        Heat { batches, batch }
    }

    /// Enters up to `count` variations of the two leaders.
    fn vary(&mut self, standings: &[usize], mut count: usize) {
        for &leader in standings.iter().take(2) {
            let choice = self.entrants[leader].choice.clone();
            for tuning in knobs::neighbours(choice.tuning, choice.knobs, self.calls) {
                if count > 0 && self.enter(Choice { tuning, ..choice.clone() }, State::Running) {
                    count -= 1;
                }
            }
        }
    }

    /// Drops the incumbent or its last rival, if a sign test on their rounds tells which.
    fn judge_duel(&mut self, is_last: bool) {
        let [0, rival] = Vec::from_iter(self.in_state(State::Running))[..] else { return };
        let pairs = self.entrants[rival].finals.pairs(&self.entrants[0].finals);
        let ratios = Vec::from_iter(pairs.map(|(incumbent, rival)| rival / incumbent));
        let lead: f64 = ratios.iter().map(|ratio| if *ratio < 1.0 { 1.0 } else { -1.0 }).sum();
        let deviations = lead / (ratios.len() as f64).sqrt();
        let loser = match median(ratios).is_some_and(|ratio| ratio < WORTHWHILE) {
            true if deviations >= 2.0 => 0,
            true if !is_last => return,
            _ => rival,
        };
        self.entrants[loser].state = State::Out;
    }

    /// Takes the nanoseconds of each call of `heat`, and drops those that have clearly lost.
    pub fn record(&mut self, heat: &Heat, times: &[f64]) {
        for ((round, entrant), batch) in heat.batches.iter().zip(times.chunks(heat.batch)) {
            self.entrants[*entrant].record(*round, batch, self.finals == 0);
        }
        let running = self.in_state(State::Running).map(|index| self.entrants[index].time);
        let lead = running.fold(f64::INFINITY, f64::min);
        for (index, entrant) in self.entrants.iter_mut().enumerate() {
            let times = if self.finals == 0 { &entrant.screening } else { &entrant.finals };
            let factor = match times.rounds() {
                1 if index == 0 => f64::INFINITY,
                rounds if rounds < 2 || self.finals == 0 => 2.5,
                2..=5 => 1.5,
                _ => 1.15,
            };
            if times.best().is_some_and(|best| best > factor * lead) {
                entrant.state = State::Out;
            }
        }
    }

    /// What a later race is to start from. It leaves out the slower half of those still running,
    /// so that jobs too short for a whole race come to an end together.
    pub fn lesson(&self) -> Lesson {
        let standings = self.standings(WORTHWHILE_SO_FAR);
        // One time may have been disturbed, and is too little to give the incumbent up for good.
        let is_in_doubt = self.finals == 0 && self.entrants[0].screening.rounds() < 2;
        let open = standings[..standings.len().div_ceil(2)].iter().copied();
        let open = open.chain(is_in_doubt.then_some(0));
        let open = Vec::from_iter(open.chain(self.in_state(State::Waiting)));
        let name = |index: &usize| self.entrants[*index].choice.name.to_string();
        let all = (0..self.entrants.len()).map(|index| name(&index)).chain(self.beat.clone());
        let beat = &all.collect::<BTreeSet<_>>() - &open.iter().map(name).collect();
        Lesson { choice: self.entrants[standings[0]].via.clone(), beat }
    }
}

#[cfg(test)]
mod tests {
    use mortise_sdk::coll::{Knobs, Tuning};

    use super::*;

    const CALLS: Calls = Calls { bytes: 8, ranks: 64 };

    fn candidates() -> Vec<Choice> {
        let knobs = |number| if number == 13 { Knobs::RADIX } else { Knobs::NONE };
        let tuning = Tuning::default();
        (0..20).map(|n| Choice { name: format!("c:{n}").into(), tuning, knobs: knobs(n) }).collect()
    }

    /// Runs a race for at most `limit` calls, with noise of up to 30%, and of five times in one
    /// call of twenty. Gives its lesson, and how many calls it took if it ended.
    fn run(
        from: &Lesson,
        time: fn(&str) -> f64,
        seed: u64,
        limit: usize,
    ) -> (Lesson, Option<usize>) {
        let all = candidates();
        let incumbent = all.iter().find(|it| *it.name == *from.name()).unwrap_or(&all[0]).clone();
        let mut race = Race::new(incumbent, from.beat.clone(), all, CALLS, Context(seed));
        let (mut calls, mut lesson) = (0, from.clone());
        while let Some(heat) = race.next_heat() {
            let times = (0..).map_while(|call| heat.entrant(call)).map(|entrant| {
                calls += 1;
                let random = Context(seed).derive(calls as u64).0 % 1000;
                let noise = if random < 50 { 5.0 } else { 1.0 + 0.0003 * random as f64 };
                1000.0 * noise * time(&race.entrants[entrant].via)
            });
            let times = Vec::from_iter(times);
            if calls > limit {
                return (lesson, None);
            }
            race.record(&heat, &times);
            lesson = race.lesson();
        }
        (race.lesson(), Some(calls))
    }

    fn poor_start(via: &str) -> f64 {
        match via {
            "c:0" => 2.0,
            "c:13" => 1.25,
            "c:13 radix=8" => 1.0,
            _ => 1.5 + 0.2 * (via.len() % 3) as f64,
        }
    }

    #[test]
    fn the_best_algorithm_and_knob_win_within_300_calls() {
        let ends = (0..100).map(|seed| run(&Lesson::default(), poor_start, seed, 300 - 8));
        let ends =
            ends.filter(|(lesson, calls)| lesson.choice == "c:13 radix=8" && calls.is_some());
        let count = ends.count();
        assert!(count >= 85, "{count}");
    }

    #[test]
    fn noise_seldom_replaces_the_incumbent_by_its_equal() {
        let ends = (0..100).map(|seed| run(&Lesson::default(), |_| 1.0, seed, usize::MAX));
        assert!(ends.filter(|(lesson, _)| lesson.choice == "c:0").count() >= 85);
    }

    #[test]
    fn short_jobs_end_the_race_together_and_then_try_nothing() {
        let time = |via: &str| if via.starts_with("c:13") { 1.0 } else { 2.0 };
        let mut lesson = Lesson::default();
        for job in 0..16 {
            lesson = run(&lesson, time, job, 35).0;
        }
        assert_eq!((lesson.name(), lesson.beat.len()), ("c:13", 19));
        assert_eq!(run(&lesson, time, 0, 35).1, Some(0));
    }
}
