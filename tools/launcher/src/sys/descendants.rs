//! The processes below a process, as `/proc` lists them.

use std::fs;
use std::os::fd::OwnedFd;

use rustix::process::{Pid, PidfdFlags, Signal, getpgid, pidfd_open, pidfd_send_signal};

/// Descendants of ranks that have left their rank's process group, as those under `timeout` do.
#[derive(Default)]
pub struct Escaped(Vec<OwnedFd>);

impl Escaped {
    pub fn below(ranks: impl Iterator<Item = i32>) -> Self {
        let mut escaped = Vec::new();
        for rank in ranks {
            for pid in descendants(rank) {
                if getpgid(Some(pid)).is_ok_and(|group| group.as_raw_pid() != rank) {
                    escaped.extend(pidfd_open(pid, PidfdFlags::empty()));
                }
            }
        }
        Self(escaped)
    }

    pub fn signal(&self, signal: i32) {
        let Some(signal) = Signal::from_named_raw(signal) else { return };
        for stray in &self.0 {
            // It may be gone already.
            let _ = pidfd_send_signal(stray, signal);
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
