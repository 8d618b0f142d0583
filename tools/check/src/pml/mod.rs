//! `pml`: MPI's rules for messages, with several ranks on one thread.

mod bytes;
pub mod moody;
mod rules;
mod traffic;

pub use bytes::{Bytes, content};
use mortise_abi::btl::Abilities;
use mortise_plugin::Result;
use mortise_runtime::local::{Job, Plan};
pub use traffic::exchange;

use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| Contract::list("traffic synchronous probe cancel"),
    dials,
    draws: 1,
    launch: |_| Launch::Alone,
    run,
};

/// The dials of [`traffic`].
pub(crate) const TRAFFIC: [Dial; 3] =
    [Dial("messages", "1 2 5 30 200"), Dial("longest", "40 1000 150000"), Dial::SEED];

fn dials(contract: &str) -> Vec<Dial> {
    // All but the first have tiny frames, and say "not now" at random.
    let btl = Dial("btl", "real moody moody_bulk moody_get");
    match contract {
        "traffic" => [&[Dial("ranks", "1 2 3 5"), btl][..], &TRAFFIC].concat(),
        _ => vec![Dial("ranks", "2"), btl, Dial("length", "1 0 1000 100000")],
    }
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let (ranks, mca) = (case.number("ranks"), harness.mca(&[])?);
    let (job, network) = match case.word("btl") {
        "real" => (Job::start(&Plan::new(mca, vec![0; ranks]))?, None),
        moody => {
            let abilities = match moody {
                "moody_bulk" => Abilities::BULK,
                "moody_get" => Abilities::GET | Abilities::PREFERS_GET,
                _ => Abilities::default(),
            };
            moody::job(ranks, abilities, mca).map(|(job, network)| (job, Some(network)))?
        }
    };
    let opened = job.ranks()[0].mca().opened();
    if !opened.iter().any(|(framework, name)| *framework == "pml" && harness.is_served_by(name)) {
        return Ok(harness.not_selected(&job.ranks()[0]));
    }
    match &*case.contract {
        "traffic" => traffic(&job, case),
        "synchronous" => rules::synchronous(&job, case.number("length"))?,
        "probe" => rules::probe(&job, case.number("length"))?,
        _ => rules::cancel(&job, case.number("length"))?,
    }
    let registered = network.map_or(0, |network| network.borrow().registrations);
    assert!(registered == 0, "it has left {registered} pieces of memory registered");
    Ok(Verdict::Passed)
}

pub(crate) fn traffic(job: &Job, case: &Case) {
    let longest = case.number("longest");
    let count = case.number("messages").min(2_000_000 / longest);
    exchange(job, case.number("seed") as u64, count, longest);
}

/// Runs all ranks until none has anything to do.
pub fn settle(job: &Job) -> Result<()> {
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for rank in 0..job.ranks().len() {
            moved |= job.step(rank)?;
        }
    }
    Ok(())
}
