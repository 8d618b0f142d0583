//! `cargo xtask`: what a developer does beyond `cargo build`.

#![forbid(unsafe_code)]

mod arm;
mod c_program;
mod checklist;
mod demo;
mod dist;
mod docs;
mod false_alarms;
mod fortran;
mod fuzz;
mod growth;
mod install;
mod instructions;
mod man;
mod mpi4py;
mod peers;
mod rdma;
mod simulator;
mod soak;
mod test;
mod tsan;
mod valgrind;
mod workspace;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::workspace::{Profile, Workspace};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build Mortise and lay it out as a tree that can be moved
    Install {
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
        #[arg(long, default_value = "release")]
        profile: Profile,
    },
    /// Build Mortise and pack that tree as a tarball
    Dist {
        /// Where to put it, instead of target/dist
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
        #[arg(long, default_value = "release")]
        profile: Profile,
    },
    /// Install under target/, then compile and run examples/heat.c
    Demo,
    /// Rewrite the pages under docs/ that are generated
    Docs,
    /// Install under target/ and run all tests
    Test {
        /// How to build the Mortise that jobs run on
        #[arg(long, default_value = "quick")]
        profile: Profile,
        /// Run only tests whose name contains this
        filter: Option<String>,
    },
    /// Fetch mpi4py's source into ~/.cache/mortise, and run its test suite
    Mpi4py {
        /// Test this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[arg(short = 'n', long, default_value = "2")]
        ranks: NonZeroUsize,
        /// Only these, such as test_rma
        modules: Vec<String>,
        /// Further options for mpirun
        #[arg(last = true)]
        options: Vec<String>,
    },
    /// Count how often `mortise compare` tells two identical variants of a real job apart
    FalseAlarms {
        /// Measure this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[arg(long, default_value = "100", value_parser = clap::value_parser!(u32).range(1..=10_000))]
        trials: u32,
        /// Of each variant in one trial, at most
        #[arg(long, default_value = "60")]
        runs: u32,
    },
    /// Compare a rank's memory with one and with ten million accumulates in an epoch
    Flood {
        /// Measure this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
    /// Time requests, attributes and info keys with 1,000 and with 100,000 of them alive
    Many {
        /// Measure this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
    /// Count the instructions of a small send, receive, allreduce and more, with callgrind
    Instructions {
        /// Measure this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
    /// Run jobs of mixed traffic over all transports, and kill a process in every other one
    Soak {
        /// Use this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[arg(long, default_value = "1000")]
        jobs: u64,
        /// The first job's seed; the others count up from it
        #[arg(long, default_value = "0")]
        seed: u64,
    },
    /// Make and free a million objects of each kind, and check that memory and descriptors stay flat
    Cycles {
        /// Use this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        /// Run only one in N of the cycles
        #[arg(long, value_name = "N", default_value = "1")]
        fraction: NonZeroUsize,
    },
    /// Run C programs with every rank under valgrind
    Valgrind {
        /// Use this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        /// By default, the tests of the C library
        sources: Vec<PathBuf>,
    },
    /// Run the threaded C tests under ThreadSanitizer
    Tsan {
        /// Take the launcher and the header from this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
    /// Install Open MPI, MPICH and Intel MPI in ~/.cache/mortise, and time Mortise beside them
    Peers(peers::Options),
    /// Run the kit and C tests over real verbs, on soft-RoCE in a virtual machine
    Rdma(rdma::Options),
    /// Build for AArch64, and run the kit and C tests under qemu-user
    Arm(arm::Options),
    /// Hold the simulator to SimGrid, to real runs or to its stated scale
    Simulator {
        /// Use this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[command(subcommand)]
        check: simulator::Check,
    },
    /// Fuzz every parser
    Fuzz {
        /// For each target
        #[arg(long, default_value = "15")]
        seconds: NonZeroU32,
        /// Run only this one
        target: Option<String>,
    },
    /// Compare the time and memory of a job on 32 and on 320 ranks
    Scaling {
        /// Measure this tree, instead of installing one under target/
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[arg(long, default_value = "5")]
        runs: NonZeroUsize,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    let workspace = Workspace::read()?;
    match task {
        Task::Install { prefix, profile } => install::run(&workspace, &prefix, profile),
        Task::Dist { output, profile } => dist::run(&workspace, profile, output),
        Task::Demo => demo::run(&workspace),
        Task::Docs => docs::run(&workspace),
        Task::Test { profile, filter } => test::run(&workspace, profile, filter.as_deref()),
        Task::Mpi4py { prefix, ranks, modules, options } => {
            let prefix = install::unless_given(&workspace, prefix, Profile::Quick)?;
            mpi4py::run(&prefix, ranks.get(), &options, &modules)
        }
        Task::FalseAlarms { prefix, trials, runs } => {
            false_alarms::run(&workspace, prefix, trials, runs)
        }
        Task::Flood { prefix } => growth::flood(&workspace, prefix),
        Task::Many { prefix } => growth::many(&workspace, prefix),
        Task::Instructions { prefix } => instructions::run(&workspace, prefix),
        Task::Soak { prefix, jobs, seed } => soak::run(&workspace, prefix, jobs, seed),
        Task::Cycles { prefix, fraction } => growth::cycles(&workspace, prefix, fraction.get()),
        Task::Valgrind { prefix, sources } => valgrind::run(&workspace, prefix, sources),
        Task::Tsan { prefix } => tsan::run(&workspace, prefix),
        Task::Peers(options) => peers::run(&workspace, options),
        Task::Rdma(options) => rdma::run(&workspace, options),
        Task::Arm(options) => arm::run(&workspace, options),
        Task::Simulator { prefix, check } => simulator::run(&workspace, prefix, check),
        Task::Fuzz { seconds, target } => fuzz::run(&workspace, seconds.get(), target.as_deref()),
        Task::Scaling { prefix, runs } => growth::scaling(&workspace, prefix, runs.get()),
    }
}
