//! What the subcommands that `clap` reads have in common.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser};
use mortise_launcher::Options;

/// The options of mpirun that give settings.
#[derive(Args)]
pub struct SettingOptions {
    /// Set a parameter, as for mpirun
    #[arg(long, alias = "gmca", num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<String>,
    /// Read parameters from files, as for mpirun
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    tune: Vec<PathBuf>,
    /// Load a component from FILE, as for mpirun
    #[arg(long, value_name = "FILE")]
    plugin: Vec<PathBuf>,
}

impl SettingOptions {
    /// As mpirun would have them.
    pub fn options(&self) -> Options {
        let (mca, tune, plugins) = (pairs(&self.mca), self.tune.clone(), self.plugin.clone());
        Options { mca, tune, plugins, ..Options::default() }
    }
}

/// The names and values of all `--mca` options, which `clap` gives as one list.
pub fn pairs(words: &[String]) -> Vec<(String, String)> {
    words.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

/// Reads a subcommand's arguments, or exits. As in Open MPI, the long options in `one_dash` may
/// also be written that way.
pub fn parse<T: Parser>(arguments: Vec<OsString>, one_dash: &[&str]) -> T {
    let dashed = |word: OsString| match word.to_str() {
        Some(option) if one_dash.contains(&option) => OsString::from(format!("-{option}")),
        _ => word,
    };
    T::parse_from([OsString::from("mortise")].into_iter().chain(arguments.into_iter().map(dashed)))
}
