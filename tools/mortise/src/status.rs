//! `mortise status`: what the ranks of a running job are doing.

use std::ffi::OsString;

use clap::Parser;
use mortise_launcher::{Error, Result, RunningJob};

/// Shows the MPI call that each rank of a running job is in, and who waits for whom.
///
/// Run it as the job's owner, on the machine of its mpirun. The job goes on.
#[derive(Parser)]
#[command(name = "mortise status")]
struct Arguments {
    /// The process id of the job's mpirun. Without it, all your jobs on this machine are shown
    pid: Option<u32>,
    /// Add each rank's stack, from gstack, eu-stack or gdb
    #[arg(long)]
    get_stack_traces: bool,
}

pub fn main(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    let Arguments { pid, get_stack_traces } =
        Arguments::parse_from([name.into()].into_iter().chain(arguments));
    let mut jobs = if pid.is_some() { RunningJob::all() } else { RunningJob::outermost() }?;
    jobs.retain(|job| pid.is_none_or(|pid| pid == job.pid));
    if jobs.is_empty() {
        let which = pid.map(|pid| format!(" with an mpirun of pid {pid}")).unwrap_or_default();
        return Err(Error::new(format!("you have no running job{which} on this machine"))
            .help("ask as the job's owner, on the machine where its mpirun runs"));
    }
    let mut status = 0;
    for job in jobs {
        match job.ask(get_stack_traces) {
            Ok(report) => {
                let lines: String = report.lines().map(|line| format!("  {line}\n")).collect();
                crate::print(&format!("job {}: {}\n{lines}", job.pid, command_line(job.pid)))?;
            }
            Err(error) => {
                eprintln!("mortise: error: {error}");
                status = error.status();
            }
        }
    }
    Ok(status)
}

fn command_line(pid: u32) -> String {
    let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).replace(char::is_control, " ").trim_end().into()
}
