//! The pairs that were timed, and what they show.

use std::collections::BTreeMap;
use std::time::Duration;

use mortise_sdk::{ByteSize, Context, Error, Result};
use mortise_statistics::{Pairs, Risk, Verdict, median};
use serde::{Deserialize, Serialize};

/// What one line of the comparison is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SeriesKey {
    pub operation: String,
    pub ranks: usize,
    pub bytes: usize,
    /// The algorithms that the two variants selected.
    pub algorithms: [String; 2],
}

/// The nanoseconds of the baseline and of its rival.
type Pair = [u64; 2];

/// For each key, the pairs of each communicator in their order.
#[derive(Default, Serialize, Deserialize)]
pub struct Timings(BTreeMap<SeriesKey, BTreeMap<u64, Vec<Pair>>>);

impl Timings {
    pub fn add(&mut self, key: &SeriesKey, team: Context, pair: Pair) {
        self.0.entry(key.clone()).or_default().entry(team.0).or_default().push(pair);
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_allocvec(self).map_err(Error::other)
    }

    /// A collective has taken as long as its slowest rank.
    pub fn of_slowest_ranks(reports: &[Vec<u8>]) -> Result<Self> {
        let mut all = Self::default();
        for report in reports {
            let Self(series) = postcard::from_bytes(report).map_err(Error::other)?;
            for (key, teams) in series {
                let known = all.0.entry(key).or_default();
                for (team, pairs) in teams {
                    let slowest = known.entry(team).or_insert_with(|| pairs.clone());
                    for (slowest, [baseline, rival]) in slowest.iter_mut().zip(pairs) {
                        *slowest = [slowest[0].max(baseline), slowest[1].max(rival)];
                    }
                }
            }
        }
        Ok(all)
    }

    pub fn compare(&self) -> String {
        if self.0.is_empty() {
            return "ab: nothing was compared: no blocking collective that the variants run with \
                    different algorithms was repeated at one size beyond the warm-up\n"
                .into();
        }
        let risk = Risk::USUAL.among(self.0.len());
        let mut text = String::new();
        let mut heading = String::new();
        for (SeriesKey { operation, ranks, bytes, algorithms: [a, b] }, teams) in &self.0 {
            let this_heading = format!(
                "ab: {operation} on {ranks} ranks, A = {a}, B = {b}\n{}",
                line(
                    ["size", "pairs", "median A", "median B", "B / A (95% sure)", ""]
                        .map(String::from)
                )
            );
            if this_heading != heading {
                heading = this_heading;
                text += &heading;
            }
            text += &comparison(*bytes, &teams.values().flatten().collect::<Vec<_>>(), risk);
        }
        text
    }
}

fn comparison(bytes: usize, timed: &[&Pair], risk: Risk) -> String {
    let mut pairs = Pairs::default();
    timed.iter().for_each(|[baseline, rival]| pairs.push(*baseline as f64, *rival as f64));
    let [baseline, rival] = [0, 1].map(|variant| {
        let times = timed.iter().map(|pair| pair[variant] as f64);
        format!("{:.2?}", Duration::from_nanos(median(times).unwrap_or(0.0) as u64))
    });
    let estimate = pairs.estimate(risk);
    let verdict = match estimate.map_or(Verdict::Unclear, |estimate| estimate.verdict()) {
        Verdict::Unclear => "unclear".into(),
        clear => format!("B is {clear}"),
    };
    let size = if bytes == 0 { "-".into() } else { ByteSize(bytes).to_string() };
    let ratio = estimate.map_or("-".into(), |estimate| estimate.to_string());
    line([size, timed.len().to_string(), baseline, rival, ratio, verdict])
}

fn line([size, pairs, baseline, rival, ratio, verdict]: [String; 6]) -> String {
    let line = format!("{size:>10} {pairs:>6} {baseline:>10} {rival:>10}  {ratio:<24} {verdict}");
    format!("{}\n", line.trim_end())
}
