//! Why a job cannot start or go on.

use std::fmt::{self, Display, Write};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message for the user, without the `mortise: error: ` prefix, and the exit status that goes with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    text: String,
    status: u8,
}

impl Error {
    pub fn new(what: impl Into<String>) -> Self {
        Self { text: what.into(), status: 1 }
    }

    /// A fault in the command line.
    pub fn usage(what: impl Into<String>) -> Self {
        Self::new(what).with_status(2)
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn at(self, place: impl Display) -> Self {
        self.note("where:", place)
    }

    pub fn because(self, cause: impl Display) -> Self {
        self.note("because:", cause)
    }

    pub fn help(self, advice: impl Display) -> Self {
        self.note("help:", advice)
    }

    pub fn status(&self) -> u8 {
        self.status
    }

    fn note(mut self, mut label: &str, note: impl Display) -> Self {
        for line in note.to_string().lines() {
            let _ = write!(self.text, "\n  {label:<10}{line}");
            label = "";
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}

/// Turns a low-level failure into "cannot ..., because ...".
pub(crate) trait Context<T> {
    fn doing(self, what: impl Display) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> Context<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            let error = Error::new(format!("cannot {what}")).because(&cause);
            match cause.raw_os_error() {
                Some(libc::EMFILE) => error.help("raise the limit on open files (`ulimit -Hn`)"),
                Some(libc::EAGAIN) => error.help("raise the limit on processes (`ulimit -u`)"),
                _ => error,
            }
        })
    }
}
