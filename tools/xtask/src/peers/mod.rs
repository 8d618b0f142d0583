//! `cargo xtask peers`: times Mortise beside Open MPI, MPICH and Intel MPI.

mod calls;
mod libraries;
mod programs;
mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use crate::c_program::CProgram;
use crate::workspace::{Workspace, cache};

#[derive(clap::Args)]
pub struct Options {
    /// Measure this tree, instead of installing one under target/
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// How often each library runs each job
    #[arg(long, default_value = "7")]
    rounds: NonZeroUsize,
    /// Only these settings
    #[arg(long, value_delimiter = ',')]
    only: Vec<calls::Setting>,
    /// Print every point, and not only the losses
    #[arg(long)]
    all: bool,
    /// Time real programs, and not single calls
    #[arg(long, conflicts_with_all = ["only", "all", "rounds"])]
    programs: bool,
    /// Only these families or kinds of tools/xtask/benchmark, or these programs
    names: Vec<String>,
}

pub fn run(workspace: &Workspace, options: Options) -> Result<()> {
    let prefix = CProgram::tree(workspace, options.prefix)?;
    let home = cache("peers")?;
    if options.programs {
        return programs::compare(workspace, &prefix, &home, &options.names);
    }
    let libraries = libraries::install(&home, prefix)?;
    let jobs = calls::jobs(&options.only, &options.names);
    let batches = calls::measure(workspace, &libraries, &jobs, options.rounds.get())?;
    table::print(&libraries, &batches, options.all)
}
