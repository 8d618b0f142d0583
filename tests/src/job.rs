//! Running a command with a time limit, in a folder and an environment of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};
use tempfile::TempDir;

/// Generous, since it is only there to turn a hang into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// All that a command inherits of our environment.
const INHERITED: [&str; 2] = ["PATH", "RUST_BACKTRACE"];

/// A command to run. Its `HOME` and working directory are one fresh folder.
#[must_use]
pub struct Job {
    command: Command,
    scratch: TempDir,
    limit: Duration,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let scratch = TempDir::with_prefix("mortise-test-").unwrap();
        let home = scratch.path().join("home");
        fs::create_dir(&home).unwrap();
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &home).current_dir(&home).stdin(Stdio::null());
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.stdout(File::create(scratch.path().join("stdout")).unwrap());
        command.stderr(File::create(scratch.path().join("stderr")).unwrap());
        Self { command, scratch, limit: TIME_LIMIT }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds the words between spaces as arguments.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    /// Adds `sh -c SCRIPT`.
    pub fn shell(self, script: &str) -> Self {
        self.args(["sh", "-c", script])
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Puts a file in the command's folder.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn stdin(mut self, content: impl AsRef<[u8]>) -> Self {
        let path = self.scratch.path().join("stdin");
        fs::write(&path, content).unwrap();
        self.command.stdin(File::open(path).unwrap());
        self
    }

    pub fn time_limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// The command's `HOME` and working directory.
    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("home")
    }

    /// For whatever else a test must change.
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn start(mut self) -> Running {
        let description = format!("{:?}", self.command);
        let child = self.command.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        Running { child, description, scratch: Some(self.scratch), limit: self.limit }
    }

    /// Runs it to its end, and panics if that does not come in time.
    #[track_caller]
    pub fn run(self) -> Finished {
        self.start().wait()
    }
}

/// A command that has been started. Dropping it kills it.
pub struct Running {
    child: Child,
    description: String,
    scratch: Option<TempDir>,
    limit: Duration,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until it has printed `count` lines on standard output, and gives them.
    #[track_caller]
    pub fn lines(&self, count: usize) -> Vec<String> {
        let printed = || self.read("stdout").matches('\n').count() >= count;
        assert!(
            eventually(printed),
            "too few lines from {}\n{}",
            self.description,
            self.read("stderr")
        );
        self.read("stdout").lines().map(String::from).collect()
    }

    /// What it has printed on standard error so far.
    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let ended = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty()).unwrap();
        let limit = Timespec::try_from(self.limit).unwrap();
        let wait = || poll(&mut [PollFd::new(&ended, PollFlags::IN)], Some(&limit));
        let in_time = rustix::io::retry_on_intr(wait).unwrap() > 0;
        let (stdout, stderr) = (self.read("stdout"), self.read("stderr"));
        assert!(in_time, "no end in {:?}: {}\n{stdout}\n{stderr}", self.limit, self.description);
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| -status.signal().unwrap());
        let (description, scratch) = (self.description.clone(), self.scratch.take().unwrap());
        Finished {
            status,
            stdout,
            stderr,
            description,
            folder: scratch.path().join("home"),
            _scratch: scratch,
        }
    }

    fn read(&self, name: &str) -> String {
        let path = self.scratch.as_ref().unwrap().path().join(name);
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A command that has ended.
pub struct Finished {
    /// Its exit status, or minus the signal that killed it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    description: String,
    folder: PathBuf,
    _scratch: TempDir,
}

impl Finished {
    /// Asserts status 0.
    #[track_caller]
    pub fn success(&self) -> &Self {
        self.exits(0)
    }

    /// Asserts any other status.
    #[track_caller]
    pub fn failure(&self) -> &Self {
        self.check(self.status != 0, "a failure")
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        self.check(self.status == status, &format!("status {status}"))
    }

    /// Asserts that standard error holds `text` exactly once.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.check(self.stderr.matches(text).count() == 1, &format!("`{text}` once on stderr"))
    }

    /// Asserts that standard error is empty.
    #[track_caller]
    pub fn quiet(&self) -> &Self {
        self.check(self.stderr.is_empty(), "nothing on stderr")
    }

    /// The lines of standard output, sorted, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// The folder that it ran in.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: &str) -> &Self {
        let Self { description, status, stdout, stderr, .. } = self;
        assert!(
            holds,
            "expected {expected} of {description}\nstatus {status}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        );
        self
    }
}

/// Whether `condition` comes true within a minute.
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_secs(60) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Whether a process exists, and is not merely waiting to be reaped.
pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}
