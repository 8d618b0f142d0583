//! Lists the plugin files on the search path, without opening any.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mortise_plugin::Error;

use crate::dialect::after_prefix;

/// The plugin files that were found.
#[derive(Default)]
pub struct PluginIndex {
    /// The folders that were searched, in order.
    pub folders: Vec<PathBuf>,
    /// The files for each `<framework>_<component>`, the strongest first.
    pub files: BTreeMap<String, Vec<PathBuf>>,
}

impl PluginIndex {
    /// Adds the files of a folder that the user chose, unless others could have planted them.
    pub fn add_if_safe(&mut self, folder: &Path) -> Result<(), Error> {
        let refuse = |cause: &str, remedy: &str| {
            let message = format!("not searching {} for plugins", folder.display());
            Err(Error::other(message).because(cause).help(remedy))
        };
        if folder.is_relative() {
            return refuse("it depends on the working directory", "give an absolute path");
        }
        if folder.metadata().is_ok_and(|metadata| others_can_write(&metadata)) {
            return refuse("other users can write to it", "run `chmod go-w` on it");
        }
        self.add(folder);
        Ok(())
    }

    /// Adds the files of a folder. One that is missing is empty.
    pub fn add(&mut self, folder: &Path) {
        self.folders.push(folder.to_owned());
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
        // `mca_x.so` before `libmca_x.so`, whatever order the file system has.
        names.sort_unstable_by(|a, b| b.cmp(a));
        for name in &names {
            let stem = name.strip_prefix("lib").unwrap_or(name).strip_prefix("mca_");
            if let Some(stem) = stem.and_then(|stem| stem.strip_suffix(".so")) {
                self.files.entry(stem.to_owned()).or_default().push(folder.join(name));
            }
        }
    }

    /// The components of `framework`, with their files.
    pub fn components(&self, framework: &str) -> impl Iterator<Item = (&str, &[PathBuf])> {
        self.files
            .iter()
            .filter_map(move |(stem, files)| Some((after_prefix(stem, framework)?, &**files)))
    }
}

/// A user's primary group commonly has no other member, and the default umask then lets it write.
fn others_can_write(folder: &std::fs::Metadata) -> bool {
    let own_group = folder.gid() == rustix::process::getegid().as_raw();
    folder.mode() & 0o002 != 0 || (folder.mode() & 0o020 != 0 && !own_group)
}
