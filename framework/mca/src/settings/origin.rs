//! Where a value came from.

use std::fmt;

/// The kinds of source, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The parameter's declaration.
    #[default]
    Default,
    /// The installation's file in `etc/`.
    SiteFile,
    /// The user's file in `~/.config/mortise/`.
    UserFile,
    /// A file given with `--tune`.
    TuneFile,
    /// A variable with the [`Dialect`](crate::Dialect)'s prefix.
    ForeignEnvironment,
    /// A `MORTISE_MCA_` variable.
    Environment,
    /// `--mca`.
    CommandLine,
    /// The running program, through [`Mca::set`](crate::Mca::set).
    Program,
    /// The [`Overrides`](crate::Overrides) of one object.
    Object,
    /// The installation's override file.
    OverrideFile,
}

/// A source, down to the line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// Its kind, and so its strength.
    pub source: Source,
    /// The file, variable, option or object.
    pub place: String,
    /// The line of a file, counted from 1.
    pub line: Option<usize>,
}

impl Origin {
    pub(crate) fn new(source: Source, place: impl Into<String>) -> Self {
        Self { source, place: place.into(), line: None }
    }

    pub(crate) fn at(&self, line: usize) -> Self {
        Self { line: Some(line), ..self.clone() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.source, self.line) {
            (Source::Default, _) => f.write_str("default"),
            (Source::Environment | Source::ForeignEnvironment, _) => {
                write!(f, "environment variable {}", self.place)
            }
            (_, Some(line)) => write!(f, "{}, line {line}", self.place),
            (_, None) => f.write_str(&self.place),
        }
    }
}
