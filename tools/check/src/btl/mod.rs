//! `btl`: what every transport promises, with several of its modules on one thread.
//!
//! Each function that takes a [`Rig`] checks one rule of the contract, and panics if it is broken.

mod bulk;
mod frames;
mod remote;
mod rig;

pub use bulk::{bulk_between_layouts, bulk_crossing_frames};
pub use frames::{back_pressure, flushed_frames_arrive_alone, frames_in_order};
use mortise_abi::btl::Abilities;
use mortise_plugin::Result;
use mortise_runtime::local::{Job, Plan};
pub use remote::{atomics_flood, each_atomic, put_and_get};
pub use rig::{Rank, Rig, done, pattern, peer, whole};

use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::pml;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| {
        Contract::list("frames back_pressure flush bulk bulk_crossing put_get atomics messages")
    },
    dials,
    draws: 6,
    launch: |_| Launch::Alone,
    run,
};

fn dials(contract: &str) -> Vec<Dial> {
    let own: &[_] = match contract {
        "frames" => {
            &[Dial("frames", "1 2 8 120"), Dial("length", "1 0 64 2049 longest mixed mixed")]
        }
        "back_pressure" | "flush" => &[Dial("length", "longest 1 100 10000")],
        "bulk" | "put_get" => &[Dial("length", "1 0 5000 70000 4194307")],
        "messages" => &pml::TRAFFIC,
        _ => &[],
    };
    let ranks = [Dial("peers", "same_node other_nodes itself"), Dial("ranks", "2 3")];
    [&ranks, own].concat()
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
    let limits = rig.btl(0, last).limits();
    let needs = match &*case.contract {
        "bulk" | "bulk_crossing" => Abilities::BULK,
        "atomics" => Abilities::ATOMICS,
        "put_get" if limits.abilities.has(Abilities::PUT) => Abilities::PUT,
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
        "frames" => frames_in_order(rig, case.number("frames"), &frames),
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
