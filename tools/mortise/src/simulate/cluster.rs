//! The options that describe a modelled cluster, and the ranks' places in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use mortise_hardware::synthetic::Synthetic;
use mortise_hardware::topology::{Level, Topology};
use mortise_launcher::{Error, Result};
use mortise_simulator::{Link, Machine, Model, rng};

use crate::settings::failure;

const RANKS_PER_NODE: u32 = 16;

#[derive(Args, Clone)]
#[command(next_help_heading = "The cluster")]
pub struct Cluster {
    /// A shape such as flat, fat-tree:16x8, torus:16x16 or dragonfly:4x8x9, or a file of figures from
    /// `mortise calibrate`; give it twice for both
    #[arg(long, value_name = "SHAPE|FILE")]
    network: Vec<String>,
    /// The most ranks on a node [default: 16, or the cores of --synthetic-topology]
    #[arg(short = 'N', long = "npernode", value_parser = value_parser!(u32).range(1..))]
    pub ranks_per_node: Option<u32>,
    /// Fill each node in turn, deal ranks round the nodes, or shuffle them [default: slot]
    #[arg(long, value_enum)]
    map_by: Option<MapBy>,
    /// A file with the number of each rank's node
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ranks_per_node", "map_by"])]
    nodes: Option<PathBuf>,
    /// The levels of a node, such as "package:2 l3:4 core:8". Its ranks are bound to its cores in turn
    #[arg(long, value_name = "LEVELS")]
    synthetic_topology: Option<Synthetic>,
    /// Between nodes: LATENCY in ns, BANDWIDTH of a node in GB/s, OVERHEAD in ns [default: 1500,12.5,250]
    #[arg(long, value_name = "L,B,O", value_parser = link)]
    between: Option<Link>,
    /// The same inside a node, at any distance, with the bandwidth of one rank [default: 150,10,50]
    #[arg(long, value_name = "L,B,O", value_parser = link)]
    inside: Option<Link>,
    /// Delay each frame by up to so many percent of its latency [default: 5]
    #[arg(long, value_name = "PERCENT")]
    jitter: Option<u16>,
    /// Have each rank start late by up to TIME, such as 20us
    #[arg(long, value_name = "TIME", value_parser = skew)]
    skew: Option<Duration>,
    /// Chooses the data, the delays and any shuffle [default: 0]
    #[arg(long)]
    pub seed: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum MapBy {
    Slot,
    Node,
    Random,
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

fn skew(text: &str) -> Result<Duration, &'static str> {
    let time = mortise_mca::parse_duration(text).filter(|time| time.as_secs() <= 3600);
    let has_unit = text.trim() == "0" || text.trim_end().ends_with(char::is_alphabetic);
    time.filter(|_| has_unit).ok_or("write it like 20us or 1.5ms, up to an hour")
}

impl Cluster {
    /// These options, and for those that are not given the `common` ones.
    pub fn or(self, common: &Self) -> Self {
        let places = self.ranks_per_node.is_some() || self.map_by.is_some();
        Self {
            network: [&common.network[..], &self.network].concat(),
            ranks_per_node: self.ranks_per_node.or(common.ranks_per_node),
            map_by: self.map_by.or(common.map_by),
            nodes: self.nodes.or(common.nodes.clone().filter(|_| !places)),
            synthetic_topology: self.synthetic_topology.or(common.synthetic_topology.clone()),
            between: self.between.or(common.between),
            inside: self.inside.or(common.inside),
            jitter: self.jitter.or(common.jitter),
            skew: self.skew.or(common.skew),
            seed: self.seed.or(common.seed),
        }
    }

    /// Whether these options, in a variant, may put the ranks on another number of nodes.
    pub fn changes_nodes_of(&self, common: &Self) -> bool {
        self.ranks_per_node.is_some()
            || self.nodes.is_some()
            || self.synthetic_topology.is_some()
            || (self.map_by.is_some() && common.nodes.is_some())
    }

    pub fn model(&self) -> Result<Model> {
        let mut model = Model { seed: self.seed.unwrap_or(0), ..Model::default() };
        let is_file = |word: &&String| {
            let path = Path::new(word);
            path.is_file() || word.contains('/') || path.extension().is_some_and(|it| it == "toml")
        };
        let (files, shapes): (Vec<_>, Vec<_>) = self.network.iter().partition(is_file);
        for file in files {
            let unusable =
                |error: mortise_plugin::Error| failure(error.context(format!("cannot use {file}")));
            model.read(&read(file.as_ref())?).map_err(unusable)?;
        }
        model.shape = shapes.last().map_or(model.shape, |shape| shape.to_string());
        model.between = self.between.unwrap_or(model.between);
        model.jitter = self.jitter.map_or(model.jitter, |percent| f64::from(percent) / 100.0);
        if let Some(inside) = self.inside {
            (model.inside, model.levels) = (inside, Default::default());
        }
        Ok(model)
    }

    /// So many ranks in their places, over the default model.
    pub fn machine(&self, ranks: usize) -> Result<Machine> {
        let topology = self.synthetic_topology.as_ref().map(|it| (it, Topology::synthetic(it)));
        let cores = topology.as_ref().map(|(_, topology)| topology.objects(Level::Core));
        let nodes = match &self.nodes {
            Some(file) => listed_nodes(file, ranks)?,
            None => self.mapped(ranks as u32, cores.map_or(RANKS_PER_NODE, |it| it.len() as u32)),
        };
        let machine = Machine { skew: self.skew.unwrap_or_default(), ..Machine::new(nodes) };
        let Some(((levels, _), cores)) = topology.as_ref().zip(cores) else { return Ok(machine) };
        machine.bound_in(&levels.to_string(), |nth| cores[nth % cores.len()][0]).map_err(failure)
    }

    fn mapped(&self, ranks: u32, usual_per_node: u32) -> Vec<u32> {
        let per_node = self.ranks_per_node.unwrap_or(usual_per_node);
        let node = |rank| match self.map_by {
            Some(MapBy::Node) => rank % ranks.div_ceil(per_node),
            _ => rank / per_node,
        };
        let mut nodes: Vec<_> = (0..ranks).map(node).collect();
        if self.map_by == Some(MapBy::Random) {
            rng(self.seed.unwrap_or(0), []).shuffle(&mut nodes);
        }
        nodes
    }
}

/// Numbers with blanks, commas or semicolons between them; `#` starts a comment.
fn listed_nodes(file: &Path, ranks: usize) -> Result<Vec<u32>> {
    let (text, mut nodes) = (read(file)?, Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        let words = line.split('#').next().unwrap_or_default().split([',', ';']);
        for word in words.flat_map(str::split_whitespace) {
            let node = node_number(word).ok_or_else(|| {
                Error::new(format!("`{word}` is not the number of a node"))
                    .at(format!("{}, line {number}", file.display()))
                    .help("write whole numbers from 0 up, and `#` before any other text")
            })?;
            nodes.push(node);
        }
    }
    if nodes.len() != ranks {
        let error =
            Error::new(format!("{} names {} nodes for {ranks} ranks", file.display(), nodes.len()));
        return Err(error.help("give one number for each rank, in their order"));
    }
    Ok(nodes)
}

/// It may be quoted, or have an exponent as from `numpy.savetxt`. `1.000` could mean one or a thousand.
fn node_number(word: &str) -> Option<u32> {
    let number = word.trim_matches('"').parse::<f64>().ok()?;
    let is_ambiguous = word.contains('.') && !word.contains(['e', 'E']);
    let is_node = number.fract() == 0.0 && (0.0..f64::from(u32::MAX)).contains(&number);
    (is_node && !is_ambiguous).then_some(number as u32)
}

fn read(file: &Path) -> Result<String> {
    let unreadable = |cause| Error::new(format!("cannot read {}", file.display())).because(cause);
    mortise_mca::read_text(file).map_err(unreadable)
}
