//! Makes the dynamic loader find our libraries.
//!
//! Under `--abi mpich` every soname is preloaded: an RPATH outranks `LD_LIBRARY_PATH`, but the loader
//! does not search for a soname that is loaded already. The search path is for programs that open
//! the library by name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Context, Error, Result};

const C_LIBRARY: &str = "libmpi.so.12";

/// The sonames of the MPICH ABI. A tree may lack Fortran's.
pub const MPICH_NAMES: [&str; 6] = [
    C_LIBRARY,
    "libmpich.so.12",
    "libmpifort.so.12",
    "libmpichfort.so.12",
    "libmpicxx.so.12",
    "libmpichcxx.so.12",
];

fn library_folder() -> Result<PathBuf> {
    let program = std::env::current_exe().doing("find the installation")?;
    Ok(program.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib"))
}

/// Puts the standard ABI's libraries last in `LD_LIBRARY_PATH`, for programs that have no run path.
pub fn append_standard_abi(variables: &mut BTreeMap<OsString, OsString>) {
    let Ok(folder) = library_folder().map(|folder| folder.join("mortise/abi")) else { return };
    // The loader splits the list at these, and has no quoting.
    if folder.is_dir() && !folder.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)) {
        let search = variables.entry("LD_LIBRARY_PATH".into()).or_default();
        // An empty item would stand for the working directory.
        if !search.is_empty() {
            search.push(":");
        }
        search.push(folder);
    }
}

/// Our libraries with the MPICH ABI on this host.
pub struct Preload {
    folder: PathBuf,
    /// Holds `folder`, if that is a link.
    _link_folder: Option<TempDir>,
}

impl Preload {
    pub fn find(node: &str) -> Result<Self> {
        let folder = library_folder()?;
        if !folder.join(C_LIBRARY).is_file() {
            return Err(Error::new(format!("cannot use `--abi mpich` on {node}"))
                .because(format!("{} has no {C_LIBRARY}", folder.display()))
                .help(
                    "install all of Mortise there: the wheel, the tarball or `cargo xtask install`",
                ));
        }
        // The loader splits its lists at these, and has no quoting.
        if !folder.as_os_str().as_bytes().iter().any(|byte| b" :;".contains(byte)) {
            return Ok(Self { folder, _link_folder: None });
        }
        let link_folder = TempDir::with_prefix("mortise-").doing("link to the libraries")?;
        let link = link_folder.path().join("lib");
        std::os::unix::fs::symlink(folder, &link).doing("link to the libraries")?;
        Ok(Self { folder: link, _link_folder: Some(link_folder) })
    }

    pub fn apply(&self, variables: &mut BTreeMap<OsString, OsString>) {
        let mut take = |name: &str| variables.remove(OsStr::new(name)).filter(|v| !v.is_empty());
        let files = MPICH_NAMES.iter().map(|name| self.folder.join(name)).filter(|f| f.is_file());
        // The user's own come first: a profiler must get the calls before we do.
        let preloads = take("LD_PRELOAD").into_iter().chain(files.map(Into::into));
        let search = [self.folder.clone().into()].into_iter().chain(take("LD_LIBRARY_PATH"));
        let lists =
            [("LD_PRELOAD", preloads.collect::<Vec<_>>()), ("LD_LIBRARY_PATH", search.collect())];
        variables.extend(lists.map(|(name, items)| (name.into(), items.join(OsStr::new(":")))));
    }
}
