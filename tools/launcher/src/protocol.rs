//! What the head and the daemons say to each other. A frame is a 32-bit length and a `postcard` value.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use mortise_link::Report;
use mortise_link::detail::Detail;
use mortise_link::page::{Call, Tallies};
use mortise_link::profile::Profile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::daemon::tcp::Ticket;
use crate::error::Error;
use crate::hosts::HostId;
use crate::options::Edit;
use crate::stuck;
use crate::sys::process::Exit;
use crate::topology::{Cpus, Snapshot};

/// A daemon's first output. What a login script printed before it is skipped.
pub const GREETING: &str = "\0mortise daemon ";

/// Follows the greeting, and ends with a newline. Both sides must have the same.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " protocol 3");

const MAX_FRAME: usize = 1 << 30;

/// Keys and values that ranks have put.
pub type Entries = Vec<(String, String)>;

pub type Variables = Vec<(OsString, OsString)>;

/// From the head to the daemons. Unless it names hosts, it goes to all.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Down {
    /// A daemon's first message: who it is, and whom it must start.
    Setup {
        host: HostId,
        below: Vec<Host>,
        agent: Agent,
        /// How long a neighbour in the tree may stay silent.
        silence: Option<Duration>,
    },
    /// A heartbeat. It goes no further than the next daemon.
    Heartbeat,
    Launch {
        job: Box<Job>,
        ranks: Vec<RankSpec>,
    },
    /// All ranks have entered the barrier.
    Release(Entries),
    /// The line that answers a rank's [`NameRequest`].
    Reply {
        rank: usize,
        line: String,
    },
    /// For the standard input of a host's ranks. No bytes means its end.
    Input {
        host: HostId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Stop or resume reading the ranks' output.
    Throttle(bool),
    Signal(i32),
    Inspect {
        query: usize,
        stacks: bool,
    },
    /// All ranks have exited: pass on the last output and leave.
    Finish {
        /// Also remove the job's temporary files and detached processes.
        failed: bool,
    },
    /// End the ranks and leave.
    Terminate(Cause),
}

/// Why a job is ended before its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Failure,
    /// A user or a scheduler has signalled `mpirun` or a daemon.
    Signal,
}

impl Cause {
    /// The time between `SIGTERM` and `SIGKILL`, unless the user has `chosen` one.
    pub fn kill_delay(self, chosen: Option<Duration>) -> Duration {
        chosen.unwrap_or(match self {
            Self::Failure => Duration::from_millis(500),
            // All ranks are still there, and may save their state together.
            Self::Signal => Duration::from_secs(5),
        })
    }
}

/// From a daemon to the head.
#[derive(Debug, Serialize, Deserialize)]
pub enum Up {
    Ready {
        host: HostId,
        hostname: String,
        topology: Box<Snapshot>,
    },
    /// The daemon has no standard input. Its parent is to call it, and to begin again there.
    Listening(Ticket),
    /// The processes of some ranks: those that were started, and later those that use MPI in their place.
    Processes {
        hostname: String,
        processes: Vec<RankProcess>,
    },
    Output {
        rank: usize,
        pid: i32,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The last `Input` for this host is written, or its readers have `closed` their end.
    InputTaken {
        host: HostId,
        closed: bool,
    },
    /// The first rank of a host has entered the barrier.
    BarrierBegun,
    /// All `ranks` of a host have.
    BarrierEntered {
        ranks: usize,
        entries: Entries,
    },
    Name {
        rank: usize,
        request: NameRequest,
    },
    Report {
        rank: usize,
        #[serde(with = "ReportFields")]
        report: Report,
    },
    /// A process that acted as this rank has ended.
    Profile {
        rank: usize,
        profile: Profile,
    },
    Exited {
        rank: usize,
        pid: i32,
        exit: Exit,
        unfinalized: bool,
    },
    /// The answer to `Inspect`.
    States {
        query: usize,
        states: Vec<RankState>,
        /// The ranks of the jobs that those of this host have spawned.
        spawned: Vec<stuck::Rank>,
    },
    /// A heartbeat. It goes no further than the parent.
    Heartbeat,
    Failed(Error),
    /// A daemon has got a signal, and is ending its ranks.
    Signalled(Error),
    /// A daemon's last message. It goes no further than its parent.
    Goodbye,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameRequest {
    Publish { service: String, port: String },
    LookUp { service: String },
    Unpublish { service: String },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Report")]
enum ReportFields {
    Error { text: String },
    Warning { text: String },
    Abort { code: i32, text: String },
    Data { topic: String, body: String },
    Temporary { prefix: OsString },
    Crash { stack: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Host {
    pub id: HostId,
    pub name: String,
    /// Of its sshd.
    pub port: Option<u16>,
}

/// How a daemon starts others.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Agent {
    /// Followed by a host, then by `daemon`.
    pub command: Vec<String>,
    /// The line for the remote shell.
    pub daemon: OsString,
    pub radix: usize,
}

/// What all ranks of a job have in common.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub size: usize,
    pub universe_size: Option<usize>,
    /// The value of `PMI_process_mapping`.
    pub mapping: String,
    pub apps: Vec<AppSpec>,
    /// The launcher's working directory.
    pub cwd: OsString,
    pub variables: Variables,
    /// Its `bin` and `lib` go in front of the search paths on other hosts.
    pub prefix: Option<OsString>,
    pub files: Vec<CarriedFile>,
    /// Files for the ranks' working directories.
    pub preloaded: Vec<CarriedFile>,
    /// The command line has settings for the ranks, which another MPI library would ignore.
    pub has_settings: bool,
    pub is_profiled: bool,
    pub merge_stderr: bool,
    /// How long an unfinished line is held back; `None` is until it ends.
    pub flush_delay: Option<Duration>,
    /// For [`Cause::kill_delay`].
    pub kill_delay: Option<Duration>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AppSpec {
    pub command: Vec<OsString>,
    pub wdir: Option<OsString>,
    pub variables: Variables,
    pub edits: Vec<Edit>,
    /// Where to look for the program first.
    pub search_path: Option<OsString>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CarriedFile {
    /// The path as variables spell it.
    pub spelling: OsString,
    pub path: OsString,
    /// Left out when the job has no other host.
    #[serde(with = "serde_bytes")]
    pub content: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RankSpec {
    pub rank: usize,
    pub app: usize,
    pub host: HostId,
    pub node_name: String,
    pub local_rank: usize,
    pub local_size: usize,
    pub cpus: Option<Cpus>,
    /// Its place on a made-up machine, as [`mortise_hardware::synthetic::VARIABLE`] has it.
    pub synthetic: Option<String>,
    pub reads_stdin: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RankProcess {
    pub rank: usize,
    pub pid: i32,
    pub program: OsString,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RankState {
    pub rank: usize,
    pub pid: i32,
    pub state: String,
    pub stack: Option<String>,
    pub snapshot: Option<PageSnapshot>,
}

/// A copy of what a rank has written on its page.
#[derive(Debug, Serialize, Deserialize)]
pub struct PageSnapshot {
    pub call: Call,
    /// For how many milliseconds, at least, it has neither begun nor ended a call.
    pub unchanged_for: u64,
    /// When it was copied, on the clock of `detail`.
    pub now: u64,
    pub world: u64,
    pub tallies: Tallies,
    pub detail: Option<Detail>,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).expect("a vector never fills up");
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame
}

/// Takes all whole messages off the front of `received`.
pub fn decode<T: DeserializeOwned>(received: &mut Vec<u8>) -> io::Result<Vec<T>> {
    let garbled = || io::Error::other("it sent something that is not a message");
    let mut messages = Vec::new();
    let mut rest = &received[..];
    while let Some((length, body)) = rest.split_first_chunk() {
        let length = u32::from_le_bytes(*length) as usize;
        if length > MAX_FRAME {
            return Err(garbled());
        }
        let Some((frame, after)) = body.split_at_checked(length) else { break };
        messages.push(postcard::from_bytes(frame).map_err(|_| garbled())?);
        rest = after;
    }
    received.drain(..received.len() - rest.len());
    Ok(messages)
}
