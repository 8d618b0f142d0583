//! `mortise profile`: runs a job once, and adds up what its ranks have recorded.

mod advice;
mod places;
mod report;
mod show;
mod waits;

use std::ffi::OsString;
use std::path::PathBuf;

use mortise_launcher::{Error, Options, Result};

use self::report::Report;
use crate::option_values::{self, OwnOption};
use crate::{Answer, Installation, files};

type Files = Vec<(PathBuf, fn(&Report) -> String)>;

const OPTIONS: &[OwnOption<Files>] = &[
    ("json", |files, words| words.path().map(|path| files.push((path, files::json)))),
    ("html", |files, words| words.path().map(|path| files.push((path, show::html)))),
];

/// The names of the options that it adds to `mpirun`'s.
pub fn option_names() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().map(|(name, _)| *name)
}

pub fn main(installation: &dyn Installation, words: Vec<OsString>) -> Result<Answer> {
    let mut outputs = Files::new();
    let options = option_values::parse("profile", words.clone(), OPTIONS, &mut outputs)?;
    if options.help {
        return Ok(Answer { text: include_str!("help.txt").into(), status: 0 });
    }
    if options.apps.iter().any(|app| app.command.is_empty()) {
        return Err(Error::usage("no program to run").help("end with `-- ./program`"));
    }
    outputs.iter().try_for_each(|(path, _)| files::check_writable(path))?;

    let outcome = installation.launch(Options { profile: true, ..options.clone() })?;
    if outcome.profiles.is_empty() {
        let error = Error::new("there is no profile: no rank started MPI with Mortise");
        return Err(match outcome.status {
            0 => error.help("`mpirun --explain` shows which library a program gets"),
            status => error.with_status(status),
        });
    }
    let mut report = Report::new(&options, &outcome);
    report.advice = advice::all(&report, &options, &mpirun_words(words, &options));

    let mut status = outcome.status;
    for (path, format) in &outputs {
        if let Err(error) = files::write(path, &format(&report)) {
            eprintln!("mortise: error: {error}");
            status = status.max(1);
        }
    }
    report.warnings.iter().for_each(|warning| eprintln!("mortise: warning: {warning}"));
    Ok(Answer { text: show::text(&report), status })
}

/// The command line without this command's own options.
fn mpirun_words(mut words: Vec<OsString>, options: &Options) -> Vec<OsString> {
    let first = &options.apps[0].command;
    let end_of_part = words.iter().position(|word| word == ":").unwrap_or(words.len());
    let has_program = words[..end_of_part].ends_with(first);
    let rest = words.split_off(if has_program { end_of_part - first.len() } else { words.len() });
    let (mut words, mut kept) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let option = word.to_string_lossy();
        let name = option.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
        let (name, has_value) = name.split_once('=').map_or((name, false), |it| (it.0, true));
        if !option_names().any(|own| own == name) {
            kept.push(word);
        } else if !has_value {
            words.next();
        }
    }
    [kept, rest].concat()
}
