//! `network`: any two nodes have a route of possible links, and a second run finds the same ones.

use std::collections::HashSet;

use mortise_mca::Overrides;
use mortise_network::{Framework, Link, NetworkRef, Site};
use mortise_plugin::{Error, Result};
use mortise_simulator::{ShapeRequest, rng};

use crate::case::{Case, Dial};
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

/// If there are more pairs of nodes, so many are drawn. That is all pairs of up to 65 nodes.
const MAX_PAIRS: usize = 65 * 64;

pub(crate) const SUITE: Suite = Suite {
    // Without arguments, and with sizes such as `4x8`. A component may take only one of the two.
    contracts: |_, _, _| {
        ["fitted", "sized"].map(|name| Contract { name: name.into(), required: false }).into()
    },
    dials: |contract| {
        Dial::applying([
            (true, Dial::number("nodes", "1..=33 48 64 65 128 257 1024", 1..=65_536).edge("1")),
            (contract == "sized", Dial::number("sizes", "1..=4", 1..=8)),
            (true, Dial::SEED),
        ])
    },
    cost: |case| Some(2000 + 5 * case.number("nodes").pow(2).min(MAX_PAIRS)),
    budget: 3_000_000,
    patience: 100,
    launches: |_| Launch::ALONE,
    run,
};

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let mca = harness.mca(&[])?;
    let candidates = mca.rank::<Framework>(&Overrides::default())?.candidates;
    let Some(own) = candidates.iter().find(|each| each.name() == harness.subject.name) else {
        return Ok(Verdict::Declined("the settings leave it out".into()));
    };
    let (nodes, arguments) = (case.number("nodes") as u32, sizes(case));
    let request = ShapeRequest { arguments: arguments.clone(), nodes };
    let open = || own.open(&Site::new(request.clone()));
    let network = match open() {
        // Which arguments it takes is its own affair.
        Err(reason) if reason.code() != Error::PANIC => {
            return Ok(Verdict::Declined(reason.summary()));
        }
        network => network?,
    };
    if network.nodes() < nodes {
        assert!(!arguments.is_empty(), "it has {} nodes for a job on {nodes}", network.nodes());
        return Ok(Verdict::Declined("its sizes do not multiply to its nodes".into()));
    }
    let colon = if arguments.is_empty() { "" } else { ":" };
    check_routes([&network, &open()?], case)
        .map_err(|error| error.context(format!("{}{colon}{arguments}", own.name())))?;
    Ok(Verdict::Passed)
}

/// A route may depend on the earlier ones, so a `twin` gets the same calls in the same order.
fn check_routes([network, twin]: [&NetworkRef; 2], case: &Case) -> Result<()> {
    let require = |holds: bool, fault: &dyn Fn() -> String| match holds {
        true => Ok(()),
        false => Err(Error::other(fault())),
    };
    let mut known = HashSet::new();
    for (from, to) in pairs(case) {
        let (route, mut crossed) = (network.route(from, to), HashSet::new());
        let place = || format!("the route from node {from} to node {to}");
        require(!route.is_empty(), &|| format!("{} has no link", place()))?;
        require(route == twin.route(from, to), &|| format!("{} differs between runs", place()))?;
        for number in route {
            require(crossed.insert(number), &|| format!("{} has link {number} twice", place()))?;
            if known.insert(number) {
                let [link, again] = [network, twin].map(|each| each.link(number));
                link.validate()?;
                require(!link.name.is_empty(), &|| format!("link {number} has no name"))?;
                require(is_same(&link, &again), &|| format!("link {number} differs between runs"))?;
            }
        }
    }
    Ok(())
}

fn is_same(one: &Link, other: &Link) -> bool {
    (&*one.name, one.bandwidth, one.hops) == (&*other.name, other.bandwidth, other.hops)
}

/// The arguments: sizes whose product is at least the case's nodes, or none.
fn sizes(case: &Case) -> String {
    let (mut left, mut random) = (case.number("nodes"), rng(case.number("seed") as u64, [0]));
    let size = |following: usize| {
        let size = if following == 0 { left } else { random.usize(1..=left.isqrt() + 1) };
        left = left.div_ceil(size);
        size.to_string()
    };
    Vec::from_iter((0..case.number("sizes")).rev().map(size)).join("x")
}

/// Pairs of different nodes, in any order.
fn pairs(case: &Case) -> Vec<(u32, u32)> {
    let (nodes, mut random) = (case.number("nodes") as u64, rng(case.number("seed") as u64, [1]));
    let count = nodes * (nodes - 1);
    let mut indices = match count <= MAX_PAIRS as u64 {
        true => Vec::from_iter(0..count),
        false => Vec::from_iter((0..MAX_PAIRS).map(|_| random.u64(..count))),
    };
    random.shuffle(&mut indices);
    let pair = |index: u64| {
        let (from, ahead) = (index % nodes, 1 + index / nodes);
        (from as u32, ((from + ahead) % nodes) as u32)
    };
    indices.into_iter().map(pair).collect()
}
