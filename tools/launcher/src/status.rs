//! Asking a running job how it stands, from another terminal.
//!
//! Each head listens on an abstract socket, which leaves no file and is found in the kernel's list.
//! Anyone can connect to one or bind a like name, so each side checks the other's user.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

use crate::daemon::inspect::STACK_TIME;
use crate::error::{Context, Error, Result};
use crate::sys::descendants::descendants;
use crate::{protocol, stuck};

/// A question is one byte, with these bits.
pub(crate) const WITH_STACKS: u8 = 1;
/// It asks for the ranks' states, to go into the report of the job that spawned this one.
pub(crate) const UNEXPLAINED: u8 = 2;

fn prefix() -> String {
    format!("mortise-status.{}.", geteuid().as_raw())
}

pub(crate) fn listen() -> io::Result<UnixListener> {
    let random = u64::from_ne_bytes(mortise_auth::random()?);
    let name = format!("{}{}.{random:016x}", prefix(), std::process::id());
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(crate) fn is_own(stream: &UnixStream) -> bool {
    socket_peercred(stream).is_ok_and(|peer| peer.uid == geteuid())
}

/// A job of this user's whose `mpirun` runs on this machine.
pub struct RunningJob {
    /// Of its `mpirun`.
    pub pid: u32,
    name: String,
}

impl RunningJob {
    /// All that no other of them has started, by pid.
    pub fn outermost() -> Result<Vec<Self>> {
        let all = Self::all()?;
        let roots: Vec<_> = all.iter().map(|job| job.pid.cast_signed()).collect();
        Ok(part(all, roots.into_iter()).1)
    }

    /// Those that these processes have started, and that are not in turn below one of those.
    pub(crate) fn below(roots: impl Iterator<Item = i32>) -> Vec<Self> {
        let below = part(Self::all().unwrap_or_default(), roots).0;
        let roots: Vec<_> = below.iter().map(|job| job.pid.cast_signed()).collect();
        part(below, roots.into_iter()).1
    }

    /// All of them, by pid.
    pub fn all() -> Result<Vec<Self>> {
        let sockets = std::fs::read("/proc/net/unix").doing("list this machine's sockets")?;
        let prefix = prefix();
        let job = |word: &str| {
            let name = word.strip_prefix('@')?;
            let pid = name.strip_prefix(&prefix)?.split('.').next()?.parse().ok()?;
            Some(Self { pid, name: name.into() })
        };
        let mut jobs: Vec<_> =
            String::from_utf8_lossy(&sockets).split_whitespace().filter_map(job).collect();
        jobs.sort_by(|a, b| (a.pid, &a.name).cmp(&(b.pid, &b.name)));
        jobs.dedup_by(|a, b| a.name == b.name);
        Ok(jobs)
    }

    /// Its report, which leaves it running.
    pub fn ask(&self, stacks: bool) -> Result<String> {
        let report = self.put(if stacks { WITH_STACKS } else { 0 }, Duration::from_secs(10));
        let failed = |cause| Error::new(format!("cannot ask job {}", self.pid)).because(cause);
        Ok(String::from_utf8_lossy(&report.map_err(failed)?).into())
    }

    /// None if it does not answer, for which it has less time than the host that asks.
    pub(crate) fn ranks(&self, stacks: bool) -> Vec<stuck::Rank> {
        let question = UNEXPLAINED | if stacks { WITH_STACKS } else { 0 };
        let answer = self.put(question, Duration::from_secs(2));
        answer.and_then(|mut bytes| protocol::decode(&mut bytes)).unwrap_or_default()
    }

    fn put(&self, question: u8, patience: Duration) -> io::Result<Vec<u8>> {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.name)?)?;
        if !is_own(&stream) {
            return Err(io::Error::other("it belongs to another user"));
        }
        let extra = if question & WITH_STACKS != 0 { STACK_TIME } else { Duration::ZERO };
        stream.set_read_timeout(Some(patience + extra))?;
        stream.write_all(&[question])?;
        let mut answer = Vec::new();
        match stream.read_to_end(&mut answer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(io::Error::other("its mpirun does not answer, and may be suspended"))
            }
            Ok(0) => Err(io::Error::other("it has just ended")),
            read => read.map(|_| answer),
        }
    }
}

/// The jobs whose launchers descend from `roots`, and the others.
fn part(
    jobs: Vec<RunningJob>,
    roots: impl Iterator<Item = i32>,
) -> (Vec<RunningJob>, Vec<RunningJob>) {
    let below: HashSet<_> = roots.flat_map(descendants).map(|pid| pid.as_raw_pid()).collect();
    jobs.into_iter().partition(|job| below.contains(&job.pid.cast_signed()))
}
