//! Running `mortise compare` and reading its results.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::{Finished, Job, Tree};

/// A `--metric` for what `tests/c/allreduces.c` prints.
pub const BY_SIZE: &str = r"(?<size>\d+) bytes: (\S+) s";

/// `mortise compare` up to its program. It writes `result.json`.
pub fn compare(options: &str, variants: &[&str]) -> Job {
    let job = Tree::installed().tool("mortise", "compare --json result.json").words(options);
    let job = job.time_limit(Duration::from_secs(300));
    job.args(variants.iter().flat_map(|variant| ["--variant", variant]))
}

pub fn planted() -> String {
    format!("--plugin {}", Tree::installed().plugin("mca_coll_planted").display())
}

pub fn allreduces(job: Job, calls_and_sizes: &str) -> Job {
    job.arg("--").arg(Tree::installed().compile("allreduces")).words(calls_and_sizes)
}

pub fn read(job: &Finished, file: &str) -> String {
    fs::read_to_string(job.folder().join(file)).unwrap_or_else(|_| panic!("{}", job.stderr))
}

pub fn result(job: &Finished) -> Value {
    serde_json::from_str(&read(job, "result.json")).unwrap()
}

/// One field of each item of a list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[track_caller]
pub fn assert_verdicts(job: &Finished, expected: &[&str]) {
    let result = result(job);
    assert_eq!(each(&result["variants"], "verdict"), expected, "{}{}", job.stdout, job.stderr);
}
