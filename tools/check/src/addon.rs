//! `addon`: with the add-on in between, the other frameworks must keep their contracts.

use mortise_mca::Mca;
use mortise_plugin::Result;

use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite = Suite { contracts, dials, draws: 2, launch, run };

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

fn launch(case: &Case) -> Launch {
    (split(&case.contract).0.launch)(case)
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let ((suite, name), mut borrowed) = (split(&case.contract), case.clone());
    borrowed.contract = name.to_owned();
    (suite.run)(harness, &borrowed)
}
