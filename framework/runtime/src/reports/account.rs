//! What really ran, for `mpirun --explain`.

use std::collections::{BTreeMap, BTreeSet};

use mortise_abi::Peer;
use mortise_link::{Report, env};
use mortise_mca::Verdict;
use serde::{Deserialize, Serialize};

use crate::lifecycle::runtime::Runtime;
use crate::process::launcher;
use crate::process::single_instance::own_file;
use crate::progress::selection::Reason;

/// The topic of the data that carries an [`Account`] to the launcher.
pub const TOPIC: &str = env::EXPLAIN;

/// What one rank ran, or several together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// How many ranks it covers.
    pub ranks: usize,
    /// The name of each library or program that held a rank's runtime, which tells the ABI.
    pub libraries: BTreeSet<String>,
    /// Each component that was opened, as `framework/name`.
    pub opened: BTreeSet<String>,
    /// Those of them that came from a plugin, each with its file. Nodes may differ in that.
    pub files: BTreeSet<[String; 2]>,
    /// Why a component, as `framework/name`, was passed over at the start.
    pub passed_over: BTreeMap<String, String>,
    /// For each class of peers and each btl, how often a rank contacted such a peer through it.
    pub routes: BTreeMap<Distance, BTreeMap<String, usize>>,
    /// Sorted, with the steps of other collectives last.
    pub collectives: Vec<(Algorithm, Calls)>,
    /// For each collective operation, sizes that stand for those of its calls.
    pub sizes: BTreeMap<String, BTreeSet<usize>>,
    /// Each predefined reduction that was used: its operation, datatype and op component.
    pub kernels: BTreeSet<[String; 3]>,
    /// The counters that moved, summed over the ranks.
    pub counters: BTreeMap<String, u64>,
}

/// A class of peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Distance {
    Itself,
    SameNode,
    OtherNode,
}

/// An algorithm that ran, and why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Algorithm {
    /// It ran as a step of another collective.
    pub nested: bool,
    pub operation: String,
    pub component: String,
    pub name: String,
    pub reason: Reason,
}

/// How much an algorithm ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calls {
    /// On the rank that made the most.
    pub count: u64,
    /// The least and the most bytes of a call, as rules measure them.
    pub bytes: (usize, usize),
}

impl Account {
    /// Reads what a rank sent under [`TOPIC`].
    pub fn decode(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok()
    }

    /// Adds the account of other ranks.
    pub fn merge(&mut self, other: Self) {
        self.ranks += other.ranks;
        self.libraries.extend(other.libraries);
        self.opened.extend(other.opened);
        self.files.extend(other.files);
        self.kernels.extend(other.kernels);
        self.passed_over.extend(other.passed_over);
        for (distance, btls) in other.routes {
            for (btl, count) in btls {
                *self.routes.entry(distance).or_default().entry(btl).or_default() += count;
            }
        }
        for (algorithm, more) in other.collectives {
            match self.collectives.binary_search_by(|(known, _)| known.cmp(&algorithm)) {
                Ok(at) => {
                    let Calls { count, bytes: (least, most) } = self.collectives[at].1;
                    let bytes = (least.min(more.bytes.0), most.max(more.bytes.1));
                    self.collectives[at].1 = Calls { count: count.max(more.count), bytes };
                }
                Err(at) => self.collectives.insert(at, (algorithm, more)),
            }
        }
        for (operation, sizes) in other.sizes {
            self.sizes.entry(operation).or_default().extend(sizes);
        }
        for (name, total) in other.counters {
            let sum = self.counters.entry(name).or_default();
            *sum = sum.wrapping_add(total);
        }
    }
}

impl Runtime {
    /// The class of `peer`, as this rank sees it.
    pub fn distance_to(&self, peer: Peer) -> Distance {
        match peer {
            _ if peer == self.me() => Distance::Itself,
            _ if self.node_of(peer) == self.node_of(self.me()) => Distance::SameNode,
            _ => Distance::OtherNode,
        }
    }

    /// What this rank has run so far.
    pub fn account(&self) -> Account {
        let mut account = Account { ranks: 1, ..Account::default() };
        let library = own_file().and_then(|file| Some(file.file_name()?.display().to_string()));
        account.libraries.extend(library);
        // A pml that some rank lacked has been opened, and then given up.
        let pml = self.engine.opened().pml_name.borrow().clone();
        let is_in_use = |(framework, name): &(&str, String)| *framework != "pml" || *name == pml;
        for (framework, name) in self.mca().opened().into_iter().filter(is_in_use) {
            let (component, file) =
                (format!("{framework}/{name}"), self.mca().file_of(framework, &name));
            account.files.extend(file.map(|file| [component.clone(), file.display().to_string()]));
            account.opened.insert(component);
        }
        for record in self.records() {
            let passed_over = record.bids.iter().filter(|bid| bid.verdict != Verdict::Chosen);
            account.passed_over.extend(passed_over.map(|bid| {
                (format!("{}/{}", record.framework, bid.name), bid.verdict.to_string())
            }));
        }
        for (peer, btl) in self.contacts() {
            *account.routes.entry(self.distance_to(peer)).or_default().entry(btl).or_default() += 1;
        }
        for usage in self.collectives_run() {
            if !usage.nested {
                account.sizes.entry(usage.operation.to_string()).or_default().extend(usage.sizes);
            }
            let algorithm = Algorithm {
                nested: usage.nested,
                operation: usage.operation.to_string(),
                component: usage.component,
                name: usage.algorithm,
                reason: usage.reason,
            };
            account.collectives.push((algorithm, Calls { count: usage.calls, bytes: usage.bytes }));
        }
        account.collectives.sort_by(|a, b| a.0.cmp(&b.0));
        for (op, element, component) in self.engine.kernels.chosen.borrow().iter() {
            account.kernels.insert([op.name(), element.name(), component].map(String::from));
        }
        let totals = self.mca().counters().into_iter().map(|each| (each.name, each.counter.get()));
        account.counters = totals.filter(|(_, total)| *total > 0).collect();
        account
    }

    /// Sends the account to a launcher that has asked for it.
    pub(crate) fn report_account(&self) {
        if std::env::var_os(env::EXPLAIN).is_some()
            && let Ok(body) = serde_json::to_string(&self.account())
        {
            launcher::to_launcher(&Report::Data { topic: TOPIC.into(), body });
        }
    }
}
