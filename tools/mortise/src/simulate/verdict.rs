//! Whether a change helps a replay, and whether that depends on the model's figures.

use mortise_compare::units::{parse_percentage, percentage};
use mortise_launcher::Result;
use mortise_simulator::Trace;
use serde::Serialize;

use super::setup::Setup;

/// Other networks, as factors on the latency and the bandwidth between nodes.
const NETWORKS: [(&str, f64, f64); 4] = [
    ("half the latency", 0.5, 1.0),
    ("twice the latency", 2.0, 1.0),
    ("half the bandwidth", 1.0, 0.5),
    ("twice the bandwidth", 1.0, 2.0),
];

/// The modelled seconds of one setup: as given, and on each of [`NETWORKS`].
pub struct Times {
    pub given: f64,
    others: Vec<f64>,
}

impl Times {
    pub fn of(setup: &Setup, trace: &Trace) -> Result<Self> {
        let on = |(_, latency, bandwidth): &(&str, f64, f64)| {
            let mut other = setup.clone();
            other.model = other.model.scaled(*latency, *bandwidth);
            other.time(trace)
        };
        Ok(Self {
            given: setup.time(trace)?,
            others: NETWORKS.iter().map(on).collect::<Result<_>>()?,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Faster,
    Same,
    Slower,
}

#[derive(Serialize)]
pub struct Change {
    /// Of its time to the baseline's.
    pub ratio: f64,
    verdict: Verdict,
}

impl Change {
    fn new(baseline: f64, time: f64, tolerance: f64) -> Self {
        let ratio = if time == baseline { 1.0 } else { time / baseline };
        let verdict = match ratio {
            _ if ratio > 1.0 + tolerance => Verdict::Slower,
            _ if ratio * (1.0 + tolerance) < 1.0 => Verdict::Faster,
            _ => Verdict::Same,
        };
        Self { ratio, verdict }
    }

    pub fn text(&self) -> String {
        match self.verdict {
            Verdict::Faster => format!("{} faster", percentage(1.0 / self.ratio - 1.0)),
            Verdict::Same => "the same".into(),
            Verdict::Slower => format!("{} slower", percentage(self.ratio - 1.0)),
        }
    }
}

/// A setup against the baseline.
#[derive(Serialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub given: Change,
    /// The verdict is the same on all other networks.
    holds: bool,
    other_networks: std::collections::BTreeMap<&'static str, Change>,
}

impl Judgement {
    /// A difference within the share `tolerance` is none.
    pub fn new(baseline: &Times, own: &Times, tolerance: f64) -> Self {
        let given = Change::new(baseline.given, own.given, tolerance);
        let other = |index: usize| {
            (NETWORKS[index].0, Change::new(baseline.others[index], own.others[index], tolerance))
        };
        let other_networks: std::collections::BTreeMap<_, _> =
            (0..NETWORKS.len()).map(other).collect();
        let holds = other_networks.values().all(|change| change.verdict == given.verdict);
        Self { given, holds, other_networks }
    }

    /// What becomes of the verdict when latency and bandwidth are halved and doubled.
    pub fn robustness(&self) -> String {
        let others = self.other_networks.iter().filter(|(_, it)| it.verdict != self.given.verdict);
        let others = others.map(|(network, change)| format!("{} with {network}", change.text()));
        if self.holds {
            "holds".into()
        } else {
            format!("does not hold: {}", Vec::from_iter(others).join(", "))
        }
    }
}

/// `5` or `5%`, as the share 0.05.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    parse_percentage(text).ok_or("write a percentage such as 5 or 2.5")
}
