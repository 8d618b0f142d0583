//! Finds plugin files and opens them. A plugin is never unloaded.

mod compatible;
mod elf;
mod search;

use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use mortise_plugin::raw::{Entry, FrameworkInfo, Header};
use mortise_plugin::{Error, Result};

pub use search::PluginIndex;

/// An open plugin file.
#[derive(Clone, Copy)]
pub struct Plugin(pub &'static Header);

impl Plugin {
    /// The message of an error names the file and the reason.
    pub fn open(path: &Path, program: &str) -> Result<Self> {
        let refuse = |reason: &str| Error::other(format!("{} {reason}", path.display()));
        elf::check(path).map_err(|reason| refuse(&reason))?;
        // SAFETY: to name a plugin is to trust its initialisers. It is never closed.
        let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
        let library = library.map_err(|error| {
            let (error, rule) =
                (error.to_string(), "a component cannot call the library that loads it");
            match error.split_once("undefined symbol: ") {
                Some((_, symbol)) => {
                    refuse(&format!("needs `{symbol}`, which is undefined; {rule}"))
                }
                None => refuse(&format!("cannot be loaded: {error}")),
            }
        })?;
        let library = std::mem::ManuallyDrop::new(library);
        let no_plugin = || refuse(&format!("is a shared library, but not a {program} plugin"));
        // SAFETY: this only takes the symbol's address.
        let symbol = unsafe { library.get::<*const Header>(Header::SYMBOL.as_bytes()) };
        let header = *symbol.map_err(|_| no_plugin())?;
        // SAFETY: every format starts with these two fields; the rest is read once they match.
        unsafe {
            if header.is_null() || header.cast::<[u8; 8]>().read() != Header::MAGIC {
                return Err(no_plugin());
            }
            match (*header).format {
                Header::FORMAT => Ok(Self(&*header)),
                format => {
                    let ours = Header::FORMAT;
                    Err(refuse(&format!("has plugin format {format}; this {program} reads {ours}")))
                }
            }
        }
    }

    pub fn entries(self) -> impl Iterator<Item = &'static Entry> {
        (0..).map_while(move |index| (self.0.entry)(index))
    }
}

/// Checks that the component `entry` of the plugin at `path` can run in a host with `ours`.
pub fn check(path: &Path, entry: &Entry, ours: &FrameworkInfo, program: &str) -> Result<()> {
    compatible::check(ours, entry.framework, program)
        .map_err(|reason| Error::other(format!("{} {reason}", path.display())))
}

/// Likewise for a component that is loaded already.
pub fn check_component(
    name: &str,
    built_for: &FrameworkInfo,
    ours: &FrameworkInfo,
    program: &str,
) -> Result<()> {
    compatible::check(ours, built_for, program)
        .map_err(|reason| Error::other(format!("{}/{name} {reason}", ours.name)))
}
