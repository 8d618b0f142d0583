//! What is read from a run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mortise_launcher::{Error, Options, Result};
use mortise_link::profile::Subject;
use mortise_mca::parse_size;
use mortise_plugin::ByteSize;
use regex_lite::{Captures, Regex};
use serde::Serialize;

use super::benchmark;
use crate::job::Run;
use crate::units::Unit;

pub enum Metric {
    Wall,
    /// The mean over the ranks of the time inside MPI's functions.
    Mpi,
    Printed(Regex),
    /// The times that the built-in benchmark reports.
    Benchmark,
}

/// One of the numbers that make up a run's value: a function's time, or a message size's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Part {
    /// Empty for what a program printed.
    pub operation: String,
    pub bytes: Option<usize>,
}

/// What one run gave. All its numbers are positive.
pub struct Reading {
    pub value: f64,
    pub parts: BTreeMap<Part, f64>,
}

pub fn pattern(option: &str, text: &str) -> Result<Regex> {
    regex_lite::RegexBuilder::new(text).multi_line(true).crlf(true).build().map_err(|cause| {
        Error::usage(format!("`{option} {text}` is not a regular expression")).because(cause)
    })
}

impl Metric {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match text {
            "wall" => Self::Wall,
            "mpi" => Self::Mpi,
            _ => Self::Printed(pattern("--metric", text)?),
        })
    }

    /// Makes the job produce what is to be read.
    pub fn configure(&self, options: &mut Options) {
        options.profile = matches!(self, Self::Mpi);
    }

    pub fn unit(&self) -> Unit {
        if matches!(self, Self::Printed(_)) { Unit::Unknown } else { Unit::Seconds }
    }

    /// The error says why the run has no such number.
    pub fn read(&self, run: &Run) -> Result<Reading, String> {
        match self {
            Self::Wall => Ok(Reading { value: run.seconds, parts: BTreeMap::new() }),
            Self::Mpi => inside_mpi(run),
            Self::Benchmark => benchmark::times(&run.stdout).map(Reading::of_sizes),
            Self::Printed(pattern) => printed(pattern, &run.stdout).or_else(|why| {
                printed(pattern, &String::from_utf8_lossy(&run.outcome.stderr)).or(Err(why))
            }),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wall => f.write_str("wall time"),
            Self::Mpi => f.write_str("time inside MPI"),
            Self::Benchmark => f.write_str("time per call (geometric mean)"),
            Self::Printed(pattern) => write!(f, "the number in /{pattern}/"),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.bytes.map(|bytes| ByteSize(bytes).to_string()).unwrap_or_default();
        f.write_str(format!("{} {size}", self.operation).trim())
    }
}

impl Reading {
    /// Its value is the geometric mean, so that each size counts alike.
    fn of_sizes(parts: BTreeMap<Part, f64>) -> Self {
        let logarithms: f64 = parts.values().map(|value| value.ln()).sum();
        Self { value: (logarithms / parts.len() as f64).exp(), parts }
    }
}

fn inside_mpi(run: &Run) -> Result<Reading, String> {
    let profiles = &run.outcome.profiles;
    let ranks = BTreeSet::from_iter(profiles.iter().map(|each| each.rank)).len();
    let mut parts = BTreeMap::new();
    for (_, subject, tally) in profiles.iter().flat_map(|each| &each.profile.rows) {
        if let Subject::Site { function, .. } = subject
            && function != "MPI_Finalize"
        {
            let seconds = tally.nanos.max(1) as f64 * 1e-9 / ranks as f64;
            *parts.entry(Part { operation: function.clone(), bytes: None }).or_default() += seconds;
        }
    }
    if parts.is_empty() {
        return Err("no rank called MPI between MPI_Init and MPI_Finalize".into());
    }
    Ok(Reading { value: parts.values().sum(), parts })
}

/// The last match counts, or with a group `size` the last for each size.
fn printed(pattern: &Regex, output: &str) -> Result<Reading, String> {
    let size_group = pattern.capture_names().position(|name| name == Some("size"));
    let value = |found: &Captures<'_>| {
        let mut others = (1..found.len()).filter(|group| Some(*group) != size_group);
        let group = found.name("value").or_else(|| others.find_map(|group| found.get(group)));
        number(group.map_or(&found[0], |group| group.as_str()))
    };
    let missing = || format!("nothing that it printed matches /{pattern}/");
    if size_group.is_none() {
        let last = pattern.captures_iter(output).last().ok_or_else(missing)?;
        return Ok(Reading { value: value(&last)?, parts: BTreeMap::new() });
    }
    let mut parts = BTreeMap::new();
    for found in pattern.captures_iter(output) {
        let size = found.name("size").map_or("", |group| group.as_str());
        let bytes = parse_size(size).ok_or_else(|| format!("`{size}` is not a size"))?;
        parts.insert(Part { operation: String::new(), bytes: Some(bytes) }, value(&found)?);
    }
    if parts.is_empty() { Err(missing()) } else { Ok(Reading::of_sizes(parts)) }
}

fn number(text: &str) -> Result<f64, String> {
    // Fortran writes 1.5D-03.
    match text.trim().replace(['D', 'd'], "e").parse::<f64>() {
        Ok(number) if number > 0.0 && number.is_finite() => Ok(number),
        Ok(_) => Err(format!("`--metric` found `{text}`, and a ratio needs a positive number")),
        Err(_) => Err(format!("`--metric` found `{text}`, which is not a number such as 1.5e-3")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, output: &str) -> Result<f64, String> {
        printed(&pattern("--metric", text).unwrap(), output).map(|reading| reading.value)
    }

    #[test]
    fn the_last_match_counts_whatever_its_notation() {
        assert_eq!(read(r"took (\S+)$", "took 3\r\ntook 1.5D+01\r\n"), Ok(15.0));
        assert_eq!(read(r"(step|all) (?<value>\S+)", "all 2e-3"), Ok(0.002));
        assert_eq!(read(r"[0-9.]+", "in 4.5 s"), Ok(4.5));
    }

    #[test]
    fn sizes_count_alike() {
        let mean = read(r"^(?<size>\w+) +(\S+)", "# size time\n8 2\n1KiB 8\n").unwrap();
        assert!((mean - 4.0).abs() < 1e-9);
    }

    #[test]
    fn what_has_no_ratio_is_refused() {
        for (output, complaint) in [("t=1,5", "not a number"), ("t=0", "positive"), ("", "nothing")]
        {
            assert!(read(r"t=(\S+)", output).unwrap_err().contains(complaint));
        }
    }
}
