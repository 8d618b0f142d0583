//! Writes the files of an installed tree.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Platform, SITE_SETTINGS};
use crate::workspace::execute;

/// The installed tree. Files are replaced by renaming, since running jobs may have them mapped.
pub struct Tree<'a>(pub &'a Path, pub &'a Platform<'a>);

impl Tree<'_> {
    pub fn copy(&self, name: impl AsRef<Path>, source: &Path) -> Result<()> {
        let context = || format!("cannot read {}", source.display());
        let executable =
            fs::metadata(source).with_context(context)?.permissions().mode() & 0o100 != 0;
        let mode = if executable { 0o755 } else { 0o644 };
        self.write(name, &fs::read(source).with_context(context)?, mode)
    }

    pub fn copy_folder(&self, name: &Path, source: &Path) -> Result<()> {
        for entry in fs::read_dir(source).into_iter().flatten() {
            let entry = entry?;
            let target = name.join(entry.file_name());
            if target == Path::new(SITE_SETTINGS) && self.0.join(&target).exists() {
                continue;
            }
            match entry.path().is_dir() {
                true => self.copy_folder(&target, &entry.path())?,
                false => self.copy(target, &entry.path())?,
            }
        }
        Ok(())
    }

    /// Removes the Rust files under `folder` that are not among `kept`.
    pub fn prune_sources(&self, folder: &Path, kept: &HashSet<PathBuf>) -> Result<()> {
        for entry in fs::read_dir(self.0.join(folder))? {
            let entry = entry?;
            let name = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                self.prune_sources(&name, kept)?;
            } else if name.extension().is_some_and(|end| end == "rs") && !kept.contains(&name) {
                let context = || format!("cannot remove {}", entry.path().display());
                fs::remove_file(entry.path()).with_context(context)?;
            }
        }
        Ok(())
    }

    pub fn write(&self, name: impl AsRef<Path>, content: &[u8], mode: u32) -> Result<()> {
        // An untouched `mpi.h` does not make every program that uses it rebuild.
        if fs::read(self.0.join(&name)).is_ok_and(|present| present == content) {
            return Ok(());
        }
        self.replace(name.as_ref(), |draft| {
            fs::write(draft, content)?;
            fs::set_permissions(draft, Permissions::from_mode(mode))
        })
    }

    /// An empty library that brings in `sibling`. Unlike a link it has a soname of its own, so
    /// preloading it keeps the loader from searching for that name.
    pub fn alias_library(&self, soname: &str, sibling: &str, scratch: &Path) -> Result<()> {
        let name = Path::new(sibling).with_file_name(soname);
        let (names, sibling) =
            (format!("-Wl,-rpath,$ORIGIN,-soname,{soname}"), self.0.join(sibling));
        self.empty_library(&name, &[names.as_ref(), sibling.as_os_str()], scratch)
    }

    /// A library that only needs those among the linker's `arguments`.
    pub fn empty_library(&self, name: &Path, arguments: &[&OsStr], scratch: &Path) -> Result<()> {
        let built = scratch.join(format!("empty-library.{}", std::process::id()));
        let mut cc = Command::new(self.1.cc);
        cc.args(["-shared", "-nostdlib", "-Wl,--no-as-needed,-z,noexecstack"]);
        execute(cc.args(arguments).arg("-o").arg(&built))?;
        self.copy(name, &built)?;
        Ok(fs::remove_file(built)?)
    }

    pub fn link(&self, name: impl AsRef<Path>, target: &str) -> Result<()> {
        self.replace(name.as_ref(), |draft| symlink(target, draft))
    }

    fn replace(&self, name: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let path = self.0.join(name);
        let draft = path.with_file_name(format!(".draft-{}", std::process::id()));
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| create(&draft))
            .and_then(|()| fs::rename(&draft, &path))
            .with_context(|| format!("cannot install {}", path.display()))
    }
}
