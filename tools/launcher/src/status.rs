//! Asking a running job how it stands, from another terminal.
//!
//! Each head listens on an abstract socket, which leaves no file and is found in the kernel's list.
//! Anyone can connect to one or bind a like name, so each side checks the other's user.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

use crate::daemon::inspect::STACK_TIME;
use crate::error::{Context, Error, Result};

/// The one byte of a question.
pub(crate) const WITH_STACKS: u8 = b's';
const PLAIN: u8 = b'p';

fn prefix() -> String {
    format!("mortise-status.{}.", geteuid().as_raw())
}

pub(crate) fn listen() -> io::Result<UnixListener> {
    let random = u64::from_ne_bytes(crate::sys::random()?);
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
        let ask = || {
            let mut stream =
                UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.name)?)?;
            if !is_own(&stream) {
                return Err(io::Error::other("it belongs to another user"));
            }
            let extra = if stacks { STACK_TIME } else { Duration::ZERO };
            stream.set_read_timeout(Some(Duration::from_secs(10) + extra))?;
            stream.write_all(&[if stacks { WITH_STACKS } else { PLAIN }])?;
            let mut report = String::new();
            match stream.read_to_string(&mut report) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    Err(io::Error::other("its mpirun does not answer, and may be suspended"))
                }
                Ok(0) => Err(io::Error::other("it has just ended")),
                read => read.map(|_| report),
            }
        };
        ask().map_err(|cause| Error::new(format!("cannot ask job {}", self.pid)).because(cause))
    }
}
