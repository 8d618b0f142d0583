//! One rank's process, and our ends of its pipes and sockets.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use mortise_link::page::SharedPage;
use mortise_link::{Link, env, rejoin};
use rustix::io::{Errno, fcntl_dupfd_cloexec};

use super::environment;
use super::inspect::{self, PageMonitor};
use crate::protocol::{Job, RankProcess, RankSpec, Stream, Up};
use crate::sys;
use crate::sys::endpoint::{Endpoint, Flow};
use crate::sys::process::Process;
use crate::sys::program::{Program, Start, assignment};

/// A line longer than this is passed on in pieces.
const MAX_LINE: usize = 1 << 20;

pub const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Descriptors on `/dev/null`. They keep free the numbers under which ranks get their PMI socket,
/// link, lifeline and page: above those that shell scripts use, and none that we inherited and pass on.
pub struct Reserved([OwnedFd; 4]);

impl Reserved {
    pub fn new() -> io::Result<Self> {
        let null = std::fs::File::open("/dev/null")?;
        // The kernel calls a number beyond the limit invalid.
        let beyond_limit = |cause| if cause == Errno::INVAL { Errno::MFILE } else { cause };
        let reserve = || fcntl_dupfd_cloexec(&null, 20).map_err(beyond_limit);
        Ok(Self([reserve()?, reserve()?, reserve()?, reserve()?]))
    }
}

/// Our ends of a rank's channels, and the rank's.
pub struct Channels {
    pmi: Endpoint,
    link: Endpoint,
    page: Option<SharedPage>,
    /// The PMI socket, the link and perhaps the page.
    pub theirs: Vec<OwnedFd>,
}

impl Channels {
    pub fn new(job: &Job) -> io::Result<Self> {
        let ((pmi, their_pmi), (link, their_link)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (page, their_page) = SharedPage::create(job.is_profiled).ok().unzip();
        let theirs = [their_pmi.into(), their_link.into()].into_iter().chain(their_page).collect();
        Ok(Self { pmi: Endpoint::new(pmi)?, link: Endpoint::new(link)?, page, theirs })
    }
}

pub struct Rank {
    pub number: usize,
    pub app: usize,
    pub pid: i32,
    /// `None` once it has exited.
    pub process: Option<Process>,
    pub pmi: Option<Endpoint>,
    pub link: Option<Endpoint>,
    /// Indexed like [`STREAMS`].
    pub outputs: [Option<Endpoint>; 2],
    /// Closing it kills whatever is left of the rank's process group.
    pub lifeline: Option<OwnedFd>,
    /// Without one, the rank runs all the same, but cannot be explained.
    pub watch: Option<PageMonitor>,
    /// Between PMI's `init` and `finalize`.
    pub unfinalized: bool,
    pub in_barrier: bool,
    /// A process has been given new channels, and has not yet sent its `init`.
    pub is_rejoining: bool,
}

impl Rank {
    /// Starts a rank. Without `stdin` it reads `/dev/null`.
    pub fn start(
        job: &Job,
        spec: &RankSpec,
        program: &Program,
        Reserved(reserved): &Reserved,
        rejoin: Option<&rejoin::Server>,
        stdin: Option<OwnedFd>,
    ) -> io::Result<Self> {
        let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
        let Channels { pmi, link, page, theirs } = Channels::new(job)?;
        let (their_pmi, their_link) = (&theirs[0], &theirs[1]);
        let their_page = theirs.get(2).unwrap_or(&reserved[0]);
        let (their_lifeline, lifeline): (OwnedFd, OwnedFd) = pipe()?;
        // On a terminal, every language flushes each line, so a rank that is killed loses none.
        let terminal = sys::terminal().ok();
        let without_terminal = terminal.is_none().then_some([env::NO_TERMINAL, "PYTHONUNBUFFERED"]);
        let (stdout, their_stdout) = terminal.map_or_else(pipe, Ok)?;
        let (stderr, their_stderr) = (!job.merge_stderr).then(pipe).transpose()?.unzip();

        let [pmi_number, link_number, lifeline_number, page_number] =
            reserved.each_ref().map(|fd| fd.as_raw_fd());
        let descriptors = [
            (stdin.as_ref().unwrap_or(&reserved[0]).as_fd(), 0),
            (their_stdout.as_fd(), 1),
            (their_stderr.as_ref().unwrap_or(&their_stdout).as_fd(), 2),
            (their_pmi.as_fd(), pmi_number),
            (their_link.as_fd(), link_number),
            (their_lifeline.as_fd(), lifeline_number),
            (their_page.as_fd(), page_number),
        ];
        let described = Link::describe(their_pmi.as_fd(), pmi_number)?;
        let channels = [
            (env::REJOIN, rejoin.map(|it| it.address(spec.rank, &described)).unwrap_or_default()),
            (env::PMI_FD, pmi_number.to_string()),
            (env::LINK, Link::describe(their_link.as_fd(), link_number)?),
            (env::PAGE, Link::describe(their_page.as_fd(), page_number)?),
        ];
        let variables = (environment::of_rank(spec).into_iter().chain(channels))
            .chain(
                spec.synthetic.clone().map(|place| (mortise_hardware::synthetic::VARIABLE, place)),
            )
            .chain(without_terminal.into_iter().flatten().map(|name| (name, "1".into())))
            .map(|(name, value)| assignment(name, value))
            .collect::<io::Result<Vec<_>>>()?;
        let cpus = spec.cpus.as_deref();
        let process =
            program.start(&Start { descriptors: &descriptors, variables: &variables, cpus })?;
        sys::kill_on_hangup(&their_lifeline, process.pid())?;

        Ok(Self {
            number: spec.rank,
            app: spec.app,
            pid: process.pid(),
            process: Some(process),
            pmi: Some(pmi),
            link: Some(link),
            outputs: [Some(Endpoint::new(stdout)?), stderr.map(Endpoint::new).transpose()?],
            lifeline: Some(lifeline),
            watch: page.map(PageMonitor::new),
            unfinalized: false,
            in_barrier: false,
            is_rejoining: false,
        })
    }

    /// Whether some process acts as this rank, or is about to. Its children must not displace it.
    pub fn is_taken(&self) -> bool {
        self.unfinalized || self.is_rejoining && self.pmi.is_some()
    }

    pub fn replace_channels(&mut self, Channels { pmi, link, page, .. }: Channels) {
        (self.pmi, self.link, self.watch) = (Some(pmi), Some(link), page.map(PageMonitor::new));
        self.is_rejoining = true;
    }

    /// The message with the profile of the process that has acted as this rank.
    pub fn profile(&self) -> Option<Up> {
        Some(Up::Profile { rank: self.number, profile: self.watch.as_ref()?.profile()? })
    }

    /// Whether no process holds its output any more.
    pub fn is_silent(&self) -> bool {
        self.outputs.iter().all(Option::is_none)
    }

    /// The process that uses MPI, if that is not the one that was started.
    pub fn process_behind_script(&self) -> Option<RankProcess> {
        let pid = inspect::mpi_process(self.pid, self.watch.as_ref());
        let program = (pid != self.pid).then(|| std::fs::read_link(format!("/proc/{pid}/exe")))?;
        Some(RankProcess { rank: self.number, pid, program: program.ok()?.into() })
    }

    /// Reads one stream with `read`, and passes on its whole lines. Says whether part of a line is left.
    pub fn read_output(
        &mut self,
        stream: Stream,
        read: fn(&mut Endpoint) -> Flow,
        up: &mut Vec<Up>,
    ) -> bool {
        let Some(output) = &mut self.outputs[stream as usize] else { return false };
        let held = output.received.len();
        let flow = read(output);
        let total = output.received.len();
        let whole = match sys::end_of_last_line(&output.received[held..]) {
            _ if flow == Flow::Closed => total,
            Some(end) => held + end,
            None if total > MAX_LINE => total,
            None => 0,
        };
        self.forward(stream, whole, up);
        if flow == Flow::Closed {
            self.outputs[stream as usize] = None;
        }
        whole < total
    }

    /// Passes on all that the rank has written so far, unfinished lines too.
    pub fn flush_output(&mut self, up: &mut Vec<Up>) {
        for stream in STREAMS {
            self.read_output(stream, Endpoint::drain, up);
        }
        self.forward_unfinished(up);
    }

    pub fn forward_unfinished(&mut self, up: &mut Vec<Up>) {
        for stream in STREAMS {
            self.forward(stream, usize::MAX, up);
        }
    }

    fn forward(&mut self, stream: Stream, most: usize, up: &mut Vec<Up>) {
        let Some(Endpoint { received, .. }) = &mut self.outputs[stream as usize] else { return };
        if most > 0 && !received.is_empty() {
            let rest = received.split_off(most.min(received.len()));
            let bytes = std::mem::replace(received, rest);
            up.push(Up::Output { rank: self.number, pid: self.pid, stream, bytes });
        }
    }
}
