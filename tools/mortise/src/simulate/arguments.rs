//! The command line of `mortise simulate`.

use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};
use mortise_launcher::Result;
use mortise_simulator::{Among, Arithmetic, Case, ELEMENT, Link, Machine, Model, Operation};

use crate::arguments::SettingOptions;

const EXAMPLES: &str =
    "SIZE is what rules measure: the vector of a bcast or a reduction, else all of one
rank's blocks together. It is rounded up to whole 4-byte elements in each block.

Examples:
  mortise simulate -n 4096 allreduce 1KiB
  mortise simulate -n 512 --map-by node --mca coll ^han ibcast 1KiB 1MiB
  mortise simulate -n 64 -N 1 --sweep coll_tuned_allreduce_algorithm allreduce 8 64KiB
  mortise simulate -n 33 --plugin ./libmca_coll_mine.so --non-commutative allreduce 4KiB";

/// Runs a collective with the real components over a modelled network, and checks its results.
#[derive(Parser)]
#[command(bin_name = "mortise simulate", after_help = EXAMPLES)]
pub struct Arguments {
    /// A name such as bcast, ibcast or bcast_init
    collective: String,
    /// Sizes such as 4096, 8k or 1MiB
    #[arg(value_name = "SIZE", default_value = "8", value_parser = size)]
    sizes: Vec<usize>,
    /// Number of ranks
    #[arg(short = 'n', long = "np", default_value_t = 64, value_parser = value_parser!(u32).range(1..))]
    ranks: u32,
    /// The most ranks on a node
    #[arg(short = 'N', long = "npernode", default_value_t = 16, value_parser = value_parser!(u32).range(1..))]
    ranks_per_node: u32,
    /// Fill each node in turn, or deal ranks round the nodes
    #[arg(long, value_enum, default_value_t = MapBy::Slot)]
    map_by: MapBy,
    #[command(flatten)]
    pub settings: SettingOptions,
    /// Run once for each value of a parameter that has a list of them
    #[arg(long, value_name = "NAME")]
    pub sweep: Option<String>,
    /// Chooses the data and the order of delivery
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,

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

    /// Between nodes: LATENCY in ns, BANDWIDTH of a node in GB/s, OVERHEAD in ns [default: 1500,12.5,250]
    #[arg(long, value_name = "L,B,O", value_parser = link, help_heading = "The model")]
    between: Option<Link>,
    /// The same inside a node, with the bandwidth of one rank [default: 150,10,50]
    #[arg(long, value_name = "L,B,O", value_parser = link, help_heading = "The model")]
    inside: Option<Link>,
    /// Delay each frame by up to so many percent of its latency
    #[arg(long, value_name = "PERCENT", default_value_t = 5, help_heading = "The model")]
    jitter: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum MapBy {
    Slot,
    Node,
}

fn size(text: &str) -> Result<usize, &'static str> {
    mortise_mca::parse_size(text).ok_or("write it like 4096, 8k or 1MiB")
}

fn link(text: &str) -> Result<Link, &'static str> {
    let numbers: Vec<f64> =
        text.split(',').map(|word| word.trim().parse().unwrap_or(-1.0)).collect();
    let time = |nanoseconds: f64| Duration::from_nanos(nanoseconds as u64);
    match numbers[..] {
        [latency @ 0.0..=1e9, bandwidth @ 1e-4..=1e6, overhead @ 0.0..=1e9] => Ok(Link {
            latency: time(latency),
            bandwidth: bandwidth * 1e9,
            overhead: time(overhead),
        }),
        _ => Err("write nanoseconds, GB/s and nanoseconds, like 1500,12.5,250"),
    }
}

impl Arguments {
    pub fn ranks(&self) -> usize {
        self.ranks as usize
    }

    pub fn nodes(&self) -> u32 {
        self.ranks.div_ceil(self.ranks_per_node)
    }

    pub fn machine(&self) -> Machine {
        let node = |rank| match self.map_by {
            MapBy::Slot => rank / self.ranks_per_node,
            MapBy::Node => rank % self.nodes(),
        };
        let usual = Model::default();
        Machine::new((0..self.ranks).map(node)).over(Model {
            inside: self.inside.unwrap_or(usual.inside),
            between: self.between.unwrap_or(usual.between),
            jitter: f64::from(self.jitter) / 100.0,
            seed: self.seed,
            ..usual
        })
    }

    /// One for each size.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let (operation, form) = crate::explain::collective(&self.collective)?;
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
            seed: self.seed,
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
