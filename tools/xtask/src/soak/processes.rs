//! This process's descendants. It adopts their orphans, so none can hide.

use std::fs;

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

pub fn adopt_orphans() -> Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Each with its name. Those that have ended count until they are reaped.
pub fn descendants() -> Vec<(Pid, String)> {
    let (mut pending, mut all) = (children(getpid()), Vec::new());
    while let Some(pid) = pending.pop() {
        pending.extend(children(pid));
        let name = fs::read_to_string(format!("/proc/{pid}/comm"));
        all.extend(name.map(|name| (pid, name.trim_end().to_owned())));
    }
    all
}

fn children(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|each| fs::read_to_string(each.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

/// Reaps those that have ended, and says whether that was all of them.
pub fn are_gone() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return false,
            Err(_) => return true,
        }
    }
}

pub fn kill(pid: Pid) {
    let _it_may_have_ended = kill_process(pid, Signal::KILL);
}
