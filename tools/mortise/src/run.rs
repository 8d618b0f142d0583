//! `mortise run`, `mpirun` and `mpiexec`, and the daemon that they start.

use std::ffi::OsString;

use mortise_launcher::options::HELP;
use mortise_launcher::{Error, Options, Outcome, Result};

use crate::explain;
use crate::settings::Settings;

pub fn main(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    launch(name, Options::parse(arguments)?)
}

/// Runs the job that `options` describe, as the command `name`.
pub fn launch(name: &str, options: Options) -> Result<u8> {
    if options.help {
        return crate::print(HELP);
    }
    if options.version {
        return crate::print(&format!("{name} (Mortise) {}\n", crate::VERSION));
    }
    Ok(job(options)?.status)
}

/// Runs a job, and shows what its options ask to be shown afterwards.
pub fn job(mut options: Options) -> Result<Outcome> {
    let settings = Settings::prepare(&mut options)?;
    let outcome = mortise_launcher::run(&options)?;
    if options.explain {
        eprint!("{}", explain::what_ran(&settings.mca, &explain::account(&outcome)));
    }
    Ok(outcome)
}

/// `mortise daemon`, which `mpirun` starts on each other host.
pub fn daemon(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    match &arguments[..] {
        [] => mortise_launcher::serve(false)?,
        [option] if option == "--slurm" => mortise_launcher::serve(true)?,
        _ => return Err(Error::usage(format!("`{name}` is for mpirun to start"))),
    }
    Ok(0)
}
