//! Chooses the cases of one contract, so that classes of faults are covered by design.
//!
//! First each value of each dial gets a case. Then each case brings together as many pairs of values
//! as it can that have not met yet. Only a case that the component serves counts, so after a refusal
//! the explorer looks for the value that caused it.
//!
//! Effort is counted by the suite's estimate of each case and never by a clock, so every machine
//! runs the same cases, and so does every rank of a job.

use std::collections::HashSet;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::case::{Case, Dial};
use crate::suite::{Cost, Suite};

/// The estimate that no case exceeds. It bounds a case's memory too.
const HEAVIEST: Cost = 300_000;

/// A value is given up after it has caused so many refusals.
const STRIKES: u8 = 2;

/// After so many cases in a row that were all run before, there are taken to be no others.
const REPEATS: usize = 40;

/// When to stop.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Goal {
    /// Each value has had a case, as far as the budget allows.
    EachValue,
    /// The budget is spent on pairs of values.
    Pairs,
    /// So many cases were served: first those of `EachValue`, and then those of `Pairs`.
    Count(usize),
}

/// One value of one dial.
struct Value {
    dial: usize,
    word: String,
    is_edge: bool,
    /// The estimate for a case that has nothing else to it; `None` if there is no such case.
    cost: Option<Cost>,
    is_served: bool,
    strikes: u8,
}

/// The value of each dial, as an index of [`Explorer::values`].
type Choice = Vec<usize>;

pub(crate) struct Explorer<'a> {
    suite: &'a Suite,
    dials: Vec<Dial>,
    blank: Case,
    values: Vec<Value>,
    /// For each two values, whether they have met.
    pairs: Vec<bool>,
    random: Rng,
    goal: Goal,
    budget: Cost,
    spent: Cost,
    spent_on_heavy: Cost,
    /// The estimate up to which a case is light.
    light: Cost,
    served: usize,
    seen: HashSet<Case>,
    /// The cheapest case that was served.
    safe: Option<(Choice, Cost)>,
}

impl<'a> Explorer<'a> {
    /// `fixed` holds the dials that have one value in all cases.
    pub fn new(
        suite: &'a Suite,
        contract: &str,
        fixed: &[(&str, String)],
        (goal, budget): (Goal, Cost),
        random: Rng,
    ) -> Self {
        let dials = (suite.dials)(contract);
        let mut blank = Case::blank(contract, &dials);
        fixed.iter().for_each(|(dial, word)| blank.set(dial, word));
        let mut values = Vec::new();
        for (index, dial) in dials.iter().enumerate() {
            let given = fixed.iter().find(|(name, _)| *name == dial.name);
            for word in given.map_or_else(|| dial.words(), |(_, word)| vec![word.clone()]) {
                let cost = (suite.cost)(&blank.with(dial.name, &word));
                let is_edge = given.is_none() && dial.edge == Some(&word);
                values.push(Value {
                    dial: index,
                    word,
                    is_edge,
                    cost,
                    is_served: false,
                    strikes: 0,
                });
            }
        }
        let light = (3 * (suite.cost)(&blank).unwrap_or(0)).max(budget / 2000).min(HEAVIEST);
        let pairs = vec![false; values.len().pow(2)];
        let (spent, spent_on_heavy, served, seen, safe) = Default::default();
        Self {
            suite,
            dials,
            blank,
            values,
            pairs,
            random,
            goal,
            budget,
            spent,
            spent_on_heavy,
            light,
            served,
            seen,
            safe,
        }
    }

    /// Gives `run` one case after another. That says whether the component served it.
    pub fn explore<E>(mut self, run: &mut impl FnMut(&Case) -> Result<bool, E>) -> Result<(), E> {
        self.find_served(run)?;
        if self.safe.is_none() {
            return Ok(());
        }
        while self.goal != Goal::Pairs
            && !self.is_over()
            && let Some(lead) = self.next_untried()
        {
            let own = self.values[lead].cost.unwrap_or(0);
            let choice = self.choose(lead, self.light.max(own + own / 4), false);
            self.try_and_repair(choice, run)?;
            self.values[lead].strikes += u8::from(!self.values[lead].is_served);
        }
        let mut repeats = 0;
        while self.goal != Goal::EachValue && !self.is_over() && repeats < REPEATS {
            let (before, is_heavy) = (self.spent, 2 * self.spent_on_heavy < self.spent);
            self.try_for_pairs(is_heavy, run)?;
            self.spent_on_heavy += if is_heavy { self.spent - before } else { 0 };
            repeats = if self.spent == before { repeats + 1 } else { 0 };
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        match self.goal {
            // A component with many contracts has little for each, but must not go without this.
            Goal::EachValue => self.spent >= 3 * self.budget,
            Goal::Pairs => self.spent >= self.budget,
            Goal::Count(count) => {
                self.served >= count || self.seen.len() > count * self.suite.patience
            }
        }
    }

    /// Draws cases from ever more of each dial's first values, until one is served.
    fn find_served<E>(&mut self, run: &mut impl FnMut(&Case) -> Result<bool, E>) -> Result<(), E> {
        let patience = self.suite.patience;
        for attempt in 0..8 * patience {
            if self.safe.is_some() || self.seen.len() >= patience {
                break;
            }
            let reach = 3 + 40 * self.seen.len().pow(2) / patience.pow(2) + attempt / patience;
            let choice = Vec::from_iter((0..self.dials.len()).map(|dial| {
                let own = self.of_dial(dial);
                own.start + self.random.usize(..own.len().min(reach))
            }));
            let case = self.case(&choice);
            if (self.suite.cost)(&case).is_some_and(|cost| cost <= self.light.max(HEAVIEST / 10)) {
                self.attempt(&choice, case, run)?;
            }
        }
        Ok(())
    }

    fn of_dial(&self, dial: usize) -> std::ops::Range<usize> {
        let before = |dial| self.values.partition_point(|value| value.dial < dial);
        before(dial)..before(dial + 1)
    }

    /// Whether a case may have this value and cost no more than `limit`.
    fn is_usable(&self, value: usize, limit: Cost) -> bool {
        let Value { strikes, cost, is_served, .. } = self.values[value];
        (is_served || strikes < STRIKES) && cost.is_some_and(|cost| cost <= limit)
    }

    /// The cheapest value that no served case has had.
    fn next_untried(&self) -> Option<usize> {
        let limit = (self.budget / 2).clamp(self.light, HEAVIEST);
        let is_untried =
            |&value: &usize| !self.values[value].is_served && self.is_usable(value, limit);
        let order = |&value: &usize| (self.values[value].is_edge, self.values[value].cost);
        let (light, heavy): (Vec<_>, Vec<_>) = (0..self.values.len())
            .filter(is_untried)
            .partition(|&it| self.is_usable(it, self.light));
        light.into_iter().min_by_key(order).or(heavy.into_iter().min_by_key(order))
    }

    fn try_for_pairs<E>(
        &mut self,
        is_heavy: bool,
        run: &mut impl FnMut(&Case) -> Result<bool, E>,
    ) -> Result<(), E> {
        let heaviest = (self.budget / 8).clamp(self.light, HEAVIEST) as f64;
        let growth = if is_heavy { self.random.f64() } else { 0.0 };
        let limit = (self.light as f64 * (heaviest / self.light as f64).powf(growth)) as Cost;
        let usable = (0..self.values.len()).filter(|&value| self.is_usable(value, limit));
        let (light, heavy): (Vec<_>, Vec<_>) =
            usable.partition(|&it| self.is_usable(it, self.light));
        let Some(lead) = self.random.choice(heavy).or_else(|| self.random.choice(light)) else {
            return Ok(());
        };
        let choice = self.choose(lead, limit, true);
        if self.random.usize(..4) > 0 {
            return self.try_and_repair(choice, run);
        }
        let case = self.between_values(&choice);
        if (self.suite.cost)(&case).is_some_and(|cost| cost <= 2 * limit.min(HEAVIEST / 2)) {
            self.attempt(&[], case, run)?;
        }
        Ok(())
    }

    /// The case, with some of its numbers moved down to ones that no dial lists.
    fn between_values(&mut self, choice: &[usize]) -> Case {
        let mut case = self.case(choice);
        for dial in self.dials.iter().filter(|dial| self.blank.word(dial.name).is_empty()) {
            let (number, Some(range)) = (case.number(dial.name), &dial.range) else { continue };
            if number > 16 {
                let unit = if case.count(dial.name, 2) == number { "" } else { "B" };
                let moved = self.random.usize(number / 2..number).max(*range.start());
                case.set(dial.name, &format!("{moved}{unit}"));
            }
        }
        case
    }

    /// A case that has `lead`. Each other dial in turn gets the value that adds the most, within `limit`.
    fn choose(&mut self, lead: usize, limit: Cost, allows_edges: bool) -> Choice {
        let mut case = self.blank.clone();
        case.set(self.dials[self.values[lead].dial].name, &self.values[lead].word);
        let mut order =
            Vec::from_iter((0..self.dials.len()).filter(|&it| it != self.values[lead].dial));
        self.random.shuffle(&mut order);
        let mut choice = vec![lead];
        for dial in order {
            let has_edge = choice.iter().any(|&value| self.values[value].is_edge);
            let mut ranked = Vec::new();
            for value in self.of_dial(dial) {
                let Value { is_edge, is_served, strikes, .. } = self.values[value];
                let new_pairs =
                    choice.iter().filter(|&&it| !self.pairs[self.pair(it, value)]).count();
                let is_new = !is_served && strikes == 0;
                let is_wanted = self.is_usable(value, Cost::MAX)
                    && (is_served || is_new)
                    && (!is_edge || allows_edges && !has_edge && new_pairs > 0);
                ranked.push(((is_wanted, is_new, new_pairs, self.random.u32(..)), value));
            }
            ranked.sort_unstable_by_key(|(merit, _)| std::cmp::Reverse(*merit));
            // If none is within the limit, the cheapest of those that are wanted.
            let mut best = None;
            for ((is_wanted, ..), value) in ranked {
                if !is_wanted && best.is_some() {
                    break;
                }
                case.set(self.dials[dial].name, &self.values[value].word);
                let Some(cost) = (self.suite.cost)(&case) else { continue };
                best = best.into_iter().chain([(cost, value)]).min_by_key(|(cost, _)| *cost);
                if cost <= limit {
                    break;
                }
            }
            let value = best.map_or(self.of_dial(dial).start, |(_, value)| value);
            case.set(self.dials[dial].name, &self.values[value].word);
            choice.push(value);
        }
        choice.sort_unstable();
        choice
    }

    fn pair(&self, one: usize, other: usize) -> usize {
        one.min(other) * self.values.len() + one.max(other)
    }

    fn case(&self, choice: &[usize]) -> Case {
        let mut case = self.blank.clone();
        for (dial, &value) in self.dials.iter().zip(choice) {
            case.set(dial.name, &self.values[value].word);
        }
        case
    }

    /// While the case is declined, it takes back one value after another that was never served. The
    /// last of them is to blame.
    fn try_and_repair<E>(
        &mut self,
        mut choice: Choice,
        run: &mut impl FnMut(&Case) -> Result<bool, E>,
    ) -> Result<(), E> {
        let strikes =
            |dial| self.values[self.of_dial(dial)].iter().filter(|it| it.strikes > 0).count();
        let mut suspects = choice.clone();
        suspects.retain(|&value| !self.values[value].is_served);
        suspects.sort_by_key(|&value| std::cmp::Reverse(strikes(self.values[value].dial)));
        let (mut suspects, mut taken_back) = (suspects.into_iter(), None);
        while !self.attempt(&choice, self.case(&choice), run)? {
            let (Some(value), Some((safe, _))) = (suspects.next(), &self.safe) else {
                // Served values are refused together, which is no reason to try them again.
                self.meet(&choice);
                return Ok(());
            };
            let dial = self.values[value].dial;
            (choice[dial], taken_back) = (safe[dial], Some(value));
        }
        taken_back.into_iter().for_each(|value| self.values[value].strikes += 1);
        Ok(())
    }

    /// Runs a case unless it is void or has been run. Says whether it was run and served.
    fn attempt<E>(
        &mut self,
        choice: &[usize],
        case: Case,
        run: &mut impl FnMut(&Case) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let cost = (self.suite.cost)(&case).filter(|cost| *cost <= 2 * HEAVIEST);
        let Some(cost) = cost.filter(|_| !self.seen.contains(&case)) else { return Ok(false) };
        self.spent += cost;
        let is_served = run(&case)?;
        self.seen.insert(case);
        self.served += usize::from(is_served);
        if !is_served || choice.is_empty() {
            return Ok(is_served);
        }
        self.meet(choice);
        let has_edge = choice.iter().any(|&value| self.values[value].is_edge);
        for &value in choice {
            if self.values[value].is_edge == has_edge {
                let (own, word) =
                    (self.of_dial(self.values[value].dial), self.values[value].word.clone());
                self.values[own].iter_mut().for_each(|it| it.is_served |= it.word == word);
            }
        }
        // A case without an edge is a better model, whatever it costs.
        let merit = cost + if has_edge { HEAVIEST } else { 0 };
        if self.safe.as_ref().is_none_or(|(_, known)| merit < *known) {
            self.safe = Some((choice.to_vec(), merit));
        }
        Ok(true)
    }

    /// Notes that the values have met. Beside an edge, the others were not put to the test.
    fn meet(&mut self, choice: &[usize]) {
        let edge = choice.iter().find(|&&value| self.values[value].is_edge);
        for &one in edge.map_or(choice, std::slice::from_ref) {
            for &other in choice {
                let pair = self.pair(one, other);
                self.pairs[pair] = true;
            }
        }
    }
}
