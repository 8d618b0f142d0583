//! The search for the fastest algorithm at each size, which all ranks of one job make in step.
//!
//! Successive halving: each round times the candidates at every size, and drops the slower half.
//! Variations of the leaders' knobs then join them.
//! It only proposes: the best of many noisy timings looks better than it is, so fresh jobs must
//! confirm it.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use mortise_mpi::Result;
use mortise_racing::knobs::{self, Calls};
use mortise_statistics::median;

use super::protocol::{Bucket, Choice, Finding, Proposal, Search, SearchResult};

const ROUNDS: usize = 8;
/// After later rounds, a variation could not be timed often enough.
const VARYING_ROUNDS: usize = 5;
/// Knobs are not expected to make up for more than this factor.
const HOPELESS: f64 = 1.5;
/// Noise does not explain a ratio this large.
const LARGE_FACTOR: f64 = 3.0;
/// Within this factor of the fastest, the choice for the size before is kept, to have fewer rules.
const TIE: f64 = 1.03;
/// Probes for the size at which a large gain ends.
const EDGE_PROBES: usize = 8;

/// Its answers are the same on all ranks.
pub trait Stopwatch {
    /// The seconds of a call as it is chosen without a rule.
    fn baseline(&mut self, bytes: usize) -> Result<f64>;

    /// The seconds of a call with `choice`; `None` if that cannot run it.
    fn choice(&mut self, choice: &Choice, bytes: usize) -> Result<Option<f64>>;

    fn elapsed(&mut self) -> Result<Duration>;
}

/// The timings at one size.
struct Race {
    bucket: Bucket,
    calls: Calls,
    baseline: Vec<f64>,
    /// All that have been candidates, and those of them that could run.
    entered: BTreeSet<Choice>,
    tried: BTreeSet<Choice>,
    /// The fastest of the last round, and its ratio.
    best: Option<(Choice, f64)>,
    /// After each round, the fastest comes first.
    candidates: Vec<Candidate>,
}

struct Candidate {
    choice: Choice,
    times: Vec<f64>,
}

pub fn run(search: &Search, stopwatch: &mut impl Stopwatch) -> Result<SearchResult> {
    let mut races: Vec<_> =
        search.buckets.iter().map(|&bucket| Race::new(search, bucket)).collect();
    let mut random = Rng::with_seed(0);
    // Seeing each size once and finding the edges are worth going over the time.
    let overtime = 2 * search.time;
    'rounds: for round in 0..ROUNDS {
        for (index, race) in races.iter_mut().enumerate() {
            if round > 0 && race.candidates.is_empty() {
                continue;
            }
            let limit = if round == 0 { overtime } else { search.time };
            if (round, index) != (0, 0) && stopwatch.elapsed()? > limit {
                break 'rounds;
            }
            race.run_round(stopwatch, &mut random)?;
            let leaders = Vec::from_iter(race.leaders().filter(|_| round < VARYING_ROUNDS));
            race.drop_the_slow(search);
            leaders.iter().for_each(|leader| race.enter_variations(leader));
        }
    }
    races.retain(|race| !race.baseline.is_empty());
    races.iter_mut().for_each(|race| race.candidates.retain(|it| !it.times.is_empty()));
    for upper in 1..races.len() {
        if let [lower, upper] = &mut races[upper - 1..=upper] {
            upper.prefer(lower.candidates.first().map(|winner| &winner.choice));
            if lower.bucket.span.below == Some(upper.bucket.span.from) {
                find_edge(lower, upper, search.step, stopwatch, overtime)?;
            }
        }
    }
    let finding = |race: &Race| Finding {
        bucket: race.bucket,
        best: race.best.clone(),
        proposal: race.proposal(search),
    };
    Ok(SearchResult {
        findings: races.iter().map(finding).collect(),
        tried: races.into_iter().flat_map(|race| race.tried).collect(),
        faults: Vec::new(),
    })
}

fn typical(times: &[f64]) -> f64 {
    median(times.iter().copied()).unwrap_or(f64::INFINITY)
}

impl Race {
    fn new(search: &Search, bucket: Bucket) -> Self {
        let calls = Calls { bytes: bucket.bytes, ranks: search.ranks };
        let (baseline, entered, tried, best, candidates) = Default::default();
        let mut race = Self { bucket, calls, baseline, entered, tried, best, candidates };
        for choice in &search.choices {
            race.enter([choice.clone()]);
            race.enter(choice.varied(|tuning, knobs| knobs::segmented(tuning, knobs, calls)));
        }
        race
    }

    fn enter(&mut self, choices: impl IntoIterator<Item = Choice>) {
        let new = choices.into_iter().filter(|choice| self.entered.insert(choice.clone()));
        self.candidates.extend(new.map(|choice| Candidate { choice, times: Vec::new() }));
    }

    /// The two fastest that have knobs, unless they are far behind.
    fn leaders(&self) -> impl Iterator<Item = Choice> {
        let has_a_chance = |it: &&Candidate| self.ratio(it) < HOPELESS * self.best_ratio();
        let choices = self.candidates.iter().filter(has_a_chance).map(|it| it.choice.clone());
        choices.filter(|choice| !choice.knobs.is_empty()).take(2)
    }

    fn enter_variations(&mut self, of: &Choice) {
        self.enter(of.varied(|tuning, knobs| knobs::neighbours(tuning, knobs, self.calls)));
    }

    /// Its time over the baseline's; 1 if either is unknown.
    fn ratio(&self, candidate: &Candidate) -> f64 {
        let ratio = typical(&candidate.times) / typical(&self.baseline);
        if ratio.is_finite() { ratio } else { 1.0 }
    }

    fn best_ratio(&self) -> f64 {
        self.candidates.first().map_or(1.0, |winner| self.ratio(winner).min(1.0))
    }

    fn run_round(&mut self, stopwatch: &mut impl Stopwatch, random: &mut Rng) -> Result<()> {
        let mut order: Vec<_> = (0..self.candidates.len()).map(Some).collect();
        // A baseline that is known to be greatly slow would only use up the time.
        if self.baseline.len() < 2 || self.best_ratio() * LARGE_FACTOR > 1.0 {
            order.push(None);
        }
        random.shuffle(&mut order);
        for turn in order {
            let Some(candidate) = turn.map(|index| &mut self.candidates[index]) else {
                self.baseline.push(stopwatch.baseline(self.bucket.bytes)?);
                continue;
            };
            match stopwatch.choice(&candidate.choice, self.bucket.bytes)? {
                Some(seconds) => candidate.times.push(seconds),
                None => candidate.times.clear(),
            }
        }
        self.candidates.retain(|candidate| !candidate.times.is_empty());
        self.candidates.sort_by(|a, b| typical(&a.times).total_cmp(&typical(&b.times)));
        self.tried.extend(self.candidates.iter().map(|candidate| candidate.choice.clone()));
        self.best = self.candidates.first().map(|it| (it.choice.clone(), self.ratio(it)));
        Ok(())
    }

    fn drop_the_slow(&mut self, search: &Search) {
        let Some(leader) = self.candidates.first() else { return };
        let to_beat = typical(&self.baseline);
        let (far_behind, places) =
            (LARGE_FACTOR * typical(&leader.times), self.candidates.len().div_ceil(2));
        let for_open_mpi = self.candidates.iter().position(|it| it.choice.is_in_open_mpi());
        let mut place = 0..;
        self.candidates.retain(|candidate| {
            let (place, rounds) = (place.next(), candidate.times.len());
            let best = candidate.times.iter().copied().fold(f64::INFINITY, f64::min);
            // One timing may have been disturbed, so it takes a lot to drop out after the first.
            let is_placed = best <= far_behind && (rounds < 2 || place < Some(places.max(2)));
            let may_win = rounds < 2 || best <= to_beat * search.worthwhile_ratio;
            may_win && (is_placed || place == for_open_mpi)
        });
    }

    /// Puts `choice` first if it is as good as the winner.
    fn prefer(&mut self, choice: Option<&Choice>) {
        let good = self.best_ratio() * TIE;
        let tied = |candidate: &Candidate| {
            Some(&candidate.choice) == choice && self.ratio(candidate) <= good
        };
        if let Some(place) = self.candidates.iter().position(tied) {
            self.candidates[..=place].rotate_right(1);
        }
    }

    fn proposal(&self, search: &Search) -> Option<Proposal> {
        let worthwhile =
            self.candidates.iter().filter(|it| self.ratio(it) < search.worthwhile_ratio);
        let mut choices = worthwhile.map(|candidate| &candidate.choice);
        let choice = choices.clone().next()?.clone();
        let for_open_mpi = choices.find(|choice| choice.is_in_open_mpi()).cloned();
        Some(Proposal { bucket: self.bucket, choice, ratio: self.best_ratio(), for_open_mpi })
    }
}

/// Where only one of two neighbours gains greatly, moves their border to where that gain ends.
fn find_edge(
    lower: &mut Race,
    upper: &mut Race,
    step: usize,
    stopwatch: &mut impl Stopwatch,
    deadline: Duration,
) -> Result<()> {
    let lower_gains = lower.best_ratio() < upper.best_ratio();
    let (gaining, other) = if lower_gains { (&*lower, &*upper) } else { (&*upper, &*lower) };
    if gaining.best_ratio() * LARGE_FACTOR > other.best_ratio() {
        return Ok(());
    }
    let (choice, halfway) =
        (gaining.candidates[0].choice.clone(), (gaining.best_ratio() * other.best_ratio()).sqrt());
    // Noise can give a large ratio of two short times, but not a large difference.
    let least_saving = typical(&gaining.baseline) * (1.0 - gaining.best_ratio()) / 4.0;
    // The last size known to be like the lower one, and the first like the upper, in steps.
    let (mut last, mut first) = (lower.bucket.bytes / step, upper.bucket.bytes / step);
    for probe in 0..EDGE_PROBES {
        if first - last < 2 || stopwatch.elapsed()? > deadline {
            break;
        }
        // Protocols tend to switch at a power of two, which is where the buckets are.
        let at = [last + 1, first - 1].get(probe).copied().unwrap_or(last.midpoint(first));
        // Disturbances only ever add time.
        let (mut before, mut after) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..3 {
            before = before.min(stopwatch.baseline(at * step)?);
            after = after.min(stopwatch.choice(&choice, at * step)?.unwrap_or(f64::INFINITY));
        }
        let gains = after / before < halfway && before - after > least_saving;
        *(if gains == lower_gains { &mut last } else { &mut first }) = at;
    }
    // What is still in doubt goes to the side with much to gain.
    let border = if lower_gains || first - last < 2 { first * step } else { (last + 1) * step };
    (lower.bucket.span.below, upper.bucket.span.from) = (Some(border), border);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::tune::plan::buckets;

    /// The baseline is 20 times slower at some sizes. `unfit` never runs, `tuned` is half as fast as
    /// the baseline at its best, and `best` just as fast, given a radix of 16. Each timing takes a millisecond.
    struct Planted {
        slow: Range<usize>,
        random: Rng,
        timings: u64,
    }

    impl Planted {
        fn noisy(&mut self, seconds: f64) -> f64 {
            self.timings += 1;
            seconds * (1.0 + 0.04 * self.random.f64())
        }
    }

    impl Stopwatch for Planted {
        fn baseline(&mut self, bytes: usize) -> Result<f64> {
            Ok(self.noisy(if self.slow.contains(&bytes) { 20.0 } else { 1.0 }))
        }

        fn choice(&mut self, choice: &Choice, _: usize) -> Result<Option<f64>> {
            let seconds = match (&*choice.component, choice.knob("radix")) {
                ("unfit", _) => return Ok(None),
                ("tuned", _) => 2.0,
                (_, 16) => 1.0,
                (_, 8) => 1.3,
                _ => 1.6,
            };
            Ok(Some(self.noisy(seconds)))
        }

        fn elapsed(&mut self) -> Result<Duration> {
            Ok(Duration::from_millis(self.timings))
        }
    }

    fn findings(slow: Range<usize>, time: Duration) -> SearchResult {
        let choice = |component: &str| Choice {
            component: component.into(),
            algorithm: "x".into(),
            number: 1,
            knobs: (component == "best").then(|| ("radix".into(), 0)).into_iter().collect(),
        };
        let search = Search {
            operation: "allreduce".into(),
            choices: ["unfit", "tuned", "best"].map(choice).into(),
            buckets: buckets(None, 8),
            time,
            worthwhile_ratio: 0.95,
            step: 8,
            ranks: 64,
        };
        run(&search, &mut Planted { slow, random: Rng::with_seed(1), timings: 0 }).unwrap()
    }

    #[test]
    fn just_the_slow_sizes_get_the_fastest_choice() {
        for (slow, leeway) in [(4096..65536, 0), (1032..2056, 0), (3000..100_000, 1100)] {
            let found = findings(slow.clone(), Duration::from_secs(60)).findings.into_iter();
            let proposals = Vec::from_iter(found.filter_map(|finding| finding.proposal));
            let (first, last) = (&proposals[0], &proposals[proposals.len() - 1]);
            let (from, below) = (first.bucket.span.from, last.bucket.span.below.unwrap());
            assert!((slow.start - leeway / 30..=slow.start).contains(&from), "{from}");
            assert!((slow.end..=slow.end + leeway).contains(&below), "{below}");
            assert!(proposals.iter().all(|each| each.choice.to_string() == "best:x radix=16"));
            assert!(proposals.iter().all(|each| each.for_open_mpi.is_some()));
        }
    }

    #[test]
    fn sizes_that_there_was_no_time_for_are_left_for_later() {
        let found = findings(1 << 20..1 << 30, Duration::from_millis(7)).findings;
        assert!(found.len() == 5 && found.iter().all(|finding| finding.proposal.is_none()));
    }
}
