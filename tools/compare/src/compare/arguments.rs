//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use mortise_launcher::options::Words;
use mortise_launcher::{Error, Options, Result};
use mortise_statistics::Risk;
use regex_lite::Regex;

use super::benchmark::Benchmark;
use super::metric::{Metric, pattern};
use super::report::Report;
use super::show;
use crate::option_values::{self, OwnOption, number, percent, store, time};
use crate::{Installation, files, job};

const DEFAULT_RUNS: usize = 60;
/// Where only the time is limited.
const MAX_RUNS: usize = 10_000;

type Format = fn(&Report) -> String;

pub struct Arguments {
    /// What all variants share.
    pub common: Options,
    /// The program and its arguments, as they were typed.
    pub program: String,
    pub variants: Vec<String>,
    pub sweeps: Vec<String>,
    /// Other MPI libraries' `mpiexec`.
    pub launchers: Vec<String>,
    /// If the program is the built-in one.
    pub benchmark: Option<Benchmark>,
    pub metric: Metric,
    pub higher_is_better: bool,
    pub check_output: bool,
    pub ignored: Vec<Regex>,
    runs: Option<usize>,
    pub time: Option<Duration>,
    pub warmup: u64,
    pub tolerance: f64,
    pub risk: Risk,
    pub seed: u64,
    pub files: Vec<(PathBuf, Format)>,
    pub fail_if_slower: Option<f64>,
}

pub const OPTIONS: &[OwnOption<Arguments>] = &[
    ("variant", |own, words| words.text().map(|text| own.variants.push(text))),
    ("sweep", |own, words| words.text().map(|text| own.sweeps.push(text))),
    ("launcher", launcher),
    ("metric", |own, words| store(&mut own.metric, Metric::parse(&words.text()?)?)),
    ("higher-is-better", |own, _| store(&mut own.higher_is_better, true)),
    ("check-output", |own, _| store(&mut own.check_output, true)),
    ("ignore", |own, words| pattern("--ignore", &words.text()?).map(|it| own.ignored.push(it))),
    ("runs", |own, words| store(&mut own.runs, words.count()?)),
    ("time", |own, words| store(&mut own.time, time("--time", words)?)),
    ("warmup", |own, words| store(&mut own.warmup, number("--warmup", words)?)),
    ("tolerance", |own, words| store(&mut own.tolerance, percent("--tolerance", words)?)),
    ("confidence", |own, words| store(&mut own.risk, risk(words)?)),
    ("seed", |own, words| store(&mut own.seed, number("--seed", words)?)),
    ("json", |own, words| words.path().map(|path| own.files.push((path, files::json)))),
    ("csv", |own, words| words.path().map(|path| own.files.push((path, show::csv)))),
    ("html", |own, words| words.path().map(|path| own.files.push((path, show::html)))),
    ("fail-if-slower", |own, words| {
        store(&mut own.fail_if_slower, percent("--fail-if-slower", words)?)
    }),
];

impl Arguments {
    /// `None` if the user asks for help.
    pub fn parse(installation: &dyn Installation, words: Vec<OsString>) -> Result<Option<Self>> {
        let mut own = Self {
            common: Options::default(),
            program: String::new(),
            variants: Vec::new(),
            sweeps: Vec::new(),
            launchers: Vec::new(),
            benchmark: None,
            metric: Metric::Benchmark,
            higher_is_better: false,
            check_output: false,
            ignored: Vec::new(),
            runs: None,
            time: None,
            warmup: 1,
            tolerance: 0.01,
            risk: Risk::USUAL,
            seed: fastrand::u32(..).into(),
            files: Vec::new(),
            fail_if_slower: None,
        };
        own.common = option_values::parse("compare", words, OPTIONS, &mut own)?;
        if own.common.help {
            return Ok(None);
        }
        if own.common.apps.iter().any(|app| app.command.is_empty()) {
            return Err(Error::usage("no program to run").help(
                "end with `-- ./program`, or `-- bench allreduce` for a built-in benchmark",
            ));
        }
        if own.higher_is_better && !matches!(own.metric, Metric::Printed(_)) {
            return Err(Error::usage("`--higher-is-better` needs `--metric REGEX`"));
        }
        own.program = job::program(&own.common);
        own.check_output |= !own.ignored.is_empty();
        own.benchmark = Benchmark::substitute(installation, &mut own.common)?;
        if own.benchmark.is_none() && matches!(own.metric, Metric::Benchmark) {
            own.metric = Metric::Wall;
        }
        if own.benchmark.is_some() && own.check_output {
            return Err(Error::usage("the benchmarks check their own results")
                .help("leave out `--check-output` and `--ignore`"));
        }
        own.metric.configure(&mut own.common);
        Ok(Some(own))
    }

    /// The most that one variant gets.
    pub fn runs(&self) -> usize {
        self.runs.unwrap_or(if self.time.is_some() { MAX_RUNS } else { DEFAULT_RUNS })
    }
}

fn risk(words: &mut Words) -> Result<Risk> {
    let confidence = percent("--confidence", words)?;
    let risk = Risk::new(1.0 - confidence).filter(|_| confidence >= 0.5);
    risk.ok_or_else(|| Error::usage("`--confidence` must be at least 50 and below 100"))
}

fn launcher(own: &mut Arguments, words: &mut Words) -> Result<()> {
    match words.text()? {
        // Hydra's option of this name says how to reach the hosts.
        name if ["ssh", "rsh", "fork", "slurm", "ll", "lsf", "sge", "pbs"].contains(&&*name) => {
            Err(Error::usage(format!(
                "here `--launcher` takes another MPI's mpiexec, not `{name}`"
            ))
            .help(format!("write `-bootstrap {name}`")))
        }
        path => {
            own.launchers.push(path);
            Ok(())
        }
    }
}
