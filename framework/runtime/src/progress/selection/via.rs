//! The text with which a component asks for an algorithm: `component[:algorithm] [knob=value]...`.

#![forbid(unsafe_code)]

use mortise_abi::Context;
use mortise_abi::coll::Tuning;
use mortise_plugin::{Error, Result};
use mortise_rules::{Pick, set_knob};

pub(super) struct Via<'a> {
    pub component: &'a str,
    pub pick: Pick,
    pub tuning: Tuning,
}

impl<'a> Via<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut words = text.split_whitespace();
        let name = words.next().unwrap_or_default();
        let (component, algorithm) = name.split_once(':').unwrap_or((name, ""));
        let mut tuning = Tuning::default();
        for word in words {
            let (knob, value) = word.split_once('=').unwrap_or((word, ""));
            set_knob(&mut tuning, knob, value).map_err(Error::other)?;
        }
        Ok(Self { component, pick: Pick::parse(algorithm), tuning })
    }
}

/// Zero for the empty text. It takes a word at a time, since every timed call pays for it.
pub(super) fn hash(via: &str) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    via.as_bytes().chunks(8).map(word).fold(Context(0), Context::derive).0
}
