//! Values of the options that `profile`, `compare` and `tune` add to `mpirun`'s.

use std::ffi::OsString;
use std::time::Duration;

use mortise_launcher::options::{self, Words};
use mortise_launcher::{Error, Options, Result};
use mortise_mca::{nearest, parse_duration};

use crate::units::parse_percentage;

/// An option's name, and how it takes its values.
pub type OwnOption<T> = (&'static str, fn(&mut T, &mut Words) -> Result<()>);

/// Reads a command line that mixes a command's own options with `mpirun`'s.
pub fn parse<T>(
    command: &str,
    arguments: Vec<OsString>,
    table: &[OwnOption<T>],
    own: &mut T,
) -> Result<Options> {
    Options::parse_with(arguments, |typed, words| {
        if let Some((_, take)) = table.iter().find(|(name, _)| *name == typed) {
            return take(own, words).map(|()| true);
        }
        if options::is_option(typed) {
            return Ok(false);
        }
        let known = table.iter().map(|(name, _)| *name).chain(options::names());
        let advice = match nearest(typed, known) {
            Some(guess) => format!("did you mean `--{guess}`?"),
            None => format!("`mortise {command} --help` lists the options"),
        };
        Err(Error::usage(format!("unknown option `--{typed}`")).help(advice))
    })
}

pub fn store<T>(field: &mut T, value: impl Into<T>) -> Result<()> {
    *field = value.into();
    Ok(())
}

/// A time with a unit, or a number of seconds.
pub fn time(option: &str, words: &mut Words) -> Result<Duration> {
    let text = words.text()?;
    parse_duration(&text).filter(|time| !time.is_zero()).ok_or_else(|| {
        Error::usage(format!("`{option}` must be a time such as 90s or 5min, not `{text}`"))
    })
}

/// `5` or `5%`, as the share 0.05.
pub fn percent(option: &str, words: &mut Words) -> Result<f64> {
    let text = words.text()?;
    parse_percentage(&text).ok_or_else(|| {
        Error::usage(format!("`{option}` must be a percentage such as 5 or 2.5, not `{text}`"))
    })
}

/// A whole number from 0 up.
pub fn number(option: &str, words: &mut Words) -> Result<u64> {
    let text = words.text()?;
    let wrong = |_| Error::usage(format!("`{option}` must be a whole number, not `{text}`"));
    text.trim().parse().map_err(wrong)
}
