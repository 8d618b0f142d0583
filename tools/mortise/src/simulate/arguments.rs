//! The command line of `mortise simulate`.

use std::path::PathBuf;

use clap::{Parser, value_parser};
use mortise_launcher::{Error, Result};
use mortise_simulator::{Among, Arithmetic, Case, ELEMENT, Operation};
use mortise_trace::{MAX_BYTES, MAX_RANKS};

use super::setup::SetupOptions;

/// What a trace says for itself.
const CALL: [&str; 9] = [
    "collective",
    "ranks",
    "root",
    "in_place",
    "non_commutative",
    "mixed_types",
    "uneven",
    "inter",
    "grid",
];

const EXAMPLES: &str =
    "SIZE is what rules measure: the vector of a bcast or a reduction, else all of one
rank's blocks together. It is rounded up to whole 4-byte elements in each block.

Examples:
  mortise simulate -n 4096 allreduce 1KiB
  mortise simulate -n 512 --map-by node --mca coll ^han ibcast 1KiB 1MiB
  mortise simulate -n 64 -N 1 --sweep coll_tuned_allreduce_algorithm allreduce 8 64KiB
  mortise simulate -n 33 --plugin ./libmca_coll_mine.so --non-commutative allreduce 4KiB
  mortise simulate -n 4096 -N 1 --network torus:64x64 --no-payloads allreduce 32MiB
  mortise simulate --replay trace -N 8 --network fat-tree:16x8,oversubscription=2";

/// Runs a collective, or a recorded program, with the real components over a modelled network.
#[derive(Parser)]
#[command(bin_name = "mortise simulate", after_help = EXAMPLES)]
pub struct Arguments {
    /// A name such as bcast, ibcast or bcast_init
    #[arg(required_unless_present = "replay")]
    collective: Option<String>,
    /// Sizes such as 4096, 8k or 1MiB
    #[arg(value_name = "SIZE", default_value = "8", value_parser = size)]
    sizes: Vec<usize>,
    /// Number of ranks
    #[arg(short = 'n', long = "np", default_value_t = 64, value_parser = value_parser!(u32).range(1..=MAX_RANKS.into()))]
    ranks: u32,
    /// Only model the time: check no results, and keep no data
    #[arg(long)]
    pub no_payloads: bool,
    /// Run the program that `mortise record` has written to DIR
    #[arg(long, value_name = "DIR", conflicts_with_all = CALL)]
    pub replay: Option<PathBuf>,
    /// Write a replay's calls to FILE, for Perfetto
    #[arg(long, value_name = "FILE", conflicts_with_all = ["collective", "sweep"])]
    pub timeline: Option<PathBuf>,
    /// Run once for each value of a parameter; NAME=A,B,C lists them
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub sweep: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub setup: SetupOptions,

    /// The root's rank
    #[arg(long, default_value_t = 0, help_heading = "The call")]
    root: usize,
    /// Use MPI_IN_PLACE
    #[arg(long, help_heading = "The call")]
    in_place: bool,
    /// Reduce with an operation whose operands must keep their order
    #[arg(long, help_heading = "The call")]
    non_commutative: bool,
    /// Give each rank its own datatype of the same signature
    #[arg(long, help_heading = "The call")]
    mixed_types: bool,
    /// Give the blocks of a v or w form different counts
    #[arg(long, help_heading = "The call")]
    uneven: bool,
    /// Run on an intercommunicator between the first RANKS ranks and the rest
    #[arg(long, value_name = "RANKS", help_heading = "The call")]
    inter: Option<usize>,
    /// The periodic grid of a neighbourhood collective, such as 8x8; by default a ring
    #[arg(long, value_delimiter = 'x', conflicts_with = "inter", help_heading = "The call")]
    grid: Vec<usize>,
}

fn size(text: &str) -> Result<usize, &'static str> {
    let size = mortise_mca::parse_size(text).filter(|size| *size as u64 <= MAX_BYTES);
    size.ok_or("write it like 4096, 8k or 1MiB, up to 1TiB")
}

impl Arguments {
    pub fn ranks(&self) -> usize {
        self.ranks as usize
    }

    /// The names of the swept parameters, if there are any.
    pub fn swept(&self) -> Option<String> {
        let names = self.sweep.iter().filter_map(|sweep| sweep.split('=').next());
        Some(Vec::from_iter(names).join(",")).filter(|names| !names.is_empty())
    }

    /// One for each size.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let (operation, form) =
            crate::explain::collective(self.collective.as_deref().unwrap_or_default())?;
        if !self.grid.is_empty() && operation < Operation::NEIGHBOR_ALLGATHER {
            return Err(Error::usage(format!("`--grid` has no meaning for {operation}"))
                .help("name a neighbourhood collective, or shape the network with `--network`"));
        }
        let grid = if self.grid.is_empty() { &[self.ranks()] } else { &self.grid[..] };
        let among = match self.inter {
            Some(split) => Among::TwoGroups(split),
            None if operation < Operation::NEIGHBOR_ALLGATHER => Among::World,
            None => Among::Grid(grid.iter().map(|&length| (length, true)).collect()),
        };
        let case = Case {
            uneven: self.uneven,
            root: self.root,
            in_place: self.in_place,
            form,
            arithmetic: if self.non_commutative {
                Arithmetic::NonCommutative
            } else {
                Arithmetic::Sum
            },
            mixed_types: self.mixed_types,
            among,
            seed: self.setup.cluster.seed.unwrap_or(0),
            ..Case::new(operation, 0)
        };
        if operation == Operation::BARRIER {
            return Ok(vec![case]);
        }
        let unit = ELEMENT * case.blocks(self.ranks());
        Ok(self
            .sizes
            .iter()
            .map(|size| Case { count: size.div_ceil(unit), ..case.clone() })
            .collect())
    }
}
