//! `mortise daemon`, which `mpirun` starts on each other host.

use std::ffi::OsString;

use mortise_launcher::{Error, Result};

pub fn main(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    match &arguments[..] {
        [] => mortise_launcher::serve(false)?,
        [option] if option == "--slurm" => mortise_launcher::serve(true)?,
        _ => return Err(Error::usage(format!("`{name}` is for mpirun to start"))),
    }
    Ok(0)
}
