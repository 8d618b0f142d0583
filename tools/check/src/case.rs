//! A case, as a few words that a person can read and type.

use fastrand::Rng;
use mortise_plugin::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::protocol::Contract;

/// A way in which cases differ: its name, and its words from the simplest on. A word that stands
/// twice is drawn twice as often.
#[derive(Clone, Copy)]
pub(crate) struct Dial(pub &'static str, pub &'static str);

impl Dial {
    /// Chooses the data, and whatever else has no dial.
    pub const SEED: Self = Self("seed", "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15");

    /// Those that are marked `true`.
    pub fn applying(dials: impl IntoIterator<Item = (bool, Self)>) -> impl Iterator<Item = Self> {
        dials.into_iter().filter_map(|(applies, dial)| applies.then_some(dial))
    }

    pub fn words(self) -> impl Iterator<Item = &'static str> {
        self.1.split_whitespace()
    }

    fn simplest(self) -> &'static str {
        self.words().next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Case {
    pub contract: String,
    /// The word of each dial.
    words: Vec<(String, String)>,
}

impl Case {
    pub fn simplest(contract: &str, dials: &[Dial]) -> Self {
        let words = dials.iter().map(|dial| (dial.0.into(), dial.simplest().into()));
        Self { contract: contract.into(), words: words.collect() }
    }

    pub fn draw(contract: &str, dials: &[Dial], random: &mut Rng) -> Self {
        dials.iter().fold(Self::simplest(contract, dials), |case, &dial| {
            let words: Vec<_> = dial.words().collect();
            case.with(dial, words[random.usize(..words.len())])
        })
    }

    /// Reads what [`Case::text`] wrote.
    pub fn parse(text: &str, contracts: &[Contract], dials: fn(&str) -> Vec<Dial>) -> Result<Self> {
        let unknown = |what: &str, word: &str, known: Vec<&str>| {
            Error::other(format!("`{text}` is not a case"))
                .because(format!("there is no {what} `{word}`"))
                .help(format!("there are: {}", known.join(", ")))
        };
        let mut parts = text.split(',');
        let contract = parts.next().unwrap_or_default();
        let names: Vec<_> = contracts.iter().map(|known| &*known.name).collect();
        if !names.contains(&contract) {
            return Err(unknown("contract", contract, names));
        }
        let dials = dials(contract);
        parts.try_fold(Self::simplest(contract, &dials), |case, part| {
            let (name, word) = part.split_once('=').unwrap_or((part, ""));
            let Some(&dial) = dials.iter().find(|dial| dial.0 == name) else {
                return Err(unknown("dial", name, dials.iter().map(|dial| dial.0).collect()));
            };
            let mut words: Vec<_> = dial.words().collect();
            words.dedup();
            match words.contains(&word) {
                true => Ok(case.with(dial, word)),
                false => Err(unknown(name, word, words)),
            }
        })
    }

    /// The contract, and the dials that are not at their simplest.
    pub fn text(&self, dials: &[Dial]) -> String {
        let turned = dials.iter().filter(|dial| self.word(dial.0) != dial.simplest());
        turned.fold(self.contract.clone(), |text, Dial(name, _)| {
            format!("{text},{name}={}", self.word(name))
        })
    }

    pub fn with(&self, dial: Dial, word: &str) -> Self {
        let mut case = self.clone();
        for (_, own) in case.words.iter_mut().filter(|(name, _)| name == dial.0) {
            word.clone_into(own);
        }
        case
    }

    /// Empty if the contract has no such dial.
    pub fn word(&self, dial: &str) -> &str {
        self.words.iter().find(|(name, _)| name == dial).map_or("", |(_, word)| word)
    }

    /// Zero if the contract has no such dial.
    pub fn number(&self, dial: &str) -> usize {
        self.word(dial).parse().unwrap_or(0)
    }

    pub fn is_on(&self, dial: &str) -> bool {
        self.word(dial) == "yes"
    }
}
