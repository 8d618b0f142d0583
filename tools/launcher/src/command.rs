//! Runs a command that is no job of ours, such as another MPI's launcher.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use crate::error::{Context, Result};
use crate::head::Outcome;
use crate::sys::descendants::Escaped;
use crate::sys::poller::{self, readable};
use crate::sys::process::Exit;
use crate::sys::program::{Program, Start, assignment};
use crate::sys::signals::{FATAL, Signals};

/// How long a launcher gets to end its own job.
const GRACE: Duration = Duration::from_secs(3);

/// Runs `command` with `variables` added to ours and no input, and keeps its output. It is ended
/// after `limit`, or by a signal that would end a job. An `Err` means that it was not started.
pub fn run_command(
    command: &[OsString],
    variables: &[(OsString, OsString)],
    limit: Option<Duration>,
) -> Result<Outcome> {
    let name = command.first().cloned().unwrap_or_default();
    supervise(command, variables, limit).doing(format_args!("run `{}`", name.display()))
}

fn supervise(
    command: &[OsString],
    variables: &[(OsString, OsString)],
    limit: Option<Duration>,
) -> io::Result<Outcome> {
    let mut program = Program::tool(command)?;
    for (name, value) in variables {
        let start = [name.as_bytes(), b"="].concat();
        program.variables.retain(|old| !old.as_bytes().starts_with(&start));
        program.variables.push(assignment(name, value)?);
    }
    let mut signals = Signals::catch(FATAL)?;
    let (null, stdout, stderr) =
        (File::open("/dev/null")?, tempfile::tempfile()?, tempfile::tempfile()?);
    let descriptors = &[(null.as_fd(), 0), (stdout.as_fd(), 1), (stderr.as_fd(), 2)];
    let mut process = program.start(&Start { descriptors, ..Start::default() })?;

    let (mut outcome, deadline) = (Outcome::default(), limit.map(|limit| Instant::now() + limit));
    let exit = loop {
        let [has_ended, _] = poller::wait([readable(&process), readable(&signals)], deadline);
        outcome.interrupted = !signals.take().is_empty();
        if has_ended {
            break process.wait();
        }
        outcome.timed_out = poller::has_passed(deadline);
        if outcome.interrupted || outcome.timed_out {
            let escaped = Escaped::below([process.pid()].into_iter());
            process.signal(libc::SIGTERM);
            let exit = process.end_by(Instant::now() + GRACE);
            escaped.signal(libc::SIGKILL);
            break exit;
        }
    };
    outcome.status = exit.status().max(outcome.timed_out.into());
    outcome.failure = match limit.filter(|_| outcome.timed_out) {
        Some(limit) => Some(format!("the job passed its time limit of {} s", limit.as_secs_f64())),
        None => (exit != Exit::Code(0)).then(|| format!("{} {exit}", program.path().display())),
    };
    for (mut file, bytes) in [(stdout, &mut outcome.stdout), (stderr, &mut outcome.stderr)] {
        file.rewind().and_then(|()| file.read_to_end(bytes))?;
    }
    Ok(outcome)
}
