//! Looking at running ranks from outside.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mortise_link::detail::now;
use mortise_link::page::{Call, SharedPage};
use mortise_link::profile::{self, Profile};

use crate::protocol::{PageSnapshot, RankState, Up};
use crate::status::RunningJob;
use crate::sys::descendants::descendants;
use crate::sys::process::Process;
use crate::sys::program::{Program, Start};

/// How long a host may take over all its stack traces.
pub const STACK_TIME: Duration = Duration::from_secs(30);

/// Debuggers are large, so only this many run at once.
const DEBUGGERS: usize = 8;

/// How often the ranks' pages are looked at, to tell how long they have been as they are.
pub const SAMPLE_PERIOD: Duration = Duration::from_secs(1);

/// A rank's page, and since when it has shown no new call.
pub struct PageMonitor {
    page: SharedPage,
    seen: (Call, u32),
    since: u64,
}

impl PageMonitor {
    pub fn new(page: SharedPage) -> Self {
        Self { page, seen: Default::default(), since: now() }
    }

    pub fn sample(&mut self) {
        let seen = (self.page.call(), self.page.calls());
        if std::mem::replace(&mut self.seen, seen) != seen {
            self.since = now();
        }
    }

    /// What a rank that has just ended has recorded, if anything.
    pub fn profile(&self) -> Option<Profile> {
        self.page.pid().and(self.page.sheet()).map(|sheet| sheet.read(profile::now()))
    }

    fn snapshot(&mut self) -> PageSnapshot {
        self.sample();
        let (tallies, detail, now) = (self.page.tallies(), self.page.detail(), now());
        PageSnapshot {
            call: self.seen.0,
            unchanged_for: now - self.since,
            now,
            world: self.page.world(),
            tallies,
            detail,
        }
    }
}

/// The launched process `pid`, or behind a script its descendant that uses MPI.
pub fn mpi_process(pid: i32, watch: Option<&PageMonitor>) -> i32 {
    let user = watch.and_then(|watch| watch.page.pid()).map(u32::cast_signed);
    let is_below = |user: &i32| descendants(pid).iter().any(|own| own.as_raw_pid() == *user);
    user.filter(|user| *user != pid).filter(is_below).unwrap_or(pid)
}

/// The state of a rank whose launched process is `pid`.
pub fn state(rank: usize, pid: i32, watch: Option<&mut PageMonitor>) -> RankState {
    let pid = mpi_process(pid, watch.as_deref());
    RankState {
        rank,
        pid,
        state: state_of(pid),
        stack: None,
        snapshot: watch.map(PageMonitor::snapshot),
    }
}

/// Answers to `Inspect` that wait for debuggers, or for the launchers of spawned jobs. Each has a
/// thread, so that the job is served meanwhile.
#[derive(Default)]
pub struct Inspections(Vec<JoinHandle<Up>>);

impl Inspections {
    /// If there is no thread to be had, the question goes unanswered.
    pub fn begin(&mut self, query: usize, mut states: Vec<RankState>, stacks: bool) {
        self.0.extend(thread::Builder::new().spawn(move || {
            let jobs = RunningJob::below(states.iter().map(|state| state.pid));
            let spawned = jobs.iter().flat_map(|job| job.ranks(stacks)).collect();
            if stacks {
                add_stacks(&mut states);
            }
            Up::States { query, states, spawned }
        }));
    }

    pub fn deadline(&self) -> Option<Instant> {
        (!self.0.is_empty()).then(|| Instant::now() + Duration::from_millis(10))
    }

    pub fn progress(&mut self, up: &mut Vec<Up>) {
        let finished = self.0.extract_if(.., |thread| thread.is_finished());
        up.extend(finished.filter_map(|thread| thread.join().ok()));
    }
}

fn add_stacks(states: &mut [RankState]) {
    let deadline = Instant::now() + STACK_TIME;
    for batch in states.chunks_mut(DEBUGGERS) {
        let debuggers: Vec<_> = batch.iter().map(|state| start_debugger(state.pid)).collect();
        for (state, debugger) in batch.iter_mut().zip(debuggers) {
            let stack = debugger.and_then(|tool| tool.output_by(deadline)).map(|it| frames(&it));
            state.stack = Some(stack.unwrap_or_else(|error| format!("no stack trace: {error}")));
        }
    }
}

/// A debugger's output reduced to the stack frames, unless that is all there is.
fn frames(output: &str) -> String {
    let is_frame =
        |line: &&str| ["#", "Thread ", "TID "].iter().any(|start| line.starts_with(start));
    let frames: Vec<_> = output.lines().filter(is_frame).collect();
    if frames.is_empty() { output.into() } else { frames.join("\n") }
}

fn state_of(pid: i32) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let state = status.lines().find_map(|line| line.strip_prefix("State:")?.split_once('('));
    state.map_or("running", |(_, word)| word.trim_end_matches(')')).into()
}

fn start_debugger(pid: i32) -> io::Result<Tool> {
    let pid = &pid.to_string();
    let program = (Program::tool(&["gstack", pid]))
        .or_else(|_| Program::tool(&["eu-stack", "-p", pid]))
        .or_else(|_| {
            Program::tool(&["gdb", "-nx", "-batch", "-ex", "thread apply all bt", "-p", pid])
        })
        .map_err(|_| io::Error::other("none of gstack, eu-stack and gdb is installed"))?;
    Tool::start(&program)
}

/// A running program whose output is kept.
pub struct Tool {
    process: Process,
    output: File,
}

impl Tool {
    pub fn start(program: &Program) -> io::Result<Self> {
        let (null, output) = (File::open("/dev/null")?, tempfile::tempfile()?);
        let descriptors = &[(null.as_fd(), 0), (output.as_fd(), 1), (output.as_fd(), 2)];
        Ok(Self { process: program.start(&Start { descriptors, ..Start::default() })?, output })
    }

    /// Kills it if it has not ended by `deadline`.
    pub fn output_by(mut self, deadline: Instant) -> io::Result<String> {
        self.process.end_by(deadline);
        let mut bytes = Vec::new();
        self.output.rewind().and_then(|()| self.output.read_to_end(&mut bytes))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}
