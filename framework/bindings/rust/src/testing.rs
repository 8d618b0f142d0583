//! What `#[mortise_mpi::test]` expands to.
//!
//! The test starts its own program again as a launcher, which starts it once more for each rank.
//! The launcher is a process apart because it takes over signals and children, which the other
//! tests of this process must keep.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::fmt::Debug;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

use mortise_launcher::Options;

use crate::{Builder, Error, Mpi};

/// `rank`, or for the launcher how many ranks to start.
const ROLE: &str = "MORTISE_TEST_ROLE";

/// The launcher's status after a good job. Zero would also be that of a harness that ran no test.
const PASSED: i32 = 42;

/// What a test may return.
pub trait Verdict {
    fn into_result(self) -> Result<(), Error>;
}

impl Verdict for () {
    fn into_result(self) -> Result<(), Error> {
        Ok(())
    }
}

impl<E: Debug> Verdict for Result<(), E> {
    fn into_result(self) -> Result<(), Error> {
        self.map_err(|error| Error::other(format!("{error:?}")))
    }
}

pub struct Job {
    /// The test's path, starting with its crate.
    pub path: &'static str,
    pub ranks: &'static [usize],
    pub timeout: Duration,
    pub builder: Builder,
}

impl Job {
    pub fn run<V: Verdict>(self, test: impl FnOnce(&Mpi<'_>) -> V) {
        match std::env::var(ROLE).as_deref() {
            Err(_) => self.ranks.iter().for_each(|ranks| self.supervise(*ranks)),
            Ok("rank") => {
                let work = || self.builder.run(|mpi| test(mpi).into_result());
                // The harness must not see the outcome: under `should_panic` it would count a panic as a pass.
                match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
                    Ok(Ok(())) => exit(0),
                    Ok(Err(error)) => mortise_runtime::exit_with(&error),
                    Err(_) => exit(101),
                }
            }
            Ok(ranks) => match self.launch(ranks) {
                Ok(status) => exit(if status == 0 { PASSED } else { 1 }),
                Err(error) => {
                    eprintln!("mortise: error: {error}");
                    exit(1)
                }
            },
        }
    }

    /// The command that runs just this test.
    fn command(&self) -> Vec<OsString> {
        let program = std::env::current_exe().expect("the test program has a path");
        let name = self.path.split_once("::").map_or(self.path, |(_, name)| name);
        let arguments =
            [name, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"];
        [program.into()].into_iter().chain(arguments.map(OsString::from)).collect()
    }

    fn supervise(&self, ranks: usize) {
        let command = self.command();
        let mut launcher = Command::new(&command[0]);
        launcher.args(&command[1..]).env(ROLE, ranks.to_string()).stdin(Stdio::null());
        let output = launcher.output().expect("the test program can start itself");
        let is_own = |line: &&str| !line.is_empty() && *line != "running 1 test";
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter(is_own)
            .for_each(|l| println!("{l}"));
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(PASSED), "the job of {ranks} ranks failed:\n{errors}");
        eprint!("{errors}");
    }

    fn launch(&self, ranks: &str) -> mortise_launcher::Result<u8> {
        // Tests run side by side, so binding would pile them onto the same cores.
        let mut options = Options::parse(["-n", ranks, "--oversubscribe", "--bind-to", "none"])?;
        options.apps[0].command = self.command();
        options.exports.push((ROLE.into(), "rank".into()));
        (options.timeout, options.report_state) = (Some(self.timeout), true);
        Ok(mortise_launcher::run(&options)?.status)
    }
}
