//! `mortise compare`.

mod arguments;
mod benchmark;
mod metric;
mod other_launcher;
mod output_check;
mod report;
mod runner;
mod show;
pub mod sweep;
mod trial;
mod usage;
mod variant;

use std::ffi::OsString;

use mortise_launcher::{Interrupts, Result};

use self::arguments::{Arguments, OPTIONS};
use self::report::Report;
use self::trial::Trial;
use crate::{Answer, INTERRUPTED, Installation, files};

/// The names of the options that it adds to `mpirun`'s.
pub fn option_names() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().map(|(name, _)| *name)
}

pub fn main(installation: &dyn Installation, words: Vec<OsString>) -> Result<Answer> {
    let Some(arguments) = Arguments::parse(installation, words)? else {
        return Ok(Answer { text: include_str!("help.txt").into(), status: 0 });
    };
    let variants = variant::all(installation, &arguments)?;
    arguments.files.iter().try_for_each(|(path, _)| files::check_writable(path))?;

    // Until the files are written, Ctrl-C only ends the measuring.
    let mut interrupts = Interrupts::catch()?;
    let mut trial = Trial::new(installation, &arguments, variants);
    trial.run(&mut interrupts);
    let report = Report::new(&trial);

    let mut errors = report.errors(arguments.fail_if_slower);
    for (path, format) in &arguments.files {
        errors.extend(files::write(path, &format(&report)).err().map(|why| why.to_string()));
    }
    report.warnings.iter().for_each(|warning| eprintln!("mortise: warning: {warning}"));
    errors.iter().for_each(|error| eprintln!("mortise: error: {error}"));
    let status = if report.interrupted { INTERRUPTED } else { u8::from(!errors.is_empty()) };
    Ok(Answer { text: show::text(&report), status })
}
