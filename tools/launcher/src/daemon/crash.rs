//! Adding functions and source lines to the stack that a crashed rank has sent.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::symbols::{self, Lookup};

/// The job's end waits for `addr2line`, which is slow on large programs.
const PATIENCE: Duration = Duration::from_secs(3);

/// A line of [`mortise_link::Report::Crash`] that names a file.
struct Frame<'a> {
    number: &'a str,
    file: &'a str,
    address: u64,
}

impl<'a> Frame<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (call, place) = line.strip_suffix(')')?.split_once(" (")?;
        let (file, address) = place.rsplit_once('+')?;
        let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
        Some(Self { number: call.split(' ').next()?, file, address })
    }
}

/// Lines about which `addr2line` knows nothing stay as they are, and so do all if it is missing.
pub fn with_source_lines(stack: &str) -> String {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for frame in stack.lines().filter_map(Frame::parse) {
        by_file.entry(frame.file).or_default().push(frame.address);
    }
    let start = |(file, addresses): (&&str, &Vec<u64>)| {
        Lookup::start(file.as_ref(), addresses.iter().copied())
    };
    let (lookups, deadline): (Vec<_>, _) =
        (by_file.iter().map(start).collect(), Instant::now() + PATIENCE);
    let mut found = HashMap::new();
    for ((file, addresses), lookup) in by_file.into_iter().zip(lookups) {
        let is_stripped = lookup.is_stripped;
        for (address, frames) in addresses.into_iter().zip(lookup.frames_by(deadline)) {
            let describe = |symbols::Frame { function, source }| match source {
                Some((source, line)) => Some(format!("{function} at {source}:{line}")),
                None => (!is_stripped).then(|| format!("{function} ({file}+{address:#x})")),
            };
            let lines: Vec<_> = frames.into_iter().filter_map(describe).collect();
            if !lines.is_empty() {
                found.insert((file, address), lines.join("\n   (inlined by) "));
            }
        }
    }
    let line = |line| {
        let Frame { number, file, address } = Frame::parse(line)?;
        Some(format!("{number} {}", found.get(&(file, address))?))
    };
    stack.lines().map(|plain| line(plain).unwrap_or(plain.into()) + "\n").collect()
}
