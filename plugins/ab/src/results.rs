//! The calls that were timed and what they show, or why there were none.

use std::collections::{BTreeMap, BTreeSet};

use mortise_racing::{Times, duration, table};
use mortise_sdk::coll::Operation;
use mortise_sdk::{ByteSize, Error, Result};
use mortise_statistics::{Risk, Verdict};
use serde::{Deserialize, Serialize};

use crate::variant::letter;

/// What one table of the comparison is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Heading {
    pub operation: String,
    pub ranks: usize,
    /// The index of the variant that is compared with the baseline.
    pub rival: usize,
    /// What the two ran.
    pub labels: [String; 2],
}

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// For each size, the times of the baseline and of its rival.
    times: BTreeMap<Heading, BTreeMap<usize, [Times; 2]>>,
    /// Each reason why calls were not compared, with their operations.
    obstacles: BTreeMap<String, BTreeSet<String>>,
}

impl Results {
    pub fn add(&mut self, heading: &Heading, bytes: usize, round: u64, pair: [u64; 2]) {
        let times = self.times.entry(heading.clone()).or_default().entry(bytes).or_default();
        times.iter_mut().zip(pair).for_each(|(times, time)| times.add(round, time as f64));
    }

    pub fn add_obstacle(&mut self, operation: Operation, why: String) {
        self.obstacles.entry(why).or_default().insert(operation.to_string());
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_allocvec(self).map_err(Error::other)
    }

    /// A collective has taken as long as its slowest rank.
    pub fn of_slowest_ranks(reports: &[Vec<u8>]) -> Result<Self> {
        let mut all = Self::default();
        for report in reports {
            let Self { times, obstacles } = postcard::from_bytes(report).map_err(Error::other)?;
            for (heading, sizes) in times {
                let known = all.times.entry(heading).or_default();
                for (bytes, pair) in sizes {
                    let slowest = known.entry(bytes).or_default().iter_mut();
                    slowest.zip(&pair).for_each(|(slowest, times)| slowest.merge_slowest(times));
                }
            }
            for (why, operations) in obstacles {
                all.obstacles.entry(why).or_default().extend(operations);
            }
        }
        Ok(all)
    }

    pub fn text(&self, variants: usize) -> String {
        let risk = Risk::USUAL.among(self.times.values().map(BTreeMap::len).sum());
        let mut text = String::new();
        for (Heading { operation, ranks, rival, labels: [a, b] }, sizes) in &self.times {
            let name = letter(*rival);
            let (median, ratio) = (format!("median {name}"), format!("{name} / A (95% sure)"));
            let rows = sizes.iter().map(|(bytes, pair)| row(name, *bytes, pair, risk)).collect();
            text += &format!("ab: {operation} on {ranks} ranks, A = {a}, {name} = {b}\n");
            text += &table(["size", "pairs", "median A", &median, &ratio, ""], rows);
        }
        let is_missing = |rival: &usize| self.times.keys().all(|heading| heading.rival != *rival);
        let missing =
            Vec::from_iter((1..variants).filter(is_missing).map(letter).map(String::from));
        if missing.is_empty() {
            return text;
        }
        text += &match self.times.is_empty() {
            true => "ab: nothing was compared\n".into(),
            false => format!("ab: {} took part in no comparison\n", missing.join(", ")),
        };
        if self.obstacles.is_empty() {
            text +=
                "  The job made no collective call on an intracommunicator of two or more ranks\n";
        }
        for (why, operations) in &self.obstacles {
            text += &format!("  {}: {why}\n", Vec::from_iter(operations.clone()).join(", "));
        }
        text
    }
}

fn row(name: char, bytes: usize, [baseline, rival]: &[Times; 2], risk: Risk) -> [String; 6] {
    let estimate = rival.estimate(baseline, risk);
    let verdict = match estimate.map_or(Verdict::Unclear, |estimate| estimate.verdict()) {
        Verdict::Unclear => "unclear".into(),
        clear => format!("{name} is {clear}"),
    };
    let size = if bytes == 0 { "-".into() } else { ByteSize(bytes).to_string() };
    let [a, b] = [baseline, rival].map(|times| duration(times.typical().unwrap_or(0.0)));
    let ratio = estimate.map_or("-".into(), |estimate| estimate.to_string());
    [size, rival.rounds().to_string(), a, b, ratio, verdict]
}
