//! One job of the soak, and all that must hold of its end.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Pid;

use super::stopwatch::Stopwatch;
use super::{LOCAL_AGENT, processes};
use crate::c_program::CProgram;

const ROUNDS: &str = "16";

/// What docs/reliability.md promises, from a failure until no process is left.
const PROMPT_END: Duration = Duration::from_secs(2);

/// These only turn a hang into a failure, so they are generous.
const JOB_TIME: Duration = Duration::from_secs(120);
const CLEANUP_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Rank,
    Daemon,
    Launcher,
    /// Of the job's output.
    Reader,
}

pub struct Trial<'a> {
    pub soak: &'a CProgram,
    pub folder: &'a Path,
    pub options: &'a str,
    pub seed: u64,
    /// It learns its algorithms, and repeats collectives for that.
    pub autotunes: bool,
    /// Whom, when, and which of several.
    pub kill: Option<(Victim, Duration, usize)>,
    /// Whether [`PROMPT_END`] holds for that kill.
    pub must_end_promptly: bool,
}

pub struct Outcome {
    pub length: Duration,
    /// From a kill that took effect until no process was left.
    pub after_kill: Option<Duration>,
}

impl Trial<'_> {
    pub fn run(&self) -> Result<Outcome> {
        fs::remove_dir_all(self.folder).ok();
        let home = self.folder.join("home");
        fs::create_dir_all(&home)?;
        let outcome = self.run_in(&home);
        within(CLEANUP_TIME, || {
            processes::descendants().into_iter().for_each(|(pid, _)| processes::kill(pid));
            processes::are_gone()
        });
        outcome
    }

    fn run_in(&self, home: &Path) -> Result<Outcome> {
        let (log, shared_before) = (self.folder.join("stderr"), entries("/dev/shm".as_ref()));
        let mut mpirun = Command::new(&self.soak.mpirun);
        mpirun.args(self.options.split(' ')).args(["--mca", "plm_ssh_agent", LOCAL_AGENT]);
        if self.autotunes {
            mpirun.arg("--autotune").arg(self.folder.join("rules.toml"));
            mpirun.args("--mca addon_autotune_report 0 --mca addon_autotune_budget 100".split(' '));
        }
        mpirun.arg(&self.soak.program).args([&self.seed.to_string(), ROUNDS]);
        mpirun.args(self.autotunes.then_some("repeats"));
        mpirun.current_dir(home).env("TMPDIR", home).stdin(Stdio::null()).stdout(Stdio::piped());
        let (begun, mut job) = (Instant::now(), mpirun.stderr(File::create(&log)?).spawn()?);
        let killed = self.kill_victim(&mut job);

        let ended = within(JOB_TIME, || !matches!(job.try_wait(), Ok(None)));
        let (length, stderr) = (begun.elapsed(), fs::read_to_string(log)?);
        ensure!(ended, "it hangs\n{stderr}{}", self.status_of(&job));
        let status = job.wait()?;
        let tidy = within(CLEANUP_TIME, processes::are_gone);
        ensure!(tidy, "processes are left: {:?}", processes::descendants());
        let since_kill = killed.map(|(_, stopwatch)| stopwatch).filter(|_| !status.success());
        let after_kill = since_kill.map(Stopwatch::elapsed);
        let without_stalls = since_kill.and_then(Stopwatch::without_stalls);

        let mut stdout = String::new();
        job.stdout.take().map(|mut pipe| pipe.read_to_string(&mut stdout)).transpose()?;
        let is_right = self.is_right(status, killed.map(|(pid, _)| pid), &stdout, &stderr);
        ensure!(is_right, "it ended wrongly ({status})\n{stderr}");

        // The program's own file is its own business.
        let own = (!status.success()).then(|| home.join("soak.dat"));
        let mut left = entries(home);
        left.extend(&mut entries("/dev/shm".as_ref()).difference(&shared_before).cloned());
        left.retain(|path| Some(path) != own.as_ref());
        ensure!(left.is_empty(), "files are left: {left:?}");
        if let Some(time) = without_stalls.filter(|_| self.must_end_promptly) {
            ensure!(
                time <= PROMPT_END,
                "it took {time:.1?} to end, beyond any wait for the machine"
            );
        }
        Ok(Outcome { length, after_kill })
    }

    /// Waits for the moment, and then for a victim to exist. Returns its pid, and the time since.
    fn kill_victim(&self, job: &mut Child) -> Option<(Pid, Stopwatch)> {
        let (victim, moment, choice) = self.kill?;
        sleep(moment);
        let mut pid = Pid::from_child(job);
        let name = match victim {
            Victim::Reader => return job.stdout.take().map(|_| (pid, Stopwatch::start())),
            Victim::Launcher => "mpirun",
            Victim::Daemon => "mortise",
            Victim::Rank => "soak",
        };
        let mut found = false;
        within(JOB_TIME, || {
            let mut candidates = processes::descendants();
            candidates.retain(|(_, own)| own == name);
            // Until it execs, a launcher's or daemon's child has the same name. It is listed later.
            let choice = if victim == Victim::Rank { choice } else { 0 };
            if let Some((chosen, _)) = candidates.iter().cycle().nth(choice) {
                (pid, found) = (*chosen, true);
            }
            found || !matches!(job.try_wait(), Ok(None))
        });
        found.then(|| {
            processes::kill(pid);
            (pid, Stopwatch::start())
        })
    }

    fn is_right(
        &self,
        status: ExitStatus,
        killed: Option<Pid>,
        stdout: &str,
        stderr: &str,
    ) -> bool {
        let victim = killed.and(self.kill).map(|(victim, ..)| victim);
        let says = |cause: &str| stderr.matches("mortise: ").count() == 1 && stderr.contains(cause);
        match (status.code(), victim.zip(killed)) {
            (Some(0), _) => {
                stderr.is_empty() && (stdout.ends_with("\nok\n") || victim == Some(Victim::Reader))
            }
            (Some(137), Some((Victim::Rank, pid))) => {
                says(&format!("(pid {pid}) was killed by signal 9"))
            }
            (Some(1), Some((Victim::Daemon, _))) => says("daemon on host"),
            (Some(141), Some((Victim::Reader, _))) => stderr.matches("mortise: ").count() <= 1,
            (None, Some((Victim::Launcher, _))) => status.signal() == Some(9),
            _ => false,
        }
    }

    fn status_of(&self, job: &Child) -> String {
        let mut mortise = Command::new(self.soak.mpirun.with_file_name("mortise"));
        let report = mortise.args(["status", &job.id().to_string()]).output();
        report.map(|report| String::from_utf8_lossy(&report.stdout).into()).unwrap_or_default()
    }
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Whether `condition` comes true in time.
fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let begun = Instant::now();
    while !condition() {
        if begun.elapsed() > limit {
            return false;
        }
        sleep(Duration::from_millis(2));
    }
    true
}
