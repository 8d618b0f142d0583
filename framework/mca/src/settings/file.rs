//! Reads a file of settings in any of its formats.

use std::io;
use std::path::Path;

use mortise_plugin::{Error, Result};

use super::{Assignment, Origin, Source, lines, toml_file};
use crate::{read_bytes, read_text};

/// The format of a file that gives no `version`, and so far the only one.
const FORMAT_VERSION: &str = "1";

/// What a file holds.
#[derive(Default)]
pub(super) struct Contents {
    pub assignments: Vec<Assignment>,
    /// A tune file's `-x` options: `NAME` or `NAME=value`.
    pub exports: Vec<String>,
}

/// Reads `path`: as TOML if its name says so, else line by line. `None` if there is no such file.
pub(super) fn read(path: &Path, source: Source, program: &str) -> Result<Option<Contents>> {
    let origin = Origin::new(source, path.display().to_string());
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let parsed = match is_toml {
        true => read_text(path).map(|text| toml_file::parse(&text, &origin)),
        false => read_bytes(path).map(|bytes| lines::parse(&bytes, &origin)),
    };
    let mut contents = match parsed {
        Ok(contents) => contents?,
        Err(error) if is_absent(&error, path) => return Ok(None),
        Err(error) => return Err(malformed(&origin, error)),
    };
    take_version(&mut contents.assignments, program)?;
    Ok(Some(contents))
}

/// `version` is no parameter: it keeps a file of a later format from being misread as this one.
fn take_version(assignments: &mut Vec<Assignment>, program: &str) -> Result<()> {
    for Assignment { text, origin, .. } in assignments.extract_if(.., |it| it.name == "version") {
        if text != FORMAT_VERSION {
            let cause =
                format!("its format has version {text}, and this {program} reads {FORMAT_VERSION}");
            return Err(malformed(&origin, cause));
        }
    }
    Ok(())
}

/// A file in a folder that we may not enter, such as another user's home, is not ours to read.
fn is_absent(error: &io::Error, path: &Path) -> bool {
    error.kind() == io::ErrorKind::NotFound || path.metadata().is_err()
}

pub(super) fn malformed(origin: &Origin, cause: impl std::fmt::Display) -> Error {
    Error::other(format!("cannot read settings from {origin}")).because(cause)
}
