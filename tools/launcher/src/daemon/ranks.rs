//! The ranks of a job on this host: starting them, serving them and ending them.

use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::time::{Duration, Instant};

use mortise_link::{Report, rejoin};

use super::environment::Environment;
use super::foreign::ForeignMpiCheck;
use super::input::Input;
use super::pmi::{self, KeyValueSpace, Request};
use super::rank::{Channels, Rank, Reserved, STREAMS};
use super::{crash, inspect};
use crate::error::{Context, Error, Result};
use crate::protocol::{Cause, Entries, Job, RankProcess, RankSpec, RankState, Up};
use crate::sys::descendants::Escaped;
use crate::sys::endpoint::{Endpoint, Flow};
use crate::sys::poller::{self, Interest, Poller, readable};
use crate::sys::program::Program;
use crate::topology::Topology;

/// How long children of the ranks may go on writing after the job, as a `tee` does.
const LINGER: Duration = Duration::from_secs(1);

/// A control token is `SOURCES` times a rank's index, plus one of these.
const EXIT: usize = 0;
const PMI: usize = 1;
const LINK: usize = 2;
const SOURCES: usize = 3;
const REJOIN: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Lingering { until: Instant },
    Terminating { kill_at: Option<Instant> },
    Done,
}

pub struct Ranks {
    job: Job,
    ranks: Vec<Rank>,
    space: KeyValueSpace,
    control: Poller,
    /// Separate from `control`, so that it can be ignored while output backs up.
    output: Poller,
    pub input: Input,
    /// Ranks with an unfinished line, and when to stop waiting for the rest.
    unfinished: HashMap<usize, Instant>,
    running: usize,
    in_barrier: usize,
    phase: Phase,
    escaped: Escaped,
    /// Without it, ranks must keep their descriptors.
    rejoin: Option<rejoin::Server>,
    has_crash: bool,
    foreign_mpi: ForeignMpiCheck,
    /// It owns the copies of carried files.
    environment: Environment,
}

impl Ranks {
    pub fn new(job: Job) -> Result<Self> {
        Ok(Self {
            space: KeyValueSpace::new(&job.name, job.universe_size, &job.mapping),
            foreign_mpi: ForeignMpiCheck::new(&job),
            job,
            ranks: Vec::new(),
            control: Poller::new().doing("watch the ranks")?,
            output: Poller::new().doing("watch the ranks")?,
            input: Input::default(),
            unfinished: HashMap::new(),
            running: 0,
            in_barrier: 0,
            phase: Phase::Running,
            escaped: Escaped::default(),
            rejoin: rejoin::Server::open().ok(),
            has_crash: false,
            environment: Environment::default(),
        })
    }

    /// On an error, the ranks started so far stay until [`Self::terminate`].
    pub fn start(&mut self, specs: &[RankSpec], up: &mut Vec<Up>) -> Result<()> {
        // Ranks inherit the limit, and each may connect to every other.
        crate::sys::allow_descriptors(256 + 7 * specs.len() + 2 * self.job.size);
        let reserved = Reserved::new().doing("start the ranks")?;
        self.environment = Environment::new(&self.job, &specs[0], specs.len(), usable_cpus(specs))?;
        if let Some(server) = &self.rejoin {
            self.control.watch(server, REJOIN).doing("watch the ranks")?;
        }
        let (mut programs, mut processes) = (HashMap::new(), Vec::new());
        for spec in specs {
            if let Entry::Vacant(entry) = programs.entry(spec.app) {
                let app = &self.job.apps[spec.app];
                let (program, abi) = self.environment.program(&self.job, app, &spec.node_name)?;
                self.foreign_mpi.check_program(program.path(), abi)?;
                entry.insert((program, abi));
            }
        }
        for spec in specs {
            let (program, abi) = &programs[&spec.app];
            let started = self.start_one(spec, program, &reserved);
            let status = match started.as_ref().map_err(io::Error::raw_os_error) {
                Err(Some(libc::ENOENT)) => 127,
                Err(Some(libc::EACCES | libc::ENOEXEC)) => 126,
                _ => 1,
            };
            let name = self.job.apps[spec.app].command[0].display();
            let pid = (started.doing(format_args!("run `{name}` on {}", spec.node_name)))
                .map_err(|error| error.with_status(status))?;
            self.foreign_mpi.watch(spec.app, spec.rank, pid, program.path(), *abi);
            let program = program.path().components().collect::<std::path::PathBuf>().into();
            processes.push(RankProcess { rank: spec.rank, pid, program });
        }
        up.push(Up::Processes { hostname: crate::sys::hostname(), processes });
        Ok(())
    }

    /// Returns its pid.
    fn start_one(&mut self, spec: &RankSpec, program: &Program, fds: &Reserved) -> io::Result<i32> {
        let stdin = spec.reads_stdin.then(|| self.input.add_reader(spec.host)).transpose()?;
        let rank = Rank::start(&self.job, spec, program, fds, self.rejoin.as_ref(), stdin)?;
        let index = self.ranks.len();
        rank.process.iter().try_for_each(|it| self.control.watch(it, index * SOURCES + EXIT))?;
        self.watch_channels(&rank, index)?;
        for (stream, output) in rank.outputs.iter().flatten().enumerate() {
            self.output.watch(output, index * STREAMS.len() + stream)?;
        }
        let pid = rank.pid;
        self.ranks.push(rank);
        self.running += 1;
        Ok(pid)
    }

    fn watch_channels(&self, rank: &Rank, index: usize) -> io::Result<()> {
        rank.pmi.iter().try_for_each(|pmi| self.control.watch(pmi, index * SOURCES + PMI))?;
        rank.link.iter().try_for_each(|link| self.control.watch(link, index * SOURCES + LINK))
    }

    /// Control, output and input.
    pub fn interests(&self) -> [Interest<'_>; 3] {
        [readable(&self.control), readable(&self.output), self.input.interest()]
    }

    pub fn deadline(&self) -> Option<Instant> {
        let phase = match self.phase {
            _ if self.may_leave() => Some(Instant::now()),
            Phase::Lingering { until } => Some(until),
            Phase::Terminating { kill_at } => kill_at,
            Phase::Running | Phase::Done => None,
        };
        poller::earliest([
            phase,
            self.unfinished.values().min().copied(),
            self.foreign_mpi.deadline(),
        ])
    }

    /// Handles those of [`Self::interests`] that are ready, and with whatever is due.
    pub fn progress(&mut self, [control, output, input]: [bool; 3], up: &mut Vec<Up>) {
        for token in output.then(|| self.output.ready()).into_iter().flatten() {
            let (index, stream) = (token / STREAMS.len(), STREAMS[token % STREAMS.len()]);
            let unfinished = self.ranks[index].read_output(stream, Endpoint::fill_chunk, up);
            if let Some(flush_delay) = self.job.flush_delay.filter(|_| unfinished) {
                self.unfinished.insert(index, Instant::now() + flush_delay);
            }
        }
        for token in control.then(|| self.control.ready()).into_iter().flatten() {
            match token % SOURCES {
                _ if token == REJOIN => self.serve_rejoin(up),
                PMI => self.serve_pmi(token / SOURCES, up),
                LINK => self.serve_link(token / SOURCES, up),
                _ => self.reap(token / SOURCES, up),
            }
        }
        self.foreign_mpi.progress(up);
        if input {
            self.input.write(up);
        }
        for (index, _) in self.unfinished.extract_if(|_, due| poller::has_passed(Some(*due))) {
            self.ranks[index].flush_output(up);
        }
        if matches!(self.phase, Phase::Terminating { kill_at } if poller::has_passed(kill_at)) {
            self.signal(libc::SIGKILL);
        }
        if self.may_leave() {
            self.escaped.signal(libc::SIGKILL);
            for rank in &mut self.ranks {
                rank.lifeline = None;
                rank.flush_output(up);
            }
            self.phase = Phase::Done;
        }
    }

    fn may_leave(&self) -> bool {
        match self.phase {
            Phase::Lingering { until } => {
                self.ranks.iter().all(Rank::is_silent) || poller::has_passed(Some(until))
            }
            // A rank's child may still be at work: a `tee`, the launcher of a spawned job, or a
            // program that saves its state after its script has died.
            Phase::Terminating { kill_at } => {
                let is_gone = |rank: &Rank| rank.is_silent() && rank.link.is_none();
                self.running == 0 && (kill_at.is_none() || self.ranks.iter().all(is_gone))
            }
            Phase::Running | Phase::Done => false,
        }
    }

    /// Whether only children of the ranks are left, and will be killed shortly. Holding their
    /// output back would lose it.
    pub fn is_draining(&self) -> bool {
        self.running == 0 && matches!(self.phase, Phase::Terminating { .. })
    }

    fn serve_rejoin(&mut self, up: &mut Vec<Up>) {
        let Some(request) = self.rejoin.as_ref().and_then(rejoin::Server::receive) else { return };
        let Some(index) = self.ranks.iter().position(|it| it.number == request.rank) else {
            return;
        };
        self.serve_link(index, up);
        self.serve_pmi(index, up);
        let channels =
            (!self.ranks[index].is_taken()).then(|| Channels::new(&self.job)).transpose();
        let mut theirs = Vec::new();
        let replaced = channels.and_then(|channels| {
            let Some(mut channels) = channels else { return Ok(()) };
            theirs = std::mem::take(&mut channels.theirs);
            up.extend(self.ranks[index].profile());
            self.ranks[index].replace_channels(channels);
            self.watch_channels(&self.ranks[index], index)
        });
        let theirs: Vec<_> = theirs.iter().map(std::os::fd::AsFd::as_fd).collect();
        let answer = || self.rejoin.iter().try_for_each(|server| server.answer(&request, &theirs));
        match replaced.and_then(|()| answer()) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
            served => up.extend(
                served.doing(format_args!("reconnect rank {}", request.rank)).err().map(Up::Failed),
            ),
        }
    }

    fn serve_pmi(&mut self, index: usize, up: &mut Vec<Up>) {
        let Some(mut socket) = self.ranks[index].pmi.take() else { return };
        let flow = socket.fill();
        socket.flush();
        loop {
            match pmi::next_request(&mut socket.received) {
                Ok(Some(request)) => {
                    self.track_request(index, &request, up);
                    if let Some(reply) = self.space.answer(request, self.ranks[index].app) {
                        socket.send(reply.as_bytes());
                    }
                }
                Ok(None) => break,
                Err(what) => return self.refuse(index, "a PMI-1 request", &what, up),
            }
        }
        if flow != Flow::Closed {
            self.control.follow_backlog(&mut socket, index * SOURCES + PMI);
            self.ranks[index].pmi = Some(socket);
        }
    }

    /// Keeps track of what a request means for the job.
    fn track_request(&mut self, index: usize, request: &Request, up: &mut Vec<Up>) {
        let rank = &mut self.ranks[index];
        match *request {
            Request::Init { .. } => {
                (rank.unfinalized, rank.is_rejoining) = (true, false);
                up.extend(rank.process_behind_script().map(|process| Up::Processes {
                    hostname: crate::sys::hostname(),
                    processes: vec![process],
                }));
                self.foreign_mpi.on_pmi_init(rank.number, up);
            }
            Request::Finalize => rank.unfinalized = false,
            Request::Abort { code } => {
                let text = format!("the job was aborted with code {code}");
                up.push(Up::Report { rank: rank.number, report: Report::Abort { code, text } });
            }
            Request::Name(ref request) => {
                up.push(Up::Name { rank: rank.number, request: request.clone() });
            }
            Request::Barrier if !rank.in_barrier => {
                rank.in_barrier = true;
                self.in_barrier += 1;
                if self.in_barrier == 1 {
                    up.push(Up::BarrierBegun);
                }
                if self.in_barrier == self.ranks.len() {
                    let entries = self.space.take_fresh();
                    up.push(Up::BarrierEntered { ranks: self.in_barrier, entries });
                }
            }
            _ => {}
        }
    }

    /// Ends a barrier, unless a rank has died in it. Its exit is about to end the job, and the
    /// others would meanwhile blame whatever they next need of it.
    pub fn release(&mut self, entries: Entries) {
        let is_dying =
            |rank: &Rank| rank.unfinalized && rank.pmi.as_ref().is_none_or(Endpoint::has_hung_up);
        if self.ranks.iter().any(is_dying) {
            return;
        }
        let reply = self.space.merge(entries);
        self.in_barrier = 0;
        for index in 0..self.ranks.len() {
            self.ranks[index].in_barrier = false;
            self.send_pmi(index, reply);
        }
    }

    /// Gives `line` to a rank, if it runs here.
    pub fn reply(&mut self, number: usize, line: &str) {
        if let Some(index) = self.ranks.iter().position(|rank| rank.number == number) {
            self.send_pmi(index, line.as_bytes());
        }
    }

    fn send_pmi(&mut self, index: usize, reply: &[u8]) {
        if let Some(socket) = &mut self.ranks[index].pmi {
            socket.send(reply);
            self.control.follow_backlog(socket, index * SOURCES + PMI);
        }
    }

    fn serve_link(&mut self, index: usize, up: &mut Vec<Up>) {
        let rank = &mut self.ranks[index];
        let Some(mut socket) = rank.link.take() else { return };
        let flow = socket.drain();
        while let Some(decoded) = Report::decode(&socket.received).transpose() {
            let Ok((report, length)) = decoded else {
                return self.refuse(index, "a report", "something else", up);
            };
            socket.received.drain(..length);
            let report = match report {
                // Only one is shown, and each takes time.
                Report::Crash { .. } if std::mem::replace(&mut self.has_crash, true) => continue,
                Report::Crash { stack } => {
                    Report::Crash { stack: crash::with_source_lines(&stack) }
                }
                report => report,
            };
            up.push(Up::Report { rank: rank.number, report });
        }
        rank.link = Some(socket).filter(|_| flow != Flow::Closed);
    }

    fn refuse(&self, index: usize, expected: &str, what: &str, up: &mut Vec<Up>) {
        let text = Error::new("the launcher cannot understand a rank")
            .because(format!("it expected {expected} and got {what}"));
        let report = Report::Error { text: text.to_string() };
        up.push(Up::Report { rank: self.ranks[index].number, report });
    }

    fn reap(&mut self, index: usize, up: &mut Vec<Up>) {
        let Some(mut process) = self.ranks[index].process.take() else { return };
        let exit = process.wait();
        self.running -= 1;
        // Its last reports explain its exit, so they are sent first.
        self.serve_link(index, up);
        self.serve_pmi(index, up);
        let rank = &mut self.ranks[index];
        rank.flush_output(up);
        up.extend(rank.profile());
        self.foreign_mpi.on_exit(rank.number, up);
        up.push(Up::Exited {
            rank: rank.number,
            pid: rank.pid,
            exit,
            unfinalized: rank.unfinalized,
        });
    }

    pub fn signal(&mut self, signal: i32) {
        if let (libc::SIGKILL, Phase::Terminating { kill_at }) = (signal, &mut self.phase) {
            *kill_at = None;
        }
        self.ranks.iter().flat_map(|rank| &rank.process).for_each(|process| process.signal(signal));
        self.escaped.signal(signal);
    }

    pub fn states(&mut self) -> Vec<RankState> {
        let running = self.ranks.iter_mut().filter(|rank| rank.process.is_some());
        running.map(|rank| inspect::state(rank.number, rank.pid, rank.watch.as_mut())).collect()
    }

    pub fn sample(&mut self) {
        self.ranks
            .iter_mut()
            .flat_map(|rank| &mut rank.watch)
            .for_each(inspect::PageMonitor::sample);
    }

    pub fn temporary_folders(&self) -> impl Iterator<Item = &std::path::Path> {
        self.environment.temporary_folders()
    }

    pub fn finish(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Lingering { until: Instant::now() + LINGER };
        }
    }

    pub fn terminate(&mut self, cause: Cause) {
        if matches!(self.phase, Phase::Running | Phase::Lingering { .. }) {
            let running = self.ranks.iter().filter(|rank| rank.process.is_some());
            self.escaped = Escaped::below(running.map(|rank| rank.pid));
            self.signal(libc::SIGTERM);
            self.signal(libc::SIGCONT);
            let kill_at = Instant::now() + cause.kill_delay(self.job.kill_delay);
            self.phase = Phase::Terminating { kill_at: Some(kill_at) };
        }
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }
}

/// How many CPUs these ranks may use in all.
fn usable_cpus(specs: &[RankSpec]) -> usize {
    match specs.iter().map(|spec| spec.cpus.as_deref()).collect::<Option<Vec<_>>>() {
        Some(bound) => bound.into_iter().flatten().collect::<std::collections::HashSet<_>>().len(),
        None => Topology::of_this_machine().cpus().len(),
    }
}
