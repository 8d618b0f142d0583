//! Result files. A reader sees the old one or the new one, never a part.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mortise_launcher::{Error, Result};
use serde::Serialize;
use tempfile::NamedTempFile;

/// The content of a JSON file.
pub fn json(report: &impl Serialize) -> String {
    serde_json::to_string_pretty(report).expect("all its keys are text") + "\n"
}

/// Fails now if [`write()`] would fail after an hour of measuring.
pub fn check_writable(path: &Path) -> Result<()> {
    let checked = match path.is_dir() {
        true => Err(io::ErrorKind::IsADirectory.into()),
        false if is_stream(path) => Ok(()),
        false => draft(&target(path)).map(drop),
    };
    checked.map_err(|cause| unwritable(path, cause))
}

pub fn write(path: &Path, content: &str) -> Result<()> {
    let replace = |target: PathBuf| {
        let mut draft = draft(&target)?;
        draft.write_all(content.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(target).map(drop).map_err(io::Error::from)
    };
    let append = || fs::File::options().append(true).open(path)?.write_all(content.as_bytes());
    let written = if is_stream(path) { append() } else { replace(target(path)) };
    written.map_err(|cause| unwritable(path, cause))
}

/// A pipe, a device or one of our descriptors, which must not be replaced.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|special| path.starts_with(special))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// The file behind any symbolic link.
fn target(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

fn draft(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    folder.metadata()?;
    let before_umask = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(".mortise-").permissions(before_umask).tempfile_in(folder)
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::new(format!("cannot write `{}`", path.display())).because(cause)
}
