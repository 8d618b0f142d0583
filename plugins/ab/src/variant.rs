//! What is compared.

use mortise_sdk::coll::Choice;
use mortise_sdk::{Error, Result};

/// Each has a letter.
const MAX_VARIANTS: usize = 26;
const EXAMPLE: &str = "write, for example, `--mca addon_ab_variants tuned:ring,tuned:rabenseifner`";

#[derive(Clone, Default)]
pub struct Variant {
    /// An algorithm with its knobs, as `Coll::nested` takes it. Empty leaves the choice to selection.
    pub via: String,
    /// Parameters, as `Team::with_settings` takes them.
    pub settings: String,
}

impl Variant {
    /// From words such as `tuned:chain segment=8k` or `han coll_han_bcast_segsize=16k`.
    fn parse(text: &str) -> Result<Self> {
        const KNOBS: [&str; 4] = ["segment", "fanout", "radix", "max_requests"];
        let (mut names, mut knobs, mut settings) = (Vec::new(), Vec::new(), Vec::new());
        for word in text.split_whitespace() {
            match word.split_once('=') {
                None => names.push(word),
                Some((name, _)) if KNOBS.contains(&name) => knobs.push(word),
                Some(_) => settings.push(word),
            }
        }
        let problem = match names.len() {
            0 if !knobs.is_empty() => "sets a knob, but names no algorithm",
            2.. => "names more than one algorithm",
            _ => {
                return Ok(Self {
                    via: [names, knobs].concat().join(" "),
                    settings: settings.join(" "),
                });
            }
        };
        Err(Error::other(format!("the variant `{}` {problem}", text.trim()))
            .help("put commas between variants, as in `tuned:chain segment=8k,tuned:binomial`"))
    }

    /// Declines what a component runs in place of an algorithm that it has only for other operations.
    pub fn require_named(&self, choice: Choice) -> Result<Choice> {
        let name = self.via.split(' ').next().and_then(|word| word.split_once(':'));
        match name.filter(|(_, algorithm)| algorithm.starts_with(char::is_alphabetic)) {
            Some((_, asked)) if !choice.name.ends_with(&format!(":{}", asked.to_lowercase())) => {
                Err(Error::declined("the operation has no such algorithm"))
            }
            _ => Ok(choice),
        }
    }

    /// The baseline and then its rivals. `sweep` is empty, or `NAME=VALUE,VALUE...`.
    pub fn all(written: &[String], sweep: &str) -> Result<Vec<Self>> {
        let mut texts = written.to_vec();
        if !sweep.trim().is_empty() {
            let (name, values) = sweep.split_once('=').ok_or_else(|| {
                Error::other(format!("the sweep `{sweep}` has no values"))
                    .help("write, for example, `segment=8k,64k` or `coll_sm_flat_size=1k,64k`")
            })?;
            let values = values.split(',').map(|value| value.replace(' ', ""));
            let words = Vec::from_iter(values.map(|value| format!(" {}={value}", name.trim())));
            let bases = if written.is_empty() { &[String::new()][..] } else { written };
            texts = bases
                .iter()
                .flat_map(|base| words.iter().map(move |it| base.clone() + it))
                .collect();
        }
        if texts.is_empty() {
            return Err(Error::other("it has no variants to compare").help(EXAMPLE));
        }
        if written.is_empty() || texts.len() == 1 {
            texts.insert(0, String::new());
        }
        if texts.len() > MAX_VARIANTS {
            let count = texts.len();
            return Err(Error::other(format!(
                "it compares at most {MAX_VARIANTS} variants, not {count}"
            )));
        }
        texts.iter().map(|text| Self::parse(text)).collect()
    }
}

/// `A` for the baseline, and so on.
pub fn letter(index: usize) -> char {
    char::from(b'A' + index as u8)
}
