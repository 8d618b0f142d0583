//! Looking at running ranks from outside.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, getpgid, pidfd_open, pidfd_send_signal};

use crate::protocol::RankState;
use crate::sys::process::{Process, Program, Start};

/// How long a host may take over all its stack traces.
pub const STACK_TIME: Duration = Duration::from_secs(30);

/// Debuggers are large, so only this many run at once.
const DEBUGGERS: usize = 8;

/// The state of each (rank, pid).
pub fn states(ranks: &[(usize, i32)], stacks: bool) -> Vec<RankState> {
    let state = |&(rank, pid): &_| RankState { rank, pid, state: state_of(pid), stack: None };
    let mut states: Vec<_> = ranks.iter().map(state).collect();
    let deadline = Instant::now() + STACK_TIME;
    for batch in states.chunks_mut(DEBUGGERS).filter(|_| stacks) {
        let debuggers: Vec<_> = batch.iter().map(|state| start_debugger(state.pid)).collect();
        for (state, debugger) in batch.iter_mut().zip(debuggers) {
            let stack = debugger.and_then(|(mut process, mut output)| {
                process.end_by(deadline);
                let mut bytes = Vec::new();
                output.rewind().and_then(|()| output.read_to_end(&mut bytes))?;
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            });
            state.stack = Some(stack.unwrap_or_else(|error| format!("no stack trace: {error}")));
        }
    }
    states
}

fn state_of(pid: i32) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let state = status.lines().find_map(|line| line.strip_prefix("State:")?.split_once('('));
    state.map_or("running", |(_, word)| word.trim_end_matches(')')).into()
}

fn start_debugger(pid: i32) -> io::Result<(Process, File)> {
    let pid = &pid.to_string();
    let program = (Program::tool(&["gstack", pid]))
        .or_else(|_| Program::tool(&["eu-stack", "-p", pid]))
        .or_else(|_| {
            Program::tool(&["gdb", "-nx", "-batch", "-ex", "thread apply all bt", "-p", pid])
        })
        .map_err(|_| io::Error::other("none of gstack, eu-stack and gdb is installed"))?;
    let (null, output) = (File::open("/dev/null")?, tempfile::tempfile()?);
    let descriptors = &[(null.as_fd(), 0), (output.as_fd(), 1), (output.as_fd(), 2)];
    Ok((program.start(&Start { descriptors, ..Start::default() })?, output))
}

/// Descendants of ranks that have left their rank's process group, as those under `timeout` do.
#[derive(Default)]
pub struct Strays(Vec<OwnedFd>);

impl Strays {
    pub fn below(ranks: impl Iterator<Item = i32>) -> Self {
        let mut strays = Vec::new();
        for rank in ranks {
            for pid in descendants(rank) {
                if getpgid(Some(pid)).is_ok_and(|group| group.as_raw_pid() != rank) {
                    strays.extend(pidfd_open(pid, PidfdFlags::empty()));
                }
            }
        }
        Self(strays)
    }

    pub fn signal(&self, signal: i32) {
        for (stray, signal) in self.0.iter().zip(Signal::from_named_raw(signal).iter().cycle()) {
            // It may be gone already.
            let _ = pidfd_send_signal(stray, *signal);
        }
    }
}

pub fn descendants(pid: i32) -> Vec<Pid> {
    let (mut pending, mut found) = (children_of(pid), Vec::new());
    while let Some(pid) = pending.pop() {
        pending.extend(children_of(pid.as_raw_pid()));
        found.push(pid);
    }
    found
}

fn children_of(pid: i32) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let pids: String = lists.collect();
    pids.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}
