//! The text being read, and errors that point into it.

use std::fmt::Display;

use mortise_abi::coll::Operation;
use mortise_plugin::{Error, Result};

pub(crate) const MAX_DEPTH: usize = 64;
pub(crate) const TOO_DEEP: &str = "it is nested more than 64 deep";

/// A rule file's text. Positions in it are byte offsets.
pub(crate) struct Source<'a> {
    pub text: &'a str,
    pub owner: Option<&'a str>,
    name: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str, name: &'a str, owner: Option<&'a str>) -> Self {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { text, owner, name, line_ends }
    }

    /// Each line with its place, less any `#` comment.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> + Clone {
        let starts = std::iter::once(0).chain(self.line_ends.iter().map(|end| end + 1));
        starts.zip(self.text.lines().map(|line| line.split('#').next().unwrap_or(line)))
    }

    pub fn line(&self, at: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < at)
    }

    pub fn origin(&self, at: usize) -> String {
        format!("{}, line {}", self.name, self.line(at))
    }

    pub fn error(&self, at: usize, cause: impl Display) -> Error {
        unreadable(&self.origin(at), cause)
    }

    /// An error for a `word` that is none of the `known` words of its `kind`.
    pub fn unknown(&self, at: usize, kind: &str, word: &str, known: &[&str]) -> Error {
        let error = self.error(at, format!("there is no {kind} `{word}`"));
        error.help(mortise_mca::advice(word, known))
    }

    pub fn operation(&self, at: usize, name: &str) -> Result<Operation> {
        Operation::from_name(&name.to_lowercase()).ok_or_else(|| {
            let known: Vec<_> = Operation::ALL.iter().map(|operation| operation.name()).collect();
            self.unknown(at, "collective", name, &known)
        })
    }
}

pub(crate) fn unreadable(place: &str, cause: impl Display) -> Error {
    Error::other(format!("cannot read rules from {place}")).because(cause)
}
