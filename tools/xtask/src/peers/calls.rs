//! Runs `tools/xtask/benchmark` on each library in turn, round after round.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use super::libraries::{Abi, Library};
use crate::workspace::{Workspace, execute};

const JOB_SECONDS: u32 = 300;

/// The circumstances of a job.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Setting {
    /// Two ranks on shared memory, each with a core
    Pair,
    /// The same under MPI_THREAD_MULTIPLE, and two threads in one rank
    Threads,
    /// The pair, where Mortise has its add-on `monitor`
    Addon,
    /// The pair on loopback
    Tcp,
    /// Six ranks on two cores
    Crowd,
    /// A whole job that does nothing
    Start,
}

/// Each with its ranks and what it times.
const JOBS: [(Setting, u32, &str); 10] = [
    (Setting::Pair, 2, "messages datatypes objects"),
    (Setting::Pair, 2, "collectives"),
    (Setting::Pair, 2, "windows files"),
    (Setting::Threads, 2, "wildcard probe sendrecv waitany allreduce_in_place iallreduce lock"),
    (Setting::Threads, 1, "two_threads"),
    (Setting::Addon, 2, "wildcard sendrecv waitany barrier allreduce_in_place alltoallv"),
    (Setting::Tcp, 2, "ssend sendrecv stream allreduce_in_place alltoallv ibcast"),
    (Setting::Crowd, 6, "barrier allreduce_in_place allgatherv alltoallv ibcast"),
    (Setting::Start, 2, ""),
    (Setting::Start, 12, ""),
];

pub struct Job {
    setting: Setting,
    ranks: u32,
    names: String,
}

/// The jobs of those settings, or all. With `names`, one for each setting times these; by default, the pair.
pub fn jobs(only: &[Setting], names: &[String]) -> Vec<Job> {
    let only = if only.is_empty() && !names.is_empty() { &[Setting::Pair] } else { only };
    let wanted = JOBS.into_iter().filter(|job| only.is_empty() || only.contains(&job.0));
    let mut jobs: Vec<_> =
        wanted.map(|(setting, ranks, names)| Job { setting, ranks, names: names.into() }).collect();
    if !names.is_empty() {
        jobs.dedup_by_key(|job| job.setting);
        jobs.iter_mut().for_each(|job| job.names = names.join(" "));
    }
    jobs
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Point {
    /// The family of calls, or for any setting but the pair, that setting.
    pub group: String,
    pub name: String,
    pub bytes: u64,
}

pub struct Batch {
    pub point: Point,
    /// Its place in the list of libraries.
    pub library: usize,
    pub microseconds: f64,
    /// What a cache line took between the two ranks, or 0.
    pub line_microseconds: f64,
}

pub fn measure(
    workspace: &Workspace,
    libraries: &[Library],
    jobs: &[Job],
    rounds: usize,
) -> Result<Vec<Batch>> {
    let folder = TempDir::new()?;
    for abi in [Abi::Standard, Abi::OpenMpi] {
        let first = libraries.iter().find(|it| it.abi == abi).context("no library has that ABI")?;
        compile(&workspace.root.join("tools/xtask/benchmark"), first, folder.path())?;
    }
    let mut batches = Vec::new();
    for round in 1..=rounds {
        eprintln!("Round {round} of {rounds}");
        for job in jobs {
            for (place, library) in libraries.iter().enumerate() {
                let is_own = place + 1 == libraries.len();
                match run(job, library, place, is_own, folder.path()) {
                    Ok(more) => batches.extend(more),
                    Err(error) if is_own => return Err(error),
                    Err(error) => eprintln!("{error:#}"),
                }
            }
        }
    }
    Ok(batches)
}

fn program(abi: Abi) -> &'static str {
    match abi {
        Abi::Standard => "./for-the-standard",
        Abi::OpenMpi => "./for-open-mpi",
    }
}

/// One binary, built with MPICH's header, serves all libraries of the standard ABI.
fn compile(source: &Path, library: &Library, folder: &Path) -> Result<()> {
    let files = fs::read_dir(source)?.flatten().map(|entry| entry.path());
    let lib = library.prefix.join("lib");
    let mut cc = Command::new("cc");
    cc.current_dir(folder).args(["-O3", "-pthread", "-o", program(library.abi)]);
    cc.args(files.filter(|file| file.extension().is_some_and(|it| it == "c")));
    cc.arg("-I").arg(library.prefix.join("include")).arg("-L").arg(&lib);
    cc.args(["-Xlinker", "-rpath-link", "-Xlinker"]).arg(&lib);
    execute(match library.abi {
        Abi::Standard => cc.args(["-DMPI_ABI", "-lmpi_abi"]),
        Abi::OpenMpi => cc.arg("-lmpi"),
    })
}

fn run(
    job: &Job,
    library: &Library,
    place: usize,
    is_own: bool,
    folder: &Path,
) -> Result<Vec<Batch>> {
    let variables = match job.setting {
        Setting::Tcp => library.over_tcp,
        Setting::Addon if is_own => "OMPI_MCA_addon=monitor",
        _ => "",
    };
    let binding = match (job.setting, job.ranks) {
        (Setting::Start | Setting::Crowd, _) => "",
        (_, 1) => library.unbound,
        _ => library.bound,
    };
    let mut command = library.command(JOB_SECONDS, variables)?;
    command.args(binding.split_whitespace()).args(["-n", &job.ranks.to_string()]);
    command
        .arg(program(library.abi))
        .args((job.setting == Setting::Threads).then_some("--threads"));
    command.args(job.names.split_whitespace()).current_dir(folder).stdin(Stdio::null());

    let start = Instant::now();
    let output = command.output().context("cannot run `timeout`")?;
    let microseconds = 1e6 * start.elapsed().as_secs_f64();
    let setting = job.setting.to_possible_value().context("a setting has no name")?;
    let (setting, errors) = (setting.get_name(), String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success(),
        "{} failed ({}) in the setting `{setting}`: {}",
        library.name,
        output.status,
        errors.lines().take(3).collect::<Vec<_>>().join(" ")
    );
    if job.setting == Setting::Start {
        let point = Point { group: setting.into(), name: format!("{} ranks", job.ranks), bytes: 0 };
        return Ok(vec![Batch { point, library: place, microseconds, line_microseconds: 0.0 }]);
    }
    let batch = |line: &str| {
        let [family, name, bytes, time, line] = *line.split(' ').collect::<Vec<_>>() else {
            return None;
        };
        let group = if job.setting == Setting::Pair { family } else { setting };
        Some(Batch {
            point: Point { group: group.into(), name: name.into(), bytes: bytes.parse().ok()? },
            library: place,
            microseconds: time.parse().ok()?,
            line_microseconds: line.parse().ok()?,
        })
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(batch).collect())
}
