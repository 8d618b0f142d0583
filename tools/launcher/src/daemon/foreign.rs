//! Noticing that a program uses another MPI library, on which our settings have no effect.
//!
//! One rank of each program is looked at. MPICH and its kin send a PMI init, which is the moment
//! to look. Others never do, so a rank that is silent is also looked at a few times as it starts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mortise_link::Report;

use super::preload::MPICH_NAMES;
use crate::error::Error;
use crate::protocol::Up;
use crate::sys::descendants::descendants;
use crate::sys::poller;

/// The pauses between looks double from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LAST_PAUSE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct ForeignMpiCheck {
    /// By program: the rank and the pid that stand for it, until its library is known.
    watched: BTreeMap<usize, (usize, i32)>,
    next: Option<(Instant, Duration)>,
}

impl ForeignMpiCheck {
    pub fn watch(&mut self, app: usize, rank: usize, pid: i32) {
        self.watched.entry(app).or_insert((rank, pid));
        self.next = Some((Instant::now() + FIRST_PAUSE, FIRST_PAUSE));
    }

    /// The rank's pid may now be given to another process.
    pub fn forget(&mut self, rank: usize) {
        self.watched.retain(|_, (watched, _)| *watched != rank);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next.filter(|_| !self.watched.is_empty()).map(|(due, _)| due)
    }

    pub fn progress(&mut self, up: &mut Vec<Up>) {
        if poller::has_passed(self.deadline()) {
            self.watched.retain(|_, (rank, pid)| !report(*rank, *pid, up));
            let pause = self.next.map(|(_, pause)| pause * 2).filter(|pause| *pause <= LAST_PAUSE);
            self.next = pause.map(|pause| (Instant::now() + pause, pause));
        }
    }

    /// A rank has sent its PMI init, and waits for the reply.
    pub fn on_pmi_init(&mut self, rank: usize, up: &mut Vec<Up>) {
        if let Some(&(_, pid)) = self.watched.values().find(|(watched, _)| *watched == rank) {
            report(rank, pid, up);
            self.forget(rank);
        }
    }
}

/// Warns if the rank, or a process below it, has loaded another MPI and not ours. Says if it did.
fn report(rank: usize, pid: i32, up: &mut Vec<Up>) -> bool {
    let below = descendants(pid).into_iter().map(|pid| pid.as_raw_pid());
    let libraries: Vec<_> = [pid].into_iter().chain(below).flat_map(mpi_libraries).collect();
    let is_ours = |library: &PathBuf| library.with_file_name("mortise").is_dir();
    let Some(library) = libraries.first().filter(|_| !libraries.iter().any(is_ours)) else {
        return false;
    };
    up.push(Up::Report { rank, report: Report::Warning { text: notice(library).to_string() } });
    true
}

fn mpi_libraries(pid: i32) -> Vec<PathBuf> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let files = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let is_mpi = |file: &&Path| {
        ["libmpi.so", "libmpich.so", "libmpi_abi.so"].iter().any(|name| is_named(file, name))
    };
    files.filter(is_mpi).map(Into::into).collect()
}

/// Whether this is the file's name, less any further numbers of its version.
fn is_named(file: &Path, soname: &str) -> bool {
    let rest = file.file_name().and_then(|name| name.to_str()?.strip_prefix(soname));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn notice(library: &Path) -> Error {
    let help = if MPICH_NAMES.iter().any(|name| is_named(library, name)) {
        "add `--abi mpich` to run this program on Mortise"
    } else if is_named(library, "libmpi_abi.so") {
        "preload Mortise's libmpi_abi.so.1, with `-x LD_PRELOAD=FILE`"
    } else {
        "build the program with Mortise's mpicc"
    };
    Error::new("the `--mca` settings have no effect: the program does not run on Mortise")
        .because(format!("it uses {}", library.display()))
        .help(help)
}
