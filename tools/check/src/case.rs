//! A case, as a few words that a person can read and type.

use std::ops::RangeInclusive;

use mortise_mca::parse_size;
use mortise_plugin::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::protocol::Contract;

/// A way in which cases differ.
#[derive(Clone)]
pub(crate) struct Dial {
    pub name: &'static str,
    /// The values that the kit tries, from the simplest on. `a..=b` stands for each number between,
    /// and a word that stands twice is tried twice as often.
    words: &'static str,
    /// The numbers that a user may give besides.
    pub range: Option<RangeInclusive<usize>>,
    /// A value at which there is next to nothing to do, so that the other dials are not tested.
    pub edge: Option<&'static str>,
}

impl Dial {
    /// Chooses the data, and whatever else has no dial.
    pub const SEED: Self = Self::number("seed", "0..=15", 0..=u32::MAX as usize);

    pub const fn choice(name: &'static str, words: &'static str) -> Self {
        Self { name, words, range: None, edge: None }
    }

    pub const fn number(
        name: &'static str,
        words: &'static str,
        range: RangeInclusive<usize>,
    ) -> Self {
        Self { name, words, range: Some(range), edge: None }
    }

    pub const fn edge(mut self, word: &'static str) -> Self {
        self.edge = Some(word);
        self
    }

    /// Those that are marked `true`.
    pub fn applying(dials: impl IntoIterator<Item = (bool, Self)>) -> Vec<Self> {
        dials.into_iter().filter_map(|(applies, dial)| applies.then_some(dial)).collect()
    }

    pub fn words(&self) -> Vec<String> {
        let expand = |word: &str| match word.split_once("..=").map(|(a, b)| [a, b].map(number)) {
            Some([first, last]) => (first..=last).map(|each| each.to_string()).collect(),
            None => vec![word.to_owned()],
        };
        self.words.split_whitespace().flat_map(expand).collect()
    }

    /// The same without repeats.
    pub fn distinct_words(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        self.words().into_iter().filter(|word| seen.insert(word.clone())).collect()
    }

    fn simplest(&self) -> &'static str {
        self.words.split([' ', '.']).next().unwrap_or_default()
    }

    /// What it would take, if it does not take `word`.
    fn refuse(&self, word: &str) -> Option<String> {
        let mut words = self.distinct_words();
        let is_in_range =
            |range: &RangeInclusive<_>| parse_size(word).is_some_and(|n| range.contains(&n));
        if words.iter().any(|known| known == word) || self.range.as_ref().is_some_and(is_in_range) {
            return None;
        }
        if let Some(range) = &self.range {
            words.retain(|known| parse_size(known).is_none());
            words.insert(0, format!("a number from {} to {}", range.start(), range.end()));
        }
        Some(format!("it takes: {}", words.join(", ")))
    }
}

/// Zero for a word that is no number.
fn number(word: &str) -> usize {
    match word.starts_with(|first: char| first.is_ascii_digit()) {
        true => word.parse().ok().or_else(|| parse_size(word)).unwrap_or(0),
        false => 0,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Case {
    pub contract: String,
    /// The word of each dial. It is empty while a case is being made, and the dial is not set yet.
    words: Vec<(String, String)>,
}

impl Case {
    pub fn simplest(contract: &str, dials: &[Dial]) -> Self {
        let words = dials.iter().map(|dial| (dial.name.into(), dial.simplest().into()));
        Self { contract: contract.into(), words: words.collect() }
    }

    /// One in which no dial is set.
    pub fn blank(contract: &str, dials: &[Dial]) -> Self {
        let words = dials.iter().map(|dial| (dial.name.into(), String::new()));
        Self { contract: contract.into(), words: words.collect() }
    }

    /// Reads what [`Case::text`] wrote, or a person has typed.
    pub fn parse(text: &str, contracts: &[Contract], dials: fn(&str) -> Vec<Dial>) -> Result<Self> {
        let refusal = |cause: String, help: String| {
            Error::other(format!("`{text}` is not a case")).because(cause).help(help)
        };
        let unknown = |what: &str, word: &str, known: Vec<&str>| {
            refusal(
                format!("there is no {what} `{word}`"),
                format!("there are: {}", known.join(", ")),
            )
        };
        let mut parts = text.split(',').map(str::trim);
        let contract = parts.next().unwrap_or_default();
        let names: Vec<_> = contracts.iter().map(|known| &*known.name).collect();
        let Some(contract) = names.iter().find(|name| name.eq_ignore_ascii_case(contract)) else {
            return Err(unknown("contract", contract, names));
        };
        let (dials, mut given) = (dials(contract), Vec::new());
        let mut case = Self::simplest(contract, &dials);
        for part in parts.filter(|part| !part.is_empty()) {
            let (name, word) = part.split_once('=').unwrap_or((part, ""));
            let (name, word) = (name.trim().to_lowercase(), word.trim());
            let Some(dial) = dials.iter().find(|dial| dial.name == name) else {
                return Err(unknown("dial", &name, dials.iter().map(|dial| dial.name).collect()));
            };
            let word = if parse_size(word).is_some() { word.into() } else { plain_name(word) };
            if let Some(help) = dial.refuse(&word) {
                return Err(refusal(format!("`{name}` cannot be `{word}`"), help));
            } else if given.contains(&name) {
                return Err(refusal(format!("`{name}` stands twice"), "remove one".into()));
            }
            case.set(&name, &word);
            given.push(name);
        }
        Ok(case)
    }

    /// The contract, and the dials that are not at their simplest.
    pub fn text(&self, dials: &[Dial]) -> String {
        let turned = dials.iter().filter(|dial| self.word(dial.name) != dial.simplest());
        turned.fold(self.contract.clone(), |text, Dial { name, .. }| {
            format!("{text},{name}={}", self.word(name))
        })
    }

    pub fn set(&mut self, dial: &str, word: &str) {
        if let Some((_, own)) = self.words.iter_mut().find(|(name, _)| name == dial) {
            word.clone_into(own);
        }
    }

    pub fn with(&self, dial: &str, word: &str) -> Self {
        let mut case = self.clone();
        case.set(dial, word);
        case
    }

    /// Empty if the contract has no such dial.
    pub fn word(&self, dial: &str) -> &str {
        self.words.iter().find(|(name, _)| name == dial).map_or("", |(_, word)| word)
    }

    /// Zero if the contract has no such dial.
    pub fn number(&self, dial: &str) -> usize {
        number(self.word(dial))
    }

    /// A number of elements of `size` bytes. With a unit it is bytes, which are rounded up.
    pub fn count(&self, dial: &str, size: usize) -> usize {
        let has_unit = self.word(dial).ends_with(|last: char| last.is_ascii_alphabetic());
        self.number(dial).div_ceil(if has_unit { size } else { 1 })
    }

    pub fn is_on(&self, dial: &str) -> bool {
        self.word(dial) == "yes"
    }
}

/// A name such as `MPI_DOUBLE`, as a case spells it.
pub(crate) fn plain_name(name: &str) -> String {
    let name = name.to_lowercase();
    name.strip_prefix("mpi_").or(name.strip_prefix("mpix_")).unwrap_or(&name).to_owned()
}
