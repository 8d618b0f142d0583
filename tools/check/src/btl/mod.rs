//! `btl`: what every transport promises, with several of its modules on one thread.
//!
//! Each function that takes a [`Rig`] checks one rule of the contract, and panics if it is broken.

mod bulk;
mod frames;
mod remote;
mod rig;

pub use bulk::{bulk_between_layouts, bulk_crossing_frames};
pub(crate) use frames::telling_lengths;
pub use frames::{back_pressure, flushed_frames_arrive_alone, frames_in_order};
use mortise_abi::btl::Abilities;
use mortise_plugin::Result;
use mortise_runtime::local::{Job, Plan};
pub use remote::{atomics_flood, each_atomic, put_and_get};
pub use rig::{Rank, Rig, done, pattern, peer, whole};

use crate::case::{Case, Dial};
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Cost, Launch, Suite};
use crate::{data, pml};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| {
        Contract::list(
            "frames lengths back_pressure flush bulk bulk_crossing put_get atomics messages",
        )
    },
    dials,
    cost,
    budget: 12_000_000,
    patience: 16,
    launches: |_| Launch::ALONE,
    run,
};

/// What a frame's `longest` is taken for in an estimate.
const USUAL_FRAME: usize = 64 << 10;

fn dials(contract: &str) -> Vec<Dial> {
    let length = |words| Dial::number("length", words, 0..=data::MAX_BYTES);
    let own = match contract {
        "frames" => vec![
            Dial::number("frames", "1 2 8 120 300 5000 70000", 1..=100_000_000),
            length("1 0 8 64 500 2049 longest mixed mixed"),
        ],
        "back_pressure" | "flush" => vec![length("longest 0 1 100 2049 10000")],
        "bulk" | "put_get" => vec![length(
            "1 0 2 7 8 64 1000 4KiB 5000 32KiB 64KiB 70000 256KiB 1MiB 1500007 4194307 17MiB",
        )],
        "messages" => pml::TRAFFIC.into(),
        _ => Vec::new(),
    };
    let has_many = ["frames", "bulk_crossing", "atomics", "messages"].contains(&contract);
    let ranks = Dial::number("ranks", if has_many { "2 3 4 5 9 17" } else { "2 3" }, 2..=64);
    [vec![Dial::choice("peers", "same_node other_nodes itself"), ranks], own].concat()
}

fn cost(case: &Case) -> Option<Cost> {
    let ranks = case.number("ranks").max(2);
    let is_named = ["longest", "mixed"].contains(&case.word("length"));
    let len = if is_named { USUAL_FRAME } else { case.number("length") };
    let own = match &*case.contract {
        _ if case.word("peers") == "itself" && ranks > 2 => return None,
        "frames" => (ranks * (ranks - 1) * case.number("frames")).saturating_mul(2 + len / 500),
        "lengths" => 30_000 * ranks,
        "back_pressure" => 50_000,
        "bulk" => len / 70,
        "bulk_crossing" => 12_000 * ranks,
        "atomics" => 10_000 * ranks,
        "messages" => pml::traffic_cost(case),
        _ => len / 100,
    };
    Some(own.saturating_add(1500 * ranks + 100 * ranks * ranks))
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let ranks = 0..case.number("ranks") as u32;
    let nodes = match case.word("peers") {
        "itself" => vec![0],
        "same_node" => ranks.map(|_| 0).collect(),
        _ => ranks.collect(),
    };
    let (last, is_apart) = (nodes.len() - 1, case.word("peers") == "other_nodes");
    // A pml with a network of its own would go around the btl.
    let job = Job::start(&Plan::new(harness.mca(&[("pml_base_preference", "ob1")])?, nodes))?;
    if !harness.is_served_by(&job.ranks()[0].transport_to(peer(last))?) {
        return Ok(harness.not_selected(&job.ranks()[0]));
    }
    if case.contract == "messages" {
        pml::traffic(&job, case);
        return Ok(Verdict::Passed);
    }
    let rig = &mut Rig::of_job(&job, is_apart)?;
    rig.patience = harness.setup.timeout / 2;
    let limits = rig.btl(0, last).limits();
    let needs = match &*case.contract {
        "bulk" | "bulk_crossing" => Abilities::BULK,
        "atomics" => Abilities::ATOMICS,
        "put_get" if limits.abilities.has(Abilities::PUT) => Abilities::PUT,
        "put_get" if limits.abilities.has(Abilities::PULL) => Abilities::PULL,
        "put_get" => Abilities::GET,
        _ => Abilities::default(),
    };
    if !limits.abilities.has(needs) {
        return Ok(Verdict::NotOffered);
    }
    let (len, longest) = (case.number("length"), limits.max_frame);
    let frames = match case.word("length") {
        "mixed" => vec![0, 1, 64, longest, 2049.min(longest), 8, longest / 2, 127],
        "longest" => vec![longest],
        _ => vec![len.min(longest)],
    };
    match &*case.contract {
        "frames" => {
            // The estimate did not know how long a frame can be.
            let excess = frames.iter().max().map_or(1, |len| len.div_ceil(USUAL_FRAME).max(1));
            frames_in_order(rig, case.number("frames").div_ceil(excess), &frames);
        }
        "lengths" => {
            let lengths = telling_lengths(longest);
            frames_in_order(rig, lengths.len(), &lengths);
        }
        "back_pressure" => _ = back_pressure(rig, frames[0]),
        "flush" => flushed_frames_arrive_alone(rig, frames[0]),
        "bulk" => bulk_between_layouts(rig, len),
        "bulk_crossing" => bulk_crossing_frames(rig),
        "put_get" => {
            if put_and_get(rig, len).is_err() {
                // A btl may do without them where memory is closed to it.
                return Ok(Verdict::NotOffered);
            }
        }
        _ => {
            each_atomic(rig);
            atomics_flood(rig);
        }
    }
    Ok(Verdict::Passed)
}
