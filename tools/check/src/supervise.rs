//! Starts a child, and watches it end, crash or hang.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use mortise_plugin::{Error, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::Kit;
use crate::case::Case;
use crate::protocol::{ChildMessage, ChildRequest, Subject, Verdict, Work};
use crate::suite::Launch;

/// How many of a child's last lines are shown with a crash or a hang.
const TAIL: usize = 12;

/// Time for a launcher to end its ranks.
const GRACE: Duration = Duration::from_secs(10);

/// Time is counted in steps of at most this, so that little counts while the kit is stopped too.
const TICK: Duration = Duration::from_millis(50);

/// What a child did.
#[derive(Default)]
pub(crate) struct Run {
    pub subjects: Vec<Subject>,
    pub verdicts: BTreeMap<usize, Verdict>,
    /// Those that it began, up to the one that failed.
    pub cases: BTreeMap<usize, Case>,
    pub fault: Option<Fault>,
    finished: bool,
    output: VecDeque<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symptom {
    Wrong,
    Panic,
    Crash,
    Hang,
}

pub(crate) struct Fault {
    pub symptom: Symptom,
    pub text: String,
}

impl Kit {
    /// Ends the child early, and without a fault, once `is_needless` says so.
    pub(crate) fn supervise(
        &self,
        launch: Launch,
        work: Work,
        is_needless: &dyn Fn() -> bool,
    ) -> Result<Run> {
        self.supervise_within(self.setup.timeout, launch, work, is_needless)
    }

    pub(crate) fn supervise_within(
        &self,
        timeout: Duration,
        launch: Launch,
        work: Work,
        is_needless: &dyn Fn() -> bool,
    ) -> Result<Run> {
        let cannot = |cause| Error::other("cannot start the kit's child process").because(cause);
        let scratch = tempfile::TempDir::with_prefix("mortise-check-").map_err(cannot)?;
        let file = scratch.path().join("order");
        let request =
            ChildRequest { setup: self.setup.clone(), scratch: scratch.path().into(), work };
        std::fs::write(&file, serde_json::to_vec(&request).map_err(Error::other)?)
            .map_err(cannot)?;
        let (mut child, lines) = start(self.command(launch, &file)).map_err(cannot)?;

        let (mut run, mut waited, mut status) = (Run::default(), Duration::ZERO, None);
        // A plugin that prints for ever has hung too.
        while status.is_none() && waited < timeout {
            if run.fault.is_none() && is_needless() {
                end(&mut child);
                return Ok(run);
            }
            let (before, mut has_moved) = (Instant::now(), false);
            match lines.recv_timeout(TICK) {
                Ok(line) => has_moved = run.handle_line(line),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    status = wait_until(&mut child, before + TICK)
                }
            }
            waited =
                if has_moved { Duration::ZERO } else { waited + before.elapsed().min(2 * TICK) };
        }
        // Something that the child started may have kept its output open.
        let fault = match status.or_else(|| child.try_wait().ok().flatten()) {
            None => {
                end(&mut child);
                Some((Symptom::Hang, format!("it hung: no end after {:?}", self.setup.timeout)))
            }
            Some(status) if status.success() && run.finished => None,
            Some(status) => Some((Symptom::Crash, format!("it crashed: {}", describe(status)))),
        };
        if let Some((symptom, first)) = fault {
            let text = run.output.iter().fold(first, |text, line| format!("{text}\n{line}"));
            run.fault.get_or_insert(Fault { symptom, text });
        }
        Ok(run)
    }

    fn command(&self, launch: Launch, request: &Path) -> Command {
        let mut command = Command::new(&self.program);
        if let Launch::Job { ranks, nodes } = launch {
            match self.launcher.split_first() {
                Some((launcher, options)) => {
                    command = Command::new(launcher);
                    command.args(options)
                }
                None if nodes > 1 => command.args(["run", "--virtual-nodes", &nodes.to_string()]),
                None => command.arg("run"),
            };
            command.args(["-n", &ranks.to_string()]).arg(&self.program);
        }
        command.args(["check", "--child"]).arg(request);
        command
    }
}

impl Run {
    /// Returns whether the child has made progress.
    fn handle_line(&mut self, line: String) -> bool {
        match ChildMessage::read(&line) {
            Some(ChildMessage::Found(subject)) => self.subjects.push(subject),
            Some(ChildMessage::Warning(text)) => eprintln!("mortise: warning: {text}"),
            // The ranks of a job may report in any order, but the first failure is the cause.
            Some(ChildMessage::Began(index, case)) if self.fault.is_none() => {
                self.cases.insert(index, case);
            }
            // Where ranks are split, a case is served if one part of them is.
            Some(ChildMessage::Ended(index, verdict))
                if self.fault.is_none()
                    && !self.verdicts.get(&index).is_some_and(Verdict::is_served) =>
            {
                self.verdicts.insert(index, verdict);
            }
            Some(ChildMessage::Began(..) | ChildMessage::Ended(..)) => {}
            Some(ChildMessage::Failed(text)) => {
                self.fault.get_or_insert(Fault { symptom: Symptom::Wrong, text });
            }
            Some(ChildMessage::Finished) => self.finished = true,
            None => {
                self.keep(line);
                return false;
            }
        }
        true
    }

    /// The host survives some panics, by trying another component. Only the output shows those.
    fn keep(&mut self, line: String) {
        let before = self.output.back().and_then(|before| before.split_once(" panicked at "));
        if let Some((_, place)) = before
            && self.fault.as_ref().is_none_or(|fault| fault.symptom != Symptom::Panic)
        {
            let text = format!("it panicked at {place} {line}");
            self.fault = Some(Fault { symptom: Symptom::Panic, text });
        }
        if self.output.len() == TAIL {
            self.output.pop_front();
        }
        self.output.push_back(line);
    }
}

/// Gives the lines of both its outputs.
fn start(mut command: Command) -> io::Result<(Child, Receiver<String>)> {
    let (reader, writer) = io::pipe()?;
    let child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        let mut lines = BufReader::new(reader).split(b'\n').map_while(io::Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    Ok((child, lines))
}

fn wait_until(child: &mut Child, deadline: Instant) -> Option<ExitStatus> {
    loop {
        match child.try_wait() {
            Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            status => return status.ok().flatten(),
        }
    }
}

fn end(child: &mut Child) {
    let _has_just_ended = kill_process(Pid::from_child(child), Signal::TERM);
    if wait_until(child, Instant::now() + GRACE).is_none() {
        let _has_just_ended = child.kill().and_then(|()| child.wait());
    }
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("the process exited with status {code} before its end"),
        None => format!("the process ended with {status}"),
    }
}
