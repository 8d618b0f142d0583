//! `mortise compare` and `mortise tune`. Planted slowness is gross, so that a busy machine finds it.

mod bad_input;
mod page;
mod tuning;
mod verdicts;

use std::fs;
use std::time::Duration;

use mortise_tests::{Finished, Job, Tree};
use serde_json::Value;

/// A `--metric` for what `tests/c/allreduces.c` prints.
const BY_SIZE: &str = r"(?<size>\d+) bytes: (\S+) s";

/// `mortise compare` up to its program. It writes `result.json`.
fn compare(options: &str, variants: &[&str]) -> Job {
    let job = Tree::installed().tool("mortise", "compare --json result.json").words(options);
    let job = job.time_limit(Duration::from_secs(300));
    job.args(variants.iter().flat_map(|variant| ["--variant", variant]))
}

fn planted() -> String {
    format!("--plugin {}", Tree::installed().plugin("mca_coll_planted").display())
}

fn allreduces(job: Job, calls_and_sizes: &str) -> Job {
    job.arg("--").arg(Tree::installed().compile("allreduces")).words(calls_and_sizes)
}

fn read(job: &Finished, file: &str) -> String {
    fs::read_to_string(job.folder().join(file)).unwrap_or_else(|_| panic!("{}", job.stderr))
}

fn result(job: &Finished) -> Value {
    serde_json::from_str(&read(job, "result.json")).unwrap()
}

/// One field of each item of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[track_caller]
fn assert_verdicts(job: &Finished, expected: &[&str]) {
    let result = result(job);
    assert_eq!(each(&result["variants"], "verdict"), expected, "{}{}", job.stdout, job.stderr);
}
