//! Telling the user. Mortise's launcher shows equal reports once; without it each rank prints.

use mortise_link::{Link, Report};
use mortise_plugin::Error;

use crate::process::sys::{exit, flush_user_output};

/// Sends `report` to the launcher, and says whether it is one that takes reports.
pub(crate) fn to_launcher(report: &Report) -> bool {
    Link::from_env().is_some_and(|link| link.report(report).is_ok())
}

pub(crate) fn print(severity: &str, text: &str) {
    // One write, so that the lines of different ranks do not mix, and past the lock of `std`.
    let line = format!("mortise: {severity}: {text}\n");
    let _nowhere_to_say_so =
        rustix::io::retry_on_intr(|| rustix::io::write(std::io::stderr(), line.as_bytes()));
}

/// Reports an error from before there is a runtime, and ends the process.
pub fn exit_with(error: &Error) -> ! {
    end(1, error, |text| Report::Error { text })
}

/// Ends the job with `code` while no runtime runs.
pub fn abort_with(code: i32, error: &Error) -> ! {
    end(code, error, |text| Report::Abort { code, text })
}

fn end(code: i32, error: &Error, report: impl FnOnce(String) -> Report) -> ! {
    flush_user_output();
    let text = error.to_string();
    if !to_launcher(&report(text.clone())) {
        print("error", &text);
    }
    exit(code)
}
