//! `mortise run`, `mpirun` and `mpiexec`, and the daemon that they start.

use std::ffi::OsString;

use mortise_launcher::options::HELP;
use mortise_launcher::{Error, Options, Result};

use crate::explain;
use crate::settings::Settings;

pub fn main(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    launch(name, Options::parse(arguments)?)
}

/// Runs the job that `options` describe, as the command `name`.
pub fn launch(name: &str, mut options: Options) -> Result<u8> {
    if options.help {
        return crate::print(HELP);
    }
    if options.version {
        return crate::print(&format!("{name} (Mortise) {}\n", crate::VERSION));
    }
    let settings = Settings::prepare(&mut options)?;
    let outcome = mortise_launcher::run(&options)?;
    if options.explain {
        eprint!("{}", explain::what_ran(&settings.mca, &explain::account(&outcome)));
    }
    Ok(outcome.status)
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
