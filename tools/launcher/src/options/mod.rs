//! What the user asked of `mpirun`.

mod defaults;
mod directives;
mod hydra;
mod output;
mod parse;
mod policy;
mod table;
mod unsupported;
mod words;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use directives::Display;
use mortise_hardware::synthetic::Synthetic;
pub use output::{Files, Output, Tag};
pub use parse::exported;
pub use policy::{BindTo, Binding, MapBy, Mapper, PlacementOptions, RankBy};
use serde::{Deserialize, Serialize};
pub use table::{is_option, names};
pub use words::Words;

use crate::ranges::List;

/// The text of `mpirun --help`.
pub const HELP: &str = include_str!("help.txt");

/// A job's description. Parse it from a command line, then change whatever you like.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The parts of the job, in rank order. Parsing always gives at least one.
    pub apps: Vec<App>,
    /// `--mca NAME VALUE`. Ranks get these as `MORTISE_MCA_NAME`.
    pub mca: Vec<(String, String)>,
    /// Values from parameter files, which the launcher's own parameters fall back on.
    pub file_settings: Vec<(String, String)>,
    /// `--tune`. The launcher only carries these files; the caller makes ranks read them.
    pub tune: Vec<PathBuf>,
    /// `--plugin`, carried likewise.
    pub plugins: Vec<PathBuf>,
    /// Further files that ranks must see. A node whose own file at such a path is missing or
    /// different gets a private copy, and `MORTISE_*` and `OMPI_MCA_*` variables then name that.
    pub files: Vec<PathBuf>,
    /// `-x` in the first part: variables for all ranks.
    pub exports: Vec<(OsString, OsString)>,
    pub edits: Vec<Edit>,
    /// Whether ranks on other hosts get all our variables. By default they do if a scheduler or
    /// Hydra's options make their authors expect it.
    pub forward_environment: Option<bool>,
    /// For the parts that have no working directory of their own.
    pub wdir: Option<PathBuf>,
    /// Files to put into each part's working directory on each host.
    pub preload_files: Vec<PathBuf>,
    pub explain: bool,
    /// Have the ranks record their calls, for [`Outcome::profiles`](crate::Outcome::profiles).
    pub profile: bool,
    pub help: bool,
    pub version: bool,

    pub virtual_nodes: Option<usize>,
    /// A made-up machine that each node is taken for.
    pub synthetic_topology: Option<Synthetic>,
    /// That of the first part, which is the default for the others.
    pub placement: PlacementOptions,
    pub default_hostfile: Option<PathBuf>,
    /// As under Hydra, the listed hosts take turns until all ranks are placed.
    pub wrap_hosts: bool,
    /// `-ppn`: how many ranks a host takes in its turn; by default, its slots.
    pub ranks_in_turn: Option<usize>,
    /// The first part's `hosts` are also those of the parts that name none.
    pub share_hosts: bool,
    pub max_nodes: Option<usize>,
    pub universe: Universe,
    pub oversubscribe: bool,
    pub use_hwthreads: bool,
    pub report_bindings: bool,
    pub display: Display,
    /// Show the map, and start nothing.
    pub do_not_launch: bool,
    /// A file for our process id; `-` and `+` are standard output and error.
    pub report_pid: Option<PathBuf>,
    /// Likewise, for the host and the process id of each rank.
    pub report_processes: Option<PathBuf>,
    /// Of the options that have no effect.
    pub warnings: BTreeSet<String>,

    /// Where Mortise is installed on the other hosts; by default, where it is here.
    pub prefix: Option<PathBuf>,
    /// Find Mortise on the other hosts' `PATH`.
    pub no_prefix: bool,

    pub output: Output,
    pub stdin: Stdin,
    /// By default, `MPIEXEC_TIMEOUT`. Zero means none.
    pub timeout: Option<Duration>,
    pub report_state: bool,
    pub stack_traces: bool,
    /// Signal numbers; `None` is the default set.
    pub forward_signals: Option<Vec<i32>>,
    /// For a spawned job: where its parents wait. The caller then reports any failure.
    pub parent_port: Option<String>,
}

/// One program of a job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct App {
    /// The program and its arguments. Only running a job needs them.
    pub command: Vec<OsString>,
    pub ranks: Option<usize>,
    pub ranks_per_node: Option<usize>,
    /// The items of `--host`.
    pub hosts: Vec<String>,
    pub hostfile: Option<PathBuf>,
    pub wdir: Option<PathBuf>,
    /// `-x` in a later part: variables for this part alone.
    pub exports: Vec<(OsString, OsString)>,
    pub edits: Vec<Edit>,
    pub placement: PlacementOptions,
    /// Folders to look for the program in, before those of `PATH`.
    pub search_path: Option<OsString>,
    /// Carry the program to the hosts that lack it.
    pub preload_binary: bool,
}

/// A change to the variables that a rank would otherwise have on its host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// A name, or `PREFIX*`.
    Unset(OsString),
    Extend {
        name: OsString,
        separator: OsString,
        value: OsString,
        at_front: bool,
    },
}

/// What `MPI_UNIVERSE_SIZE` says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Universe {
    #[default]
    Slots,
    Unlimited,
    Size(usize),
}

/// Who reads the launcher's standard input.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Stdin {
    #[default]
    First,
    Ranks(List),
    All,
    Nobody,
}
