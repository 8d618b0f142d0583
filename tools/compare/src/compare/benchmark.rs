//! `mortise bench` as the program to compare.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mortise_bench::Measurement;
use mortise_launcher::options::Edit;
use mortise_launcher::{Error, Options, Result};
use serde::Deserialize;

use super::metric::Part;
use crate::Installation;

/// Many short jobs say more than a few long ones. The user's own arguments come later, and win.
const DEFAULTS: [&str; 3] = ["--json", "--time=0.01", "--samples=5"];

pub struct Benchmark {
    /// The file of the I/O benchmarks.
    scratch: PathBuf,
}

impl Benchmark {
    /// If the command is `bench ...` or `mortise bench ...`, replaces it with what the ranks run.
    pub fn substitute(installation: &dyn Installation, job: &mut Options) -> Result<Option<Self>> {
        let [app] = &job.apps[..] else { return Ok(None) };
        let given = match &app.command[..] {
            [bench, rest @ ..] if bench == "bench" => rest,
            [us, bench, rest @ ..] if Path::new(us).ends_with("mortise") && bench == "bench" => {
                rest
            }
            _ => return Ok(None),
        };
        let scratch = std::path::absolute(format!("mortise-bench-{:x}.tmp", fastrand::u64(..)))
            .map_err(|cause| Error::new("cannot find the working directory").because(cause))?;
        let own =
            DEFAULTS.map(OsString::from).into_iter().chain(["--file".into(), (&scratch).into()]);
        let given = given.iter().filter(|word| *word != "--json" && *word != "--csv").cloned();
        job.apps[0].command = installation.benchmark(job, own.chain(given).collect())?;
        Ok(Some(Self { scratch }))
    }

    /// A warning, if `job` preloads a library. That is how profilers get between a program and MPI.
    pub fn bypassed_library(&self, job: &Options) -> Option<String> {
        const NAME: &str = "LD_PRELOAD";
        let exported = job.exports.iter().rfind(|(name, _)| name == NAME).map(|it| it.1.clone());
        let added = job.edits.iter().find_map(|edit| match edit {
            Edit::Extend { name, value, .. } if name == NAME => Some(value.clone()),
            _ => None,
        });
        let library = added.or(exported).filter(|library| !library.is_empty())?;
        Some(format!(
            "preloads {}, but `bench` does not go through MPI's C functions, so a PMPI profiler \
             sees none of its calls; compare on a C program instead",
            library.display()
        ))
    }

    /// A job that was cut short leaves its file behind, and the next would refuse to start.
    pub fn remove_file(&self) {
        let _usually_gone = std::fs::remove_file(&self.scratch);
    }
}

/// The seconds of each operation and size in a benchmark's output.
pub fn times(stdout: &str) -> Result<BTreeMap<Part, f64>, String> {
    #[derive(Deserialize)]
    struct Printed {
        results: Vec<Measurement>,
    }

    // Components may print before and after it.
    let json = &stdout[stdout.find("{\n").unwrap_or(0)..];
    let printed = Printed::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|cause| format!("cannot read the benchmark's results: {cause}"))?;
    let part = |Measurement { operation, bytes, seconds, .. }| {
        (Part { operation, bytes: Some(bytes) }, seconds.max(f64::EPSILON))
    };
    Ok(printed.results.into_iter().map(part).collect())
}
