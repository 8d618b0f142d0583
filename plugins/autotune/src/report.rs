//! What was learnt, what it gained and what it cost.

use std::collections::BTreeMap;

use mortise_racing::{duration, table};
use mortise_sdk::{Error, Host, Result};
use serde::{Deserialize, Serialize};

use crate::lesson::{CallKind, Lesson};
use crate::race::Race;

/// A rank keeps it for the communicators in which it is the first.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    kinds: BTreeMap<CallKind, Outcome>,
    /// A reduction that may round has run with another algorithm than it would have.
    pub has_rounded: bool,
}

/// Times are nanoseconds, and the mean over a communicator's ranks.
#[derive(Default, Serialize, Deserialize)]
struct Outcome {
    /// What the job's first call ran.
    start: String,
    /// As of the last heat.
    lesson: Lesson,
    is_settled: bool,
    tried: usize,
    /// The time of a call with `start`, and with the lesson's choice.
    before: f64,
    after: f64,
    timed_calls: u64,
    /// The time of those together, and the mean of those that ran the lesson's choice.
    spent: f64,
    mean_after: f64,
    pinned_calls: u64,
}

impl Outcome {
    fn take_leader(&mut self, race: &Race) {
        let leader = &race.entrants[race.leader()];
        self.lesson = race.lesson();
        if leader.time().is_finite() {
            (self.after, self.mean_after) = (leader.time(), leader.mean_time());
        }
    }

    /// What its calls would have gained if the lesson had been known.
    fn gain(&self) -> f64 {
        (self.before - self.after).max(0.0) * (self.timed_calls + self.pinned_calls) as f64
    }

    fn cost(&self) -> f64 {
        (self.spent - self.mean_after * self.timed_calls as f64).max(0.0)
    }

    fn row(&self, kind: CallKind) -> [String; 11] {
        let measured = |text: String| if self.timed_calls > 0 { text } else { "-".into() };
        let remark = match self.lesson.choice == self.start {
            _ if self.timed_calls == 0 => "from the file".into(),
            _ if !self.is_settled => format!("so far; was {}", self.start),
            true => "as before".into(),
            false => format!("was {}", self.start),
        };
        [
            kind.function(),
            kind.bytes_text().unwrap_or("-".into()),
            format!("{}/{}", kind.ranks, kind.nodes),
            (self.timed_calls + self.pinned_calls).to_string(),
            measured(self.tried.to_string()),
            measured(duration(self.before)),
            measured(duration(self.after)),
            measured(duration(self.gain())),
            measured(duration(self.cost())),
            self.lesson.choice.clone(),
            remark,
        ]
    }
}

impl Report {
    pub fn add_heat(&mut self, kind: CallKind, race: &Race, calls: usize, spent: f64) {
        let outcome = self.kinds.entry(kind).or_default();
        outcome.timed_calls += calls as u64;
        outcome.spent += spent;
        if race.entrants[0].via == outcome.start || outcome.before == 0.0 {
            outcome.before = race.entrants[0].time();
        }
        outcome.take_leader(race);
        outcome.tried = outcome.tried.max(race.tried());
    }

    /// Notes a race that starts, goes on or has ended.
    pub fn add_state(&mut self, kind: CallKind, race: &Race, has_ended: bool) {
        let new = || Outcome { start: race.entrants[0].via.clone(), ..Outcome::default() };
        let outcome = self.kinds.entry(kind).or_insert_with(new);
        if has_ended {
            outcome.is_settled = true;
            outcome.take_leader(race);
        }
    }

    pub fn encode(mut self, host: &Host) -> Result<Vec<u8>> {
        for (kind, outcome) in &mut self.kinds {
            outcome.pinned_calls = host.pinned_calls(kind.label());
        }
        postcard::to_allocvec(&self).map_err(Error::other)
    }

    /// Communicators of one shape mostly run side by side, so the one that learnt most stands for all.
    pub fn of_all_ranks(reports: &[Vec<u8>]) -> Result<Self> {
        let mut all = Self::default();
        for report in reports.iter().filter(|report| !report.is_empty()) {
            let Self { kinds, has_rounded } = postcard::from_bytes(report).map_err(Error::other)?;
            all.has_rounded |= has_rounded;
            for (kind, outcome) in kinds {
                let known = all.kinds.entry(kind).or_default();
                let worth = |it: &Outcome| (it.lesson.weight(), it.timed_calls);
                if worth(&outcome) >= worth(known) {
                    *known = outcome;
                }
            }
        }
        Ok(all)
    }

    /// Those that this job has added to.
    pub fn lessons(&self) -> Vec<(CallKind, &Lesson)> {
        let timed = self.kinds.iter().filter(|(_, outcome)| outcome.timed_calls > 0);
        timed.map(|(kind, outcome)| (*kind, &outcome.lesson)).collect()
    }

    /// For a job that has taken `elapsed` nanoseconds.
    pub fn text(&self, elapsed: f64) -> String {
        let known = || self.kinds.iter().filter(|(_, it)| !it.lesson.choice.is_empty());
        let head = [
            "call",
            "bytes",
            "ranks/nodes",
            "calls",
            "tried",
            "before",
            "after",
            "gain",
            "cost",
            "now runs",
            "",
        ];
        let rows = Vec::from_iter(known().map(|(kind, outcome)| outcome.row(*kind)));
        let rare = self.kinds.len() - rows.len();
        let mut text = match (rows.len(), rare) {
            (0, 0) => {
                "autotune: nothing was learnt: the job made no collective call, on two or more \
                       ranks, whose algorithm was left open\n"
                    .into()
            }
            (0, _) => "autotune: nothing was learnt\n".into(),
            _ => format!("autotune: what was learnt\n{}", table(head, rows)),
        };
        if rare > 0 {
            text += &format!("autotune: kinds of call that came too seldom to be timed: {rare}\n");
        }
        if known().any(|(_, outcome)| outcome.timed_calls > 0) {
            let [gain, cost] = [Outcome::gain, Outcome::cost]
                .map(|part| known().map(|(_, outcome)| part(outcome)).sum::<f64>());
            let [gain, cost, share] =
                [duration(gain), duration(cost), format!("{:.1}%", 100.0 * cost / elapsed)];
            let elapsed = duration(elapsed);
            text += &format!(
                "autotune: these choices gain {gain} in such a job. Learning cost {cost}, {share} of {elapsed}\n"
            );
        }
        if self.has_rounded {
            text += "autotune: floating-point sums or the program's own operations ran with several \
                     algorithms, and may have rounded differently. To leave them out, add `--mca addon_autotune_float_sums false`\n";
        }
        text
    }
}
