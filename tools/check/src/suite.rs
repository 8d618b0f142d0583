//! What a framework's suite gives the kit.

use mortise_mca::Mca;
use mortise_plugin::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::case::{Case, Dial};
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::{addon, btl, coll, io, network, op, osc, pmi, pml, topo};

/// An estimate of a time, in microseconds.
pub(crate) type Cost = usize;

pub(crate) struct Suite {
    /// Those of the component that has this framework and name.
    pub contracts: fn(&Mca, &str, &str) -> Vec<Contract>,
    /// Those of a contract, in the order in which they are best shrunk.
    pub dials: fn(&str) -> Vec<Dial>,
    /// What a case takes; `None` if its values do not go together. It takes a dial that is not set
    /// for one with a cheap value that fits.
    pub cost: fn(&Case) -> Option<Cost>,
    /// What all cases of one component may take together.
    pub budget: Cost,
    /// How many cases of a contract are tried before it is taken to decline them all.
    pub patience: usize,
    /// The processes that a contract's cases run in.
    pub launches: fn(&str) -> &'static [Launch],
    /// Runs in each process. It fails or panics if the contract is broken.
    pub run: fn(&Harness<'_>, &Case) -> Result<Verdict>,
}

impl Suite {
    pub fn of(framework: &str) -> Result<&'static Self> {
        Ok(match framework {
            "addon" => &addon::SUITE,
            "btl" => &btl::SUITE,
            "coll" => &coll::SUITE,
            "io" | "fs" | "fbtl" | "fcoll" | "sharedfp" => &io::SUITE,
            "network" => &network::SUITE,
            "op" => &op::SUITE,
            "osc" => &osc::SUITE,
            "pmi" => &pmi::SUITE,
            "pml" => &pml::SUITE,
            "topo" => &topo::SUITE,
            _ => return Err(Error::other(format!("the kit has no contract for `{framework}`"))),
        })
    }

    /// The processes that run one case.
    pub fn launch(&self, case: &Case) -> Launch {
        match case.number("ranks") {
            ranks if ranks > 0 && (self.launches)(&case.contract) != Launch::ALONE => {
                Launch::Job { ranks, nodes: case.number("nodes").clamp(1, ranks) }
            }
            _ => Launch::Alone,
        }
    }
}

/// The processes that run a case.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Launch {
    /// One, without a launcher. Any ranks share its thread.
    Alone,
    /// A real job, on virtual nodes if there are several.
    Job { ranks: usize, nodes: usize },
}

impl Launch {
    pub const ALONE: &[Self] = &[Self::Alone];

    pub const JOBS: &[Self] = &[
        Self::Job { ranks: 1, nodes: 1 },
        Self::Job { ranks: 2, nodes: 1 },
        Self::Job { ranks: 2, nodes: 2 },
        Self::Job { ranks: 3, nodes: 1 },
        Self::Job { ranks: 4, nodes: 2 },
        Self::Job { ranks: 7, nodes: 3 },
        Self::Job { ranks: 9, nodes: 1 },
    ];

    /// The dials of a job.
    pub const DIALS: [Dial; 3] = [
        Dial::number("ranks", "1..=9", 1..=256),
        Dial::number("nodes", "1..=3", 1..=256),
        Dial::choice("communicator", "world world reversed split"),
    ];

    /// The values that a job gives to its dials.
    pub fn fixed_dials(self) -> Vec<(&'static str, String)> {
        match self {
            Self::Alone => Vec::new(),
            Self::Job { ranks, nodes } => {
                vec![("ranks", ranks.to_string()), ("nodes", nodes.to_string())]
            }
        }
    }
}
