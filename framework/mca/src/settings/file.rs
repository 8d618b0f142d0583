//! Reads a file of settings in any of its formats.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use mortise_plugin::{Error, Result};

use super::{Assignment, Origin, Source, lines, toml_file};

const MAX_BYTES: u64 = 16 << 20;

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
    let unreadable = |cause: &dyn std::fmt::Display| malformed(&origin, cause);
    let file = match File::open(path) {
        Ok(file) => file,
        Err(error) if is_absent(&error, path) => return Ok(None),
        Err(error) => return Err(unreadable(&error)),
    };
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unreadable(&"it is larger than 16 MiB"));
    }
    if bytes.contains(&0) {
        return Err(unreadable(&"it is not UTF-8 text").help("save it as UTF-8"));
    }
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let text = text.trim_start_matches('\u{feff}');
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
