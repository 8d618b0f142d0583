//! The head: the event loop of `mpirun`, which takes all decisions about the job.

mod console;
mod diagnostics;
mod display;
mod environment;
mod files;
mod input;
mod launch;
mod method;
mod query;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use mortise_link::Report;
use mortise_link::profile::Profile;

use self::console::Console;
use self::diagnostics::Diagnostics;
use self::input::Input;
use self::launch::Plan;
use self::query::Queries;
use crate::daemon::Daemon;
use crate::daemon::pmi::Names;
use crate::error::{Context, Error, Result};
use crate::hosts::THIS_HOST;
use crate::options::Options;
use crate::parameters::STOP_ON_FAILURE;
use crate::protocol::{Cause, Down, Entries, RankProcess, Up};
use crate::sys;
use crate::sys::mpir::ProcessTable;
use crate::sys::poller::{self, readable};
use crate::sys::process::Exit;
use crate::sys::signals::{self, Signals};
use crate::topology::Topology;

/// After the first failure, the others get this long to print their output or the same error.
const FAILURE_GRACE: Duration = Duration::from_millis(100);

/// A signal this soon after the first is the same request: `timeout` signals us and then our group.
const SAME_INTERRUPT: Duration = Duration::from_millis(300);

/// A reader that takes nothing for this long has stalled.
const STALL: Duration = Duration::from_secs(2);

/// The exit status when time runs out: `ETIMEDOUT`.
const TIMED_OUT: u8 = 110;

/// How a job ended.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// What `mpirun` exits with.
    pub status: u8,
    /// Why the job failed, as it was printed.
    pub failure: Option<String>,
    /// The launcher was told to stop, as by Ctrl-C.
    pub interrupted: bool,
    pub timed_out: bool,
    /// What ranks sent as `Report::Data`, in rank order.
    pub data: Vec<RankData>,
    /// Under [`Options::profile`], those of the ranks that started MPI, however they ended. A rank
    /// has several if its wrapper ran several programs.
    pub profiles: Vec<RankProfile>,
    /// Filled only under `Output::capture`.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RankData {
    pub rank: usize,
    pub topic: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RankProfile {
    pub rank: usize,
    pub node: String,
    pub profile: Profile,
}

/// Runs a job to its end, and leaves no process of it behind.
///
/// An `Err` means that nothing was started, and has not been printed. Later failures are printed,
/// and are in the [`Outcome`]. Meanwhile this process's `SIGINT`, `SIGTERM` and forwarded signals go
/// to the job, so run one job at a time.
pub fn run(options: &Options) -> Result<Outcome> {
    let options = &options.with_defaults()?;
    if options.do_not_launch {
        return show_map(options);
    }
    let forwarded = options.forward_signals.clone().unwrap_or(signals::FORWARDED.into());
    let caught = signals::FATAL.into_iter().chain(forwarded.iter().copied());
    let signals = Signals::catch(caught).doing("catch signals")?;
    let plan = Plan::new(options)?;
    let mut head = Head {
        console: Console::new(&options.output, &plan.name),
        daemon: Daemon::new(THIS_HOST)?,
        time_limit: options.time_limit()?.map(|limit| (Instant::now() + limit, limit)),
        stop_on_failure: STOP_ON_FAILURE.flag(options)?,
        phase: Phase::Starting { give_up_at: Instant::now() + plan.launch_timeout },
        options,
        plan,
        signals,
        forwarded,
        input: Input::default(),
        queries: Queries::new(),
        diagnostics: Diagnostics::default(),
        barrier: None,
        names: Names::default(),
        exits: BTreeMap::new(),
        process_table: ProcessTable::default(),
        process_lines: BTreeMap::new(),
        interrupted_at: None,
        outcome: Outcome::default(),
    };
    if let Some(place) = &options.report_pid {
        report(place, &format!("{}\n", std::process::id()), &mut head.console)?;
    }
    match head.plan.is_ready() {
        true => head.launch()?,
        false => head.plan.start_daemons(&mut head.daemon)?,
    }
    head.watch();
    Ok(head.conclude())
}

/// Prints where the ranks would go if every host were like this one.
fn show_map(options: &Options) -> Result<Outcome> {
    let mut plan = Plan::new(options)?;
    let mut console = Console::new(&options.output, &plan.name);
    let here = Topology::of_this_machine().snapshot();
    (1..plan.hosts()).for_each(|host| plan.host_is_ready(host, sys::hostname(), here.clone()));
    plan.launch(&mut console)?;
    console.close();
    console.write_all(None);
    console.take_failure().map_or(Ok(Outcome::default()), Err)
}

/// `-` and `+` are standard output and error.
fn report(place: &Path, lines: &str, console: &mut Console) -> Result<()> {
    match place.to_str() {
        Some("-") => console.print_answer(lines),
        Some("+") => console.print_message(lines.trim_end()),
        _ => std::fs::write(place, lines).doing(format_args!("write `{}`", place.display()))?,
    }
    Ok(())
}

enum Phase {
    /// Waiting for the other hosts' daemons.
    Starting {
        give_up_at: Instant,
    },
    Running,
    /// Something has failed; see [`FAILURE_GRACE`].
    Failing {
        until: Instant,
    },
    /// Time has run out, and the hosts are asked about their ranks.
    Inspecting,
    Ending,
}

struct Head<'a> {
    options: &'a Options,
    plan: Plan<'a>,
    phase: Phase,
    daemon: Daemon,
    console: Console,
    input: Input,
    signals: Signals,
    forwarded: Vec<i32>,
    queries: Queries,
    diagnostics: Diagnostics,
    /// While ranks wait in a barrier: how many are known to, and what they have put.
    barrier: Option<(usize, Entries)>,
    names: Names,
    /// The pid and the end of each rank that has exited.
    exits: BTreeMap<usize, (i32, Exit)>,
    process_table: ProcessTable,
    /// For `--output-proctable`, by rank.
    process_lines: BTreeMap<usize, String>,
    interrupted_at: Option<Instant>,
    time_limit: Option<(Instant, Duration)>,
    stop_on_failure: bool,
    outcome: Outcome,
}

impl Head<'_> {
    fn launch(&mut self) -> Result<()> {
        let launch = self.plan.launch(&mut self.console)?;
        self.diagnostics.set_nodes(&launch.ranks);
        self.console.create_files(&launch.ranks)?;
        let readers = launch.ranks.iter().filter(|rank| rank.reads_stdin);
        self.input = Input::new(readers.map(|rank| rank.host));
        self.phase = Phase::Running;
        // What we have to say about the placement comes before anything that ranks print.
        self.console.write_some();
        self.daemon.handle(Down::Launch { job: Box::new(launch.job), ranks: launch.ranks });
        Ok(())
    }

    fn watch(&mut self) {
        while !self.daemon.is_done() || !self.daemon.up.is_empty() {
            self.daemon.note_backlog(self.console.backlog());
            let interests = [
                readable(&self.signals),
                self.input.interest(),
                self.console.interest(),
                self.queries.interest(),
            ];
            let [signalled, typed, _, called] = self.daemon.step(interests, self.deadline());
            if signalled {
                self.signals.take().into_iter().for_each(|signal| self.on_signal(signal));
            }
            for message in self.input.progress(typed) {
                self.daemon.handle(message);
            }
            std::mem::take(&mut self.daemon.up)
                .into_iter()
                .for_each(|message| self.receive(message));
            self.progress_queries(called);
            self.diagnostics.print_warnings(false, &mut self.console);
            self.console.write_some();
            if let Some(error) = self.console.take_failure() {
                self.fail(error);
            }
            self.check_deadlines();
        }
    }

    fn receive(&mut self, message: Up) {
        match message {
            Up::Ready { host, hostname, topology } => {
                let Phase::Starting { give_up_at } = &mut self.phase else { return };
                *give_up_at = Instant::now() + self.plan.launch_timeout;
                self.plan.host_is_ready(host, hostname, *topology);
                if self.plan.is_ready() {
                    self.launch().unwrap_or_else(|error| self.fail(error));
                }
            }
            Up::Output { rank, pid, stream, bytes } => {
                self.console.rank_output(rank, self.diagnostics.node_of(rank), pid, stream, bytes);
            }
            Up::InputTaken { host, closed } => self.input.resume(host, closed),
            Up::BarrierBegun => {
                self.barrier.get_or_insert_default();
                self.check_barrier();
            }
            Up::BarrierEntered { ranks, mut entries } => {
                let (entered, all) = self.barrier.get_or_insert_default();
                *entered += ranks;
                all.append(&mut entries);
                if let Some((_, all)) = self.barrier.take_if(|(n, _)| *n == self.diagnostics.size())
                {
                    self.daemon.handle(Down::Release(all));
                }
            }
            Up::Name { rank, request } => {
                self.daemon.handle(Down::Reply { rank, line: self.names.answer(request) });
            }
            Up::Report { rank, report } => self.on_report(rank, report),
            Up::Profile { rank, profile } => {
                let node = self.diagnostics.node_of(rank).into();
                self.outcome.profiles.push(RankProfile { rank, node, profile });
            }
            Up::Exited { rank, pid, exit, unfinalized } => {
                self.on_exit(rank, pid, exit, unfinalized)
            }
            Up::States { query, states, spawned } => self.queries.receive(query, states, spawned),
            Up::Failed(error) => self.fail(error),
            Up::Signalled(error) => self.fail_by(Cause::Signal, error),
            // A debugger stops us here, and so holds the ranks in their first barrier.
            Up::Processes { hostname, processes } => {
                self.process_table.enter(self.diagnostics.size(), &hostname, &processes);
                self.report_processes(&hostname, &processes)
                    .unwrap_or_else(|error| self.fail(error));
            }
            Up::Goodbye | Up::Heartbeat | Up::Listening(_) => {}
        }
    }

    /// Reports them once, when the last rank has started.
    fn report_processes(&mut self, host: &str, processes: &[RankProcess]) -> Result<()> {
        let size = self.diagnostics.size();
        let place = self.options.report_processes.as_ref();
        let Some(place) = place.filter(|_| self.process_lines.len() < size) else { return Ok(()) };
        for RankProcess { rank, pid, program } in processes {
            let line = format!(
                "(rank, host, exe, pid) = ({rank}, {host}, {}, {pid})\n",
                program.display()
            );
            self.process_lines.insert(*rank, line);
        }
        if self.process_lines.len() < size {
            return Ok(());
        }
        report(place, &self.process_lines.values().cloned().collect::<String>(), &mut self.console)
    }

    fn on_report(&mut self, rank: usize, report: Report) {
        let (text, status) = match report {
            Report::Data { topic, body } => {
                return self.outcome.data.push(RankData { rank, topic, body });
            }
            // The daemon of the rank has taken it.
            Report::Temporary { .. } => return,
            Report::Crash { stack } if self.is_undecided() => {
                return self.diagnostics.crash(rank, &stack);
            }
            Report::Crash { .. } => return,
            Report::Warning { text } => return self.diagnostics.warning(rank, text),
            Report::Error { text } => (text, 1),
            // A code such as 256 must not pass for success.
            Report::Abort { code, text } => (text, (code as u8).max(u8::from(code != 0))),
        };
        if self.is_undecided() {
            self.diagnostics.rank_error(rank, text, status);
            self.begin_to_fail();
        }
    }

    fn on_exit(&mut self, rank: usize, pid: i32, exit: Exit, unfinalized: bool) {
        self.exits.insert(rank, (pid, exit));
        if self.is_undecided() && (exit != Exit::Code(0) || unfinalized) {
            self.diagnostics.abnormal_exit(rank, pid, exit);
            if self.stop_on_failure || unfinalized || matches!(exit, Exit::Signal(_)) {
                self.begin_to_fail();
            }
        }
        self.check_barrier();
        if self.is_undecided() && self.exits.len() == self.diagnostics.size() {
            let failed = matches!(self.phase, Phase::Failing { .. })
                || self.exits.values().any(|(_, exit)| *exit != Exit::Code(0));
            self.end(Down::Finish { failed });
        }
    }

    /// A barrier never ends once a rank is gone.
    fn check_barrier(&mut self) {
        if let (Phase::Running, Some(_)) = (&self.phase, &self.barrier)
            && let Some((&rank, &(pid, _))) = self.exits.first_key_value()
        {
            self.diagnostics.early_exit(rank, pid);
            self.begin_to_fail();
        }
    }

    fn on_signal(&mut self, signal: i32) {
        if !self.forwarded.contains(&signal) {
            return self.on_interrupt(signal);
        }
        if signal != libc::SIGTSTP {
            return self.daemon.handle(Down::Signal(signal));
        }
        self.daemon.handle(Down::Signal(libc::SIGSTOP));
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP);
        if !self.forwarded.contains(&libc::SIGCONT) {
            self.daemon.handle(Down::Signal(libc::SIGCONT));
        }
    }

    /// The first gives the ranks time to save, and a later one from the keyboard kills them.
    /// Others may come by several ways, as from a scheduler and from the job's script.
    fn on_interrupt(&mut self, signal: i32) {
        self.outcome.interrupted = true;
        let is_later =
            self.interrupted_at.get_or_insert_with(Instant::now).elapsed() > SAME_INTERRUPT;
        if is_later && [libc::SIGINT, libc::SIGQUIT].contains(&signal) {
            self.daemon.handle(Down::Signal(libc::SIGKILL));
            self.end(Down::Terminate(Cause::Failure));
        } else if matches!(self.phase, Phase::Ending) {
            self.end(Down::Terminate(Cause::Signal));
        } else {
            let error = Error::new(format!("stopped by {}", signals::describe(signal)));
            self.fail_by(Cause::Signal, error);
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let time_limit = self.time_limit.map(|(end, _)| end);
        let phase = match self.phase {
            Phase::Starting { give_up_at } => poller::earliest([Some(give_up_at), time_limit]),
            Phase::Running => time_limit,
            Phase::Failing { until } => Some(until),
            Phase::Inspecting | Phase::Ending => None,
        };
        poller::earliest([
            phase,
            self.diagnostics.deadline(),
            self.input.deadline(),
            self.queries.deadline(),
        ])
    }

    fn check_deadlines(&mut self) {
        let passed = |deadline: Instant| poller::has_passed(Some(deadline));
        match (&mut self.phase, self.time_limit) {
            (Phase::Starting { .. } | Phase::Running, Some((end, limit))) if passed(end) => {
                self.time_out(limit);
            }
            (Phase::Starting { give_up_at }, _) if passed(*give_up_at) => {
                self.fail(self.plan.silent_hosts());
            }
            (Phase::Failing { until }, _) if passed(*until) => {
                self.end(Down::Terminate(Cause::Failure))
            }
            _ => {}
        }
    }

    fn time_out(&mut self, limit: Duration) {
        self.outcome.timed_out = true;
        let error =
            Error::new(format!("the job passed its time limit of {} s", limit.as_secs_f64()));
        let stacks = self.options.stack_traces;
        if matches!(self.phase, Phase::Running) && (stacks || self.options.report_state) {
            self.diagnostics.failure(error.with_status(TIMED_OUT));
            self.phase = Phase::Inspecting;
            self.start_query(None, stacks);
        } else {
            let error = error.help("`--report-state-on-timeout` shows who waits for whom");
            self.fail(error.with_status(TIMED_OUT));
        }
    }

    /// Whether what ranks do still counts, or is only the result of our ending them.
    fn is_undecided(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Failing { .. })
    }

    fn begin_to_fail(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::Failing { until: Instant::now() + FAILURE_GRACE };
        }
        if self.diagnostics.all_have_failed() {
            self.end(Down::Terminate(Cause::Failure));
        }
    }

    /// Ends the job for a reason that lies with no rank.
    fn fail(&mut self, error: Error) {
        self.fail_by(Cause::Failure, error);
    }

    fn fail_by(&mut self, cause: Cause, error: Error) {
        self.diagnostics.failure(error);
        self.end(Down::Terminate(cause));
    }

    fn end(&mut self, how: Down) {
        self.phase = Phase::Ending;
        self.input = Input::default();
        self.daemon.handle(how);
    }

    fn conclude(mut self) -> Outcome {
        // Nothing runs any more, so signals may have their usual effect while we wait for a reader.
        drop(self.signals);
        self.diagnostics.print_warnings(true, &mut self.console);
        if self.options.display.exit_statuses {
            let line = |(rank, (_, exit)): (&usize, &(i32, Exit))| format!("Rank {rank} {exit}\n");
            self.console.print_answer(&self.exits.iter().map(line).collect::<String>());
        }
        self.console.close();
        // Whoever stopped the job does not want to wait for a reader that has stalled.
        let hurried = self.outcome.interrupted || self.outcome.timed_out;
        let timeout = hurried.then_some(STALL);
        let written = self.console.write_all(timeout);
        if let Some(error) = self.console.take_failure() {
            self.diagnostics.failure(error);
        }
        let (status, failure) = self.diagnostics.conclude();
        if let Some(failure) = failure.as_ref().filter(|_| self.options.parent_port.is_none()) {
            self.console.print_message(failure);
            self.console.write_all(timeout);
        }
        self.outcome.data.sort_by_key(|data| data.rank);
        let [stdout, stderr] = self.console.into_captured();
        let status = if written { status } else { status.max(1) };
        Outcome { status, failure, stdout, stderr, ..self.outcome }
    }
}
