//! Learns from timings which of a few ways of copying is the fastest.
//!
//! Keep one [`Chooser`] for each situation that may have its own answer, such as a peer and a class
//! of sizes. Way 0 is the default: a short job uses no other, and another must beat it clearly.
//! Costs change as ranks move between cores, so a loser is tried again, the more seldom the worse it is.

#![forbid(unsafe_code)]

/// The most ways that one chooser tells apart.
pub const MAX_WAYS: usize = 6;

/// Turns before the first trial.
const WARM_UP: u64 = 8;
/// Turns in a trial. The first may find the caches cold.
const TRIAL: u8 = 2;
/// A way that takes this many times as long as the best gets no second turn.
const HOPELESS: f32 = 2.0;
/// Outside trials, one turn in this many is timed.
const TIMED_EVERY: u64 = 4;
/// Turns until a way that was the best is tried again: it may only have been interrupted.
const SECOND_CHANCE: u64 = 16;
/// The least and the most turns between other trials of one way.
const PAUSE: (u64, u64) = (64, 1 << 14);
/// The share of all time that the trials of one way may lose, in the long run.
const LOSS: f32 = 0.004;
/// What the others' costs are multiplied by. A timing misses what a way leaves in the wrong cache.
const HANDICAP: f32 = 1.06;

/// What to do in one turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// Below the number that the chooser was made with.
    pub way: usize,
    /// Whether to time it, and [`record`](Chooser::record) that.
    pub is_timed: bool,
}

#[derive(Clone, Copy)]
struct Way {
    /// The last costs for a byte, newest first. The least counts, since noise only adds.
    costs: [f32; 3],
    /// The turn of its next trial.
    due: u64,
    /// The longest pause after that trial. It grows fourfold each time, so one bad timing does little harm.
    longest_pause: u64,
}

impl Way {
    const UNTRIED: Self = Self { costs: [f32::INFINITY; 3], due: WARM_UP, longest_pause: PAUSE.0 };
    const RULED_OUT: Self = Self { due: u64::MAX, ..Self::UNTRIED };
}

/// One situation's experience.
#[derive(Clone)]
pub struct Chooser {
    ways: [Way; MAX_WAYS],
    best: usize,
    turns: u64,
    /// The way that is on trial, and its turns that are left.
    trial: (usize, u8),
}

impl Chooser {
    /// For ways that are numbered below `ways`, of which there are at most [`MAX_WAYS`].
    pub fn new(ways: usize) -> Self {
        assert!((1..=MAX_WAYS).contains(&ways), "a chooser cannot have {ways} ways");
        let way = |index| if index < ways { Way::UNTRIED } else { Way::RULED_OUT };
        Self { ways: std::array::from_fn(way), best: 0, turns: 0, trial: (0, 0) }
    }

    /// The way that is the fastest as far as is known.
    pub fn best(&self) -> usize {
        self.best
    }

    /// The next turn. Earlier ones need not have been recorded yet, or ever be.
    pub fn next_turn(&mut self) -> Turn {
        self.turns += 1;
        let is_due = |way: &usize| *way != self.best && self.ways[*way].due < self.turns;
        if self.trial.1 == 0
            && self.cost(self.best).is_finite()
            && let Some(index) = (0..MAX_WAYS).find(is_due)
        {
            let longest_pause = PAUSE.1.min(4 * self.ways[index].longest_pause);
            self.ways[index] =
                Way { due: self.turns + longest_pause, longest_pause, ..Way::UNTRIED };
            self.trial = (index, TRIAL);
        }
        if let (way, left @ 1..) = &mut self.trial {
            *left -= 1;
            return Turn { way: *way, is_timed: true };
        }
        let is_timed = self.turns <= WARM_UP || self.turns.is_multiple_of(TIMED_EVERY);
        Turn { way: self.best, is_timed }
    }

    /// `way` has taken `nanos` for `bytes`.
    pub fn record(&mut self, way: usize, nanos: u64, bytes: usize) {
        let Way { costs, due, .. } = &mut self.ways[way];
        if *due == u64::MAX {
            return;
        }
        *costs = [nanos.max(1) as f32 / bytes.max(1) as f32, costs[0], costs[1]];
        let before = self.best;
        self.elect();
        if self.best != before {
            let due = self.turns + SECOND_CHANCE;
            self.ways[before] = Way { due, longest_pause: PAUSE.0, ..self.ways[before] };
        } else if way != self.best {
            if self.trial.0 == way && self.cost(way) > HOPELESS * self.cost(self.best) {
                self.trial.1 = 0;
            }
            let loss = (self.cost(way) / self.cost(self.best) - 1.0) * f32::from(TRIAL);
            let pause = ((loss / LOSS) as u64).clamp(PAUSE.0, self.ways[way].longest_pause);
            self.ways[way].due = self.turns + pause;
        }
    }

    /// `way` cannot be used after all. Way 0 always can.
    pub fn rule_out(&mut self, way: usize) {
        if way > 0 {
            self.ways[way] = Way::RULED_OUT;
            self.trial.1 = 0;
            self.elect();
        }
    }

    /// Nanoseconds for a byte; infinite until that is known.
    pub fn cost(&self, way: usize) -> f32 {
        let least = self.ways[way].costs.into_iter().fold(f32::INFINITY, f32::min);
        if way == 0 { least } else { least * HANDICAP }
    }

    fn elect(&mut self) {
        let cheaper = |best, way| if self.cost(way) < self.cost(best) { way } else { best };
        self.best = (1..MAX_WAYS).fold(0, cheaper);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean cost of so many turns.
    fn run(chooser: &mut Chooser, turns: u64, costs: &[u64]) -> u64 {
        let mut turn = |_| {
            let Turn { way, is_timed } = chooser.next_turn();
            if is_timed {
                chooser.record(way, costs[way], 1);
            }
            costs[way]
        };
        (0..turns).map(&mut turn).sum::<u64>() / turns
    }

    #[test]
    fn a_short_job_makes_no_trial() {
        assert_eq!(run(&mut Chooser::new(3), WARM_UP, &[100, 1, 1]), 100);
    }

    #[test]
    fn it_finds_the_best_and_loses_little_by_trials() {
        for best in 0..4 {
            let (mut chooser, mut costs) = (Chooser::new(4), [2000, 1300, 3000, 2500]);
            costs[best] = 1000;
            assert!(run(&mut chooser, 5000, &costs) < 1030, "with way {best} the best");
            assert_eq!(chooser.best(), best);
        }
    }

    #[test]
    fn it_follows_a_change_in_either_way() {
        let mut chooser = Chooser::new(2);
        for (costs, best) in [([100, 200], 0), ([400, 200], 1), ([100, 200], 0), ([100, 50], 1)] {
            run(&mut chooser, 1000, &costs);
            assert_eq!(chooser.best(), best, "at {costs:?}");
        }
    }

    #[test]
    fn a_spell_of_interruptions_is_soon_forgotten() {
        let mut chooser = Chooser::new(2);
        run(&mut chooser, 1000, &[100, 200]);
        run(&mut chooser, 13, &[100_000, 200]);
        assert_eq!(chooser.best(), 1);
        assert!(run(&mut chooser, 200, &[100, 200]) < 115);
    }

    #[test]
    fn a_way_that_is_ruled_out_never_returns() {
        let mut chooser = Chooser::new(2);
        run(&mut chooser, 100, &[100, 10]);
        chooser.rule_out(1);
        chooser.record(1, 1, 1);
        assert!((0..100_000).all(|_| chooser.next_turn().way == 0));
    }
}
