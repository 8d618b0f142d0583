//! Open MPI's classic format: a stream of counted lists of integers.

use mortise_abi::coll::{Knobs, Operation};
use mortise_plugin::Result;

use crate::rule::open_mpi_tuning;
use crate::source::Source;
use crate::{Entry, Pick, Range, Rule, When};

const HEADER: &str = "rule-file-version-";

/// Whether a file with this first line is in this format.
pub(crate) fn starts_with(line: &str) -> bool {
    line.starts_with(HEADER) || line.starts_with(|first: char| first.is_ascii_digit())
}

pub(crate) fn parse(source: &Source<'_>) -> Result<Vec<Entry>> {
    let mut reader = Reader::new(source)?;
    let mut collectives = vec![Vec::new(); Operation::ALL.len()];
    for _ in 0..reader.next::<u32>("the number of collectives")? {
        let id: usize = reader.next("a collective's id")?;
        let operation = *Operation::ALL.get(id).ok_or_else(|| {
            let last = Operation::ALL.len() - 1;
            source
                .error(reader.at, format!("{id} is no collective's id: they run from 0 to {last}"))
        })?;
        collectives[id] = reader.collective(operation)?;
    }
    if let Some((at, word)) = reader.words.pop() {
        let error = source.error(at, format!("`{word}` comes after the last collective"));
        return Err(error.help("check the numbers of collectives, of blocks and of rules"));
    }
    Ok(collectives.into_iter().flatten().map(Entry::Rule).collect())
}

struct Reader<'a> {
    source: &'a Source<'a>,
    /// The numbers still to be read, the next one last, each with the place of its line.
    words: Vec<(usize, &'a str)>,
    /// The place of the number read last.
    at: usize,
    version: u32,
}

impl<'a> Reader<'a> {
    fn new(source: &'a Source<'a>) -> Result<Self> {
        let (mut words, mut has_header) = (Vec::new(), false);
        for (at, line) in source.lines() {
            let header = line.trim_start().strip_prefix(HEADER).filter(|_| words.is_empty());
            has_header |= header.is_some();
            // A word without a digit is a comment.
            let is_gap = |letter: char| !letter.is_alphanumeric() && !"-.".contains(letter);
            let numbers = header.unwrap_or(line).split(is_gap);
            words.extend(numbers.filter(|word| looks_numeric(word)).map(|word| (at, word)));
        }
        words.reverse();
        let mut reader = Self { source, words, at: 0, version: 1 };
        if has_header {
            reader.version = reader.next("the format's version")?;
        }
        Ok(reader)
    }

    fn next<T: TryFrom<u64>>(&mut self, what: &str) -> Result<T> {
        let Some((at, word)) = self.words.pop() else {
            return Err(self.source.error(self.at, format!("it ends where {what} should be")));
        };
        self.at = at;
        let number = c_integer(word).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.source.error(at, format!("`{word}` cannot be {what}")))
    }

    fn collective(&mut self, operation: Operation) -> Result<Vec<Rule>> {
        let mut blocks = Vec::new();
        for _ in 0..self.next::<u32>("the number of communicator sizes")? {
            blocks.push((self.next("a communicator size")?, self.block(operation)?));
        }
        let rules = ranges(blocks).flat_map(|(ranks, rules)| {
            let teams = When { ranks, ..When::default() };
            ranges(rules).map(move |(size, rule)| Rule {
                when: teams.with_open_mpi_size(operation, size),
                ..rule
            })
        });
        Ok(rules.filter(|rule| rule.algorithm != Pick::Number(0)).collect())
    }

    /// Rules, each with the message size at which it starts.
    fn block(&mut self, operation: Operation) -> Result<Vec<(u64, Rule)>> {
        let mut rules = Vec::new();
        for _ in 0..self.next::<u32>("the number of rules")? {
            let size: u64 = self.next("a message size")?;
            if rules.is_empty() && size != 0 {
                let cause = format!("a block's first message size must be 0, not {size}");
                return Err(self.source.error(self.at, cause));
            }
            let origin = self.source.origin(self.at);
            let algorithm = Pick::Number(self.next("an algorithm's number")?);
            let (fanout, segment) = (self.next("a fanout")?, self.next("a segment size")?);
            let line_goes_on = self.words.last().is_some_and(|(at, _)| *at == self.at);
            let has_limit = self.version >= 2 && line_goes_on;
            let max_requests = if has_limit { self.next("a limit on requests")? } else { 0 };
            let tuning = open_mpi_tuning(operation, fanout, segment, max_requests);
            let (when, component) = (When::default(), self.source.owner.map(String::from));
            rules.push((
                size,
                Rule {
                    operation,
                    when,
                    component,
                    algorithm,
                    tuning,
                    demands: Knobs::NONE,
                    origin,
                },
            ));
        }
        Ok(rules)
    }
}

/// Gives each item the numbers from its own start to the next one's; the first starts at 0. An
/// item that is out of order gets only what a search from the top would give it.
fn ranges<T>(items: Vec<(u64, T)>) -> impl Iterator<Item = (Range, T)> {
    let (mut items, mut start) = (items.into_iter().peekable(), 0);
    let each = std::iter::from_fn(move || {
        let ((_, item), min) = (items.next()?, start);
        let Some(&(end, _)) = items.peek() else {
            return Some(Some((Range { min, max: u64::MAX }, item)));
        };
        start = start.max(end);
        Some((min < end).then(|| (Range { min, max: end - 1 }, item)))
    });
    each.flatten()
}

fn looks_numeric(word: &str) -> bool {
    word.trim_start_matches(['-', '.']).starts_with(|first: char| first.is_ascii_digit())
}

fn c_integer(word: &str) -> Option<u64> {
    match word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(word, if word.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
