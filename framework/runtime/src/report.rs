//! Telling the user. Mortise's launcher shows equal reports once; without it each rank prints.

use std::io::Write;

use mortise_link::{Link, Report};
use mortise_plugin::Error;

/// Sends `report` to the launcher, and says whether it is one that takes reports.
pub(crate) fn to_launcher(report: &Report) -> bool {
    Link::from_env().is_some_and(|link| link.report(report).is_ok())
}

pub(crate) fn print(severity: &str, text: &str) {
    // One write, so that the lines of different ranks do not mix.
    let line = format!("mortise: {severity}: {text}\n");
    let _nowhere_to_say_so = std::io::stderr().write_all(line.as_bytes());
}

/// Reports an error from before there is a runtime, and ends the process.
pub fn exit_with(error: &Error) -> ! {
    flush_user_output();
    let text = error.to_string();
    if !to_launcher(&Report::Error { text: text.clone() }) {
        print("error", &text);
    }
    exit(1)
}

/// Comes before a report, since the launcher may answer that by ending this process.
pub(crate) fn flush_user_output() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Skips exit handlers, which may call MPI or wait for other threads.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code) }
}
