//! `mortise bench`: it starts a job whose ranks are this program again.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use mortise_bench::{Benchmark, Effort, Format, GROUPS, Suite, parse_sizes};
use mortise_launcher::options::{Words, names};
use mortise_launcher::{Error, Options, Result};
use mortise_mca::parse_duration;

use crate::settings::failure;

const USAGE: &str = "\
Times MPI's operations over a range of sizes, and verifies their results.

Usage: mortise bench [OPERATION...] [OPTION...]

  --sizes LIST      Bytes of a message or block: 8,1k,64k..4M (doubling), 8..1M*8 (the default)
  --time SECONDS    How long to measure each size (0.05)
  --iterations N    Calls in each sample, in place of --time
  --samples N       Batches of calls to time; the median is shown (7)
  --file PATH       A new file for the I/O benchmarks (one in the working directory)
  --csv, --json     Print that in place of a table
  --label TEXT      Put TEXT beside the results
  --as-rank         Be a rank of a job that another launcher has started

All of mpirun's options work too: -n, --host, --mca, --plugin, --tune, --explain, ...

An operation is one of these, or a group. The default is all but the nonblocking ones.
";

/// The names of its own options.
pub const OPTIONS: [&str; 9] =
    ["sizes", "time", "iterations", "samples", "file", "csv", "json", "label", "as-rank"];

const DEFAULT_SIZES: &str = "8..1M*8";
const DEFAULT_GROUPS: [&str; 4] = ["p2p", "collectives", "one-sided", "io"];
const LONGEST_TIME: Duration = Duration::from_secs(86_400);
const MOST_SAMPLES: usize = 1_000_000;

pub fn main(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    let (mut options, request) = parse(arguments)?;
    if options.help {
        return crate::print(&help());
    }
    if request.as_rank {
        return run_as_rank(&request.suite);
    }
    let Request { mut words, has_file, .. } = request;
    let scratch = (!has_file).then(scratch_file).transpose()?;
    words.extend(scratch.iter().flat_map(|file| ["--file".into(), file.into()]));
    options.apps[0].command = as_rank(&options, words)?;
    let status = crate::run::launch(name, options);
    // A job that was killed leaves the scratch file behind.
    let _usually_gone = scratch.map(std::fs::remove_file);
    status
}

/// Checks a benchmark's own `arguments`, and gives the command for the ranks of `job`.
pub fn rank_command(job: &Options, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut typed = arguments.iter().filter_map(|word| word.to_str()?.strip_prefix('-'));
    let is_for_mpirun = |typed: &&str| names().any(|name| name == typed.trim_start_matches('-'));
    if let Some(option) = typed.find(is_for_mpirun) {
        return Err(Error::usage(format!("`-{option}` is for mpirun, so it goes before `--`")));
    }
    as_rank(job, parse(arguments)?.1.words)
}

fn as_rank(job: &Options, words: Vec<OsString>) -> Result<Vec<OsString>> {
    let start = [own_program(job)?.into(), "bench".into(), "--as-rank".into()];
    Ok(start.into_iter().chain(words).collect())
}

struct Request {
    suite: Suite,
    as_rank: bool,
    has_file: bool,
    /// The part of the command line that is for the ranks.
    words: Vec<OsString>,
}

/// Operation names may come anywhere, although mpirun stops parsing at the first non-option.
fn parse(mut arguments: Vec<OsString>) -> Result<(Options, Request)> {
    let mut names = Vec::new();
    loop {
        let mut request = Request::new()?;
        let options = Options::parse_with(&arguments, |name, words| request.read(name, words))?;
        let [app] = &options.apps[..] else {
            return Err(Error::usage(
                "a benchmark is one program, so `:` and `--app` do not apply",
            ));
        };
        if app.command.is_empty() {
            return Ok((options, request.with_operations(names)?));
        }
        if !arguments.ends_with(&app.command) {
            return Err(Error::usage("`--app` does not apply to a benchmark"));
        }
        let first = arguments.len() - app.command.len();
        names.push(arguments.remove(first).to_string_lossy().into_owned());
    }
}

impl Request {
    fn new() -> Result<Self> {
        let suite = Suite {
            benchmarks: Vec::new(),
            sizes: parse_sizes(DEFAULT_SIZES).map_err(usage)?,
            effort: Effort::default(),
            format: Format::Table,
            label: String::new(),
        };
        Ok(Self { suite, as_rank: false, has_file: false, words: Vec::new() })
    }

    fn read(&mut self, name: &str, words: &mut Words) -> Result<bool> {
        let value = match name {
            "as-rank" | "csv" | "json" => None,
            _ if OPTIONS.contains(&name) => Some(words.text()?),
            _ => return Ok(false),
        };
        let (suite, text) = (&mut self.suite, value.as_deref().unwrap_or_default());
        let bad = |valid: &str| Error::usage(format!("`--{name}` must be {valid}, not `{text}`"));
        let count = |most: usize| {
            let count = text.parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| bad(&format!("a number from 1 to {most}")))
        };
        match name {
            "sizes" => suite.sizes = parse_sizes(text).map_err(usage)?,
            "time" => {
                let time = parse_duration(text).filter(|time| *time <= LONGEST_TIME);
                suite.effort.time = time.ok_or_else(|| bad("in seconds, up to a day"))?;
            }
            "iterations" => suite.effort.iterations = Some(count(u32::MAX as usize)?),
            "samples" => suite.effort.samples = count(MOST_SAMPLES)?,
            "file" => (suite.effort.file, self.has_file) = (text.into(), true),
            "label" => suite.label = text.into(),
            "as-rank" => self.as_rank = true,
            _ if suite.format != Format::Table => {
                return Err(Error::usage("give only one of `--csv` and `--json`"));
            }
            _ => suite.format = if name == "csv" { Format::Csv } else { Format::Json },
        }
        self.words
            .push(value.map_or(format!("--{name}"), |text| format!("--{name}={text}")).into());
        Ok(true)
    }

    fn with_operations(mut self, mut names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            names = DEFAULT_GROUPS.map(String::from).into();
        }
        for name in names {
            self.suite.benchmarks.extend(Benchmark::named(&name).map_err(usage)?);
            self.words.push(name.into());
        }
        Ok(self)
    }
}

fn usage(error: mortise_plugin::Error) -> Error {
    failure(error).with_status(2)
}

fn run_as_rank(suite: &Suite) -> Result<u8> {
    let mpi = mortise_mpi::Builder::new().installation(crate::prefix()?);
    // The launcher shows an error once, however many ranks have it.
    let outcome = mpi.run(|mpi| suite.run(mpi, &mut std::io::stdout()));
    Ok(outcome.map_or_else(|error| mortise_runtime::exit_with(&error), |()| 0))
}

/// This program, where the ranks' hosts have it.
pub fn own_program(options: &Options) -> Result<PathBuf> {
    match &options.prefix {
        Some(prefix) => Ok(prefix.join("bin/mortise")),
        None if options.no_prefix => Ok("mortise".into()),
        None => crate::own_file(),
    }
}

fn scratch_file() -> Result<PathBuf> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    std::path::absolute(format!("mortise-bench-{}-{now:x}.tmp", std::process::id()))
        .map_err(|cause| Error::new("cannot find the working directory").because(cause))
}

fn help() -> String {
    let (mut help, all) = (USAGE.to_owned(), Benchmark::all());
    for group in GROUPS {
        let members = all.iter().filter(|each| each.group() == group);
        let names: Vec<_> = members.map(Benchmark::to_string).collect();
        let lines: Vec<_> = names.chunks(4).map(|names| names.join(", ")).collect();
        let text = match group {
            "all" => "Every group".into(),
            "nonblocking" => "Each collective with `i` in front: iallreduce, ibarrier, ...".into(),
            _ => lines.join(&format!(",\n{:15}", "")),
        };
        help += &format!("  {group:<13}{text}\n");
    }
    help
}
