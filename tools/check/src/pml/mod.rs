//! `pml`: MPI's rules for messages, with several ranks on one thread.

mod bytes;
mod message;
pub mod moody;
mod rules;
mod traffic;

pub use bytes::{Bytes, content};
use mortise_abi::btl::Abilities;
use mortise_plugin::Result;
use mortise_runtime::local::{Job, Plan};
use mortise_simulator::memory::Shape;
pub use traffic::exchange;

use crate::case::{Case, Dial};
use crate::data;
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Cost, Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| Contract::list("message lengths traffic flood synchronous probe cancel"),
    dials,
    cost,
    budget: 10_000_000,
    patience: 16,
    launches: |_| Launch::ALONE,
    run,
};

/// The dials of [`traffic`].
pub(crate) const TRAFFIC: [Dial; 3] = [
    Dial::number("messages", "1 2 5 30 200 1000", 1..=100_000),
    Dial::number("longest", "40 1000 20000 150000 2000000", 8..=data::MAX_BYTES),
    Dial::SEED,
];

fn dials(contract: &str) -> Vec<Dial> {
    let ranks = |words| Dial::number("ranks", words, 1..=64);
    let own = match contract {
        "message" => vec![
            Dial::choice("to", "another another itself"),
            data::COUNT,
            Dial::choice("send_type", Shape::NAMES),
            Dial::choice("receive_type", Shape::NAMES),
            Dial::choice("room", "exact exact more less none"),
            Dial::choice("first", "receive send probe"),
            Dial::choice("mode", "standard synchronous"),
            data::GUARD,
        ],
        "traffic" => [&[ranks("1 2 3 5 9 17")][..], &TRAFFIC].concat(),
        "lengths" => vec![Dial::choice("first", "receive send")],
        "flood" => vec![
            Dial::number("messages", "2 300 5000 70000", 1..=10_000_000),
            Dial::choice("first", "receive send"),
            Dial::choice("tags", "equal rising falling"),
        ],
        _ => vec![Dial::number("length", "1 0 1000 20000 100000 2000000", 0..=data::MAX_BYTES)],
    };
    // A moody btl has tiny frames, and says "not now" at random.
    [vec![Dial::choice("btl", "real real other_nodes moody moody_bulk moody_get")], own].concat()
}

fn cost(case: &Case) -> Option<Cost> {
    let is_moody = case.word("btl").starts_with("moody");
    let has_gaps =
        ["send_type", "receive_type"].iter().any(|it| !["", "plain"].contains(&case.word(it)));
    let own = match &*case.contract {
        "message" => case.number("count") / if is_moody || has_gaps { 20 } else { 300 },
        "lengths" => 60_000,
        "traffic" => traffic_cost(case),
        // A pml may search its queues from their start.
        "flood" if case.word("tags") == "falling" && case.number("messages") > 5000 => return None,
        "flood" => 3 * case.number("messages"),
        _ => case.number("length") / 20,
    };
    let ranks = case.number("ranks").max(3);
    Some(own + ranks * if is_moody { 200 } else { 700 + 50 * ranks })
}

pub(crate) fn traffic_cost(case: &Case) -> Cost {
    case.number("messages").max(1) * (20 + case.number("longest") / 100)
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let ranks = if case.contract == "traffic" { case.number("ranks") } else { 3 };
    let mca = harness.mca(&[])?;
    let (job, network) = match case.word("btl") {
        "real" => (Job::start(&Plan::new(mca, vec![0; ranks]))?, None),
        "other_nodes" => {
            (Job::start(&Plan::new(mca, (0..ranks as u32).map(|it| it % 4).collect()))?, None)
        }
        moody => {
            let abilities = match moody {
                "moody_bulk" => Abilities::BULK,
                "moody_get" => Abilities::GET | Abilities::PREFERS_GET,
                _ => Abilities::default(),
            };
            moody::job(ranks, abilities, mca).map(|(job, network)| (job, Some(network)))?
        }
    };
    if !harness.is_addon()
        && !harness.verdicts(&job.ranks()[0]).contains(&mortise_mca::Verdict::Chosen)
    {
        return Ok(harness.not_selected(&job.ranks()[0]));
    }
    match &*case.contract {
        "message" => message::one(&job, case)?,
        "lengths" => message::each_length(&job, case)?,
        "flood" => message::flood(&job, case)?,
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
    exchange(job, case.number("seed") as u64, case.number("messages"), case.number("longest"));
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
