//! Jobs that are checked once and run many times.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use mortise_launcher::options::Stdin;
use mortise_launcher::{Error, Interrupts, Options, Outcome, Result};
use mortise_mca::Mca;
use mortise_runtime::account::Account;

/// How many of its last lines of standard error tell why a job failed.
const LAST_LINES: usize = 8;

/// What the `mortise` program knows of settings, so that jobs here get them as under `mpirun`.
pub trait Installation {
    /// The top of the installed tree.
    fn prefix(&self) -> Result<PathBuf>;

    /// The `mortise` program, where the ranks' hosts have it.
    fn own_program(&self, options: &Options) -> Result<PathBuf>;

    /// Checks the arguments of `mortise bench`, and gives the command for its ranks.
    fn benchmark(&self, options: &Options, arguments: Vec<OsString>) -> Result<Vec<OsString>>;

    /// The settings that ranks would have, unchecked.
    fn read(&self, options: &mut Options) -> Result<Mca>;

    /// Checks the settings, prints any warnings, and makes `options` hand them to the ranks.
    fn prepare(&self, options: &mut Options) -> Result<Mca>;

    /// Runs a job just as `mpirun` does.
    fn launch(&self, options: Options) -> Result<Outcome>;

    /// What all ranks of a job ran.
    fn account(&self, outcome: &Outcome) -> Account;

    /// Each setting that made no difference to a job, with the reason.
    fn idle_settings(&self, mca: &Mca, account: &Account) -> Vec<[String; 2]>;
}

/// The launcher's form of an error of the library's.
pub fn failure(error: mortise_plugin::Error) -> Error {
    Error::new(error.to_string())
}

/// The parameter that `--autotune` sets.
pub const AUTOTUNE_FILE: &str = "addon_autotune_file";

/// Sets a parameter, in place of any `--mca` for it.
pub fn set(options: &mut Options, name: &str, value: &str) {
    options.mca.retain(|(other, _)| other != name);
    options.mca.push((name.to_owned(), value.to_owned()));
}

/// Words as a shell would need them.
pub fn quoted(words: &[impl AsRef<OsStr>]) -> String {
    let words: Vec<_> = words.iter().map(|word| word.as_ref().to_string_lossy()).collect();
    shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_else(|_| words.join(" "))
}

/// A job's programs and their arguments.
pub fn program(options: &Options) -> String {
    Vec::from_iter(options.apps.iter().map(|app| quoted(&app.command))).join(" : ")
}

pub fn own_command_line() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into()).collect()
}

/// A job that is ready to run, with its output kept and nothing on its standard input.
pub struct Job {
    pub options: Options,
    pub mca: Rc<Mca>,
}

/// A job that has ended well.
pub struct Run {
    pub seconds: f64,
    pub stdout: String,
    pub outcome: Outcome,
}

/// Why there is no [`Run`].
pub enum Stop {
    Failed(String),
    Interrupted,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Job {
    pub fn prepare(installation: &dyn Installation, mut options: Options) -> Result<Self> {
        (options.output.capture, options.explain, options.stdin) = (true, true, Stdin::Nobody);
        options.time_limit()?;
        let mca = Rc::new(installation.prepare(&mut options)?);
        Ok(Self { options, mca })
    }

    pub fn run(&self, interrupts: &mut Interrupts) -> Result<Run, Stop> {
        self.run_with(&[], interrupts)
    }

    /// Runs it with further arguments for its programs.
    pub fn run_with(&self, more: &[OsString], interrupts: &mut Interrupts) -> Result<Run, Stop> {
        if interrupts.take() {
            return Err(Stop::Interrupted);
        }
        let mut options = self.options.clone();
        options.apps.iter_mut().for_each(|app| app.command.extend_from_slice(more));
        let started = Instant::now();
        Run::of(mortise_launcher::run(&options)?, started)
    }
}

impl Run {
    /// Judges a job that has just ended.
    pub fn of(outcome: Outcome, started: Instant) -> Result<Self, Stop> {
        let seconds = started.elapsed().as_secs_f64();
        if outcome.interrupted {
            return Err(Stop::Interrupted);
        }
        if outcome.status != 0 {
            return Err(Stop::Failed(why_it_failed(&outcome)));
        }
        Ok(Run { seconds, stdout: String::from_utf8_lossy(&outcome.stdout).into_owned(), outcome })
    }
}

/// The launcher's verdict, then the last things that the program said.
fn why_it_failed(outcome: &Outcome) -> String {
    let verdict = outcome.failure.clone().unwrap_or(format!("exit status {}", outcome.status));
    let stderr = String::from_utf8_lossy(&outcome.stderr);
    let said: Vec<_> = stderr.trim_end().trim_end_matches(&verdict).lines().collect();
    let said = said[said.len().saturating_sub(LAST_LINES)..].iter();
    let said: String = said.map(|line| format!("\n  | {line}")).collect();
    verdict.replace("mortise: error: ", "") + &said
}

/// `mpirun` only warns of an unknown name. Here a long measurement would be in vain.
pub fn refuse_misspelling(installation: &dyn Installation, options: &Options) -> Result<()> {
    let check = |mut options: Options| -> Result<_> {
        let mca = installation.read(&mut options)?;
        mca.validate().map_err(failure)?;
        Ok(mca.take_warnings().iter().map(ToString::to_string).collect::<Vec<_>>())
    };
    let warnings = check(options.clone())?;
    let mut strict = options.clone();
    set(&mut strict, "mca_base_strict", "1");
    if warnings.is_empty() || check(strict).is_ok() {
        return Ok(());
    }
    // What the environment and the user's files hold is not this command line's fault.
    let inherited = check(Options::default()).unwrap_or_default();
    let own = warnings.into_iter().find(|warning| !inherited.contains(warning));
    own.map_or(Ok(()), |complaint| Err(Error::usage(complaint)))
}
