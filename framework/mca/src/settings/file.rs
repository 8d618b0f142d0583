//! Reads a file of settings in any of its formats.

use std::io;
use std::path::Path;

use mortise_plugin::{Error, Result};

use super::{Assignment, Origin, Source, lines, toml_file};

/// What a file holds.
#[derive(Default)]
pub(super) struct Contents {
    pub assignments: Vec<Assignment>,
    /// A tune file's `-x` options: `NAME` or `NAME=value`.
    pub exports: Vec<String>,
}

/// Reads `path`: as TOML if its name says so, else line by line. `None` if there is no such file.
pub(super) fn read(path: &Path, source: Source) -> Result<Option<Contents>> {
    let origin = Origin::new(source, path.display().to_string());
    let text = &match crate::read_text(path) {
        Ok(text) => text,
        Err(error) if is_absent(&error, path) => return Ok(None),
        Err(error) => return Err(malformed(&origin, error)),
    };
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    if is_toml { toml_file::parse(text, &origin) } else { lines::parse(text, &origin) }.map(Some)
}

/// A file in a folder that we may not enter, such as another user's home, is not ours to read.
fn is_absent(error: &io::Error, path: &Path) -> bool {
    error.kind() == io::ErrorKind::NotFound || path.metadata().is_err()
}

pub(super) fn malformed(origin: &Origin, cause: impl std::fmt::Display) -> Error {
    Error::other(format!("cannot read settings from {origin}")).because(cause)
}
