//! `addon`: with the add-on in between, the other frameworks must keep their contracts.

use mortise_mca::Mca;
use mortise_plugin::Result;

use crate::case::{Case, Dial};
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Cost, Launch, Suite};

pub(crate) const SUITE: Suite =
    Suite { contracts, dials, cost, budget: 12_000_000, patience: 24, launches, run };

fn contracts(mca: &Mca, _: &str, _: &str) -> Vec<Contract> {
    let mut all = Vec::new();
    for framework in ["coll", "btl", "pml", "osc", "io"] {
        let own = (suite(framework).contracts)(mca, framework, "").into_iter();
        all.extend(own.map(|each| Contract { name: format!("{framework}/{}", each.name), ..each }));
    }
    all
}

fn suite(framework: &str) -> &'static Suite {
    Suite::of(framework).expect("`contracts` names only those that exist")
}

/// The suite that a contract is borrowed from, and its name there.
fn split(contract: &str) -> (&'static Suite, &str) {
    let (framework, name) = contract.split_once('/').unwrap_or_default();
    (suite(framework), name)
}

fn dials(contract: &str) -> Vec<Dial> {
    let (suite, name) = split(contract);
    (suite.dials)(name)
}

fn launches(contract: &str) -> &'static [Launch] {
    let (suite, name) = split(contract);
    let all = (suite.launches)(name);
    if all == Launch::ALONE {
        all
    } else {
        &[Launch::Job { ranks: 3, nodes: 1 }, Launch::Job { ranks: 4, nodes: 2 }]
    }
}

/// The case as its own suite knows it.
fn borrowed(case: &Case) -> (&'static Suite, Case) {
    let ((suite, name), mut borrowed) = (split(&case.contract), case.clone());
    borrowed.contract = name.to_owned();
    // An add-on may wait for time to pass, and a modelled clock stands still meanwhile.
    borrowed.set("network", "real");
    (suite, borrowed)
}

fn cost(case: &Case) -> Option<Cost> {
    /// An add-on may cut frames small, or delay them.
    const SLOWDOWN: Cost = 2;
    let (suite, case) = borrowed(case);
    Some(SLOWDOWN * (suite.cost)(&case)?)
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let (suite, case) = borrowed(case);
    (suite.run)(harness, &case)
}
