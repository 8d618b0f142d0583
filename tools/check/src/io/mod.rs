//! `io` and the frameworks below it: views, pointers and sizes in a real job.

mod rules;
mod transfer;
mod trial;
mod view;

use mortise_mca as mca;
use mortise_plugin::Result;
use mortise_runtime::file::{AccessMode, Together};
use mortise_simulator::memory::Shape;

use self::trial::Trial;
use crate::case::{Case, Dial};
use crate::data;
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Cost, Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, framework, _| {
        Contract::list(match framework {
            "fs" => "write read atomic sizes modes",
            "fbtl" => "write read write_all read_all atomic",
            "fcoll" => "write_all read_all",
            "sharedfp" => "shared ordered",
            _ => "write read write_all read_all atomic shared ordered sizes modes",
        })
    },
    dials,
    cost,
    budget: 12_000_000,
    patience: 10,
    launches: |_| Launch::JOBS,
    run,
};

/// What the view `many_runs` adds to each access: more runs than one system call takes.
const MANY_RUNS: usize = 2400;

fn dials(contract: &str) -> Vec<Dial> {
    let (reads, together) = (contract.starts_with("read"), contract.ends_with("_all"));
    let moves = reads || contract.starts_with("write");
    let is_shared = ["shared", "ordered"].contains(&contract);
    let views = "blocks blocks reversed interleaved striped ragged far_apart many_runs";
    let dials = Dial::applying([
        (moves, data::COUNT),
        (moves, Dial::choice("element", "int byte double")),
        (moves, Dial::choice("view", views)),
        (moves, Dial::choice("memory_type", Shape::NAMES)),
        (moves, Dial::number("displacement", "0 3 12 4100", 0..=1 << 30)),
        (moves, Dial::number("offset", "0 7", 0..=1 << 20)),
        // Just below 2 GiB and 4 GiB, and far beyond. The file is sparse before it.
        (
            contract != "modes",
            Dial::number("start", "0 0 0 2147483640 4294967288 9GiB", 0..=1 << 40),
        ),
        (moves, Dial::choice("idle_rank", "none none first last")),
        (moves, Dial::choice("file_ends", "after inside before")),
        (reads, Dial::choice("same_view", "no no yes")),
        (moves, Dial::choice("form", "blocking nonblocking")),
        (moves, Dial::number("accesses", "1 1 2 5 40", 1..=100_000)),
        (moves, Dial::choice("mode", "read_write one_way")),
        (moves, Dial::choice("after", "nothing nothing same_view other_view")),
        (moves, data::GUARD),
        (together, Dial::number("cb_buffer_size", "default default 64KiB 4000 100", 1..=1 << 30)),
        (together, Dial::number("cb_nodes", "default 1 2 3", 1..=256)),
        // With others behind it, an fcoll component may decline a transfer.
        (together, Dial::choice("fallback", "no no no yes")),
        (is_shared, Dial::number("rounds", "3 40 300", 1..=1_000_000)),
        (is_shared, Dial::choice("files", "one two")),
        (contract != "modes", Dial::SEED),
    ]);
    [Launch::DIALS.into(), dials].concat()
}

fn cost(case: &Case) -> Option<Cost> {
    let (ranks, size) = (case.number("ranks"), data::element(case).map_or(4, |it| it.size()));
    let count = ranks * case.count("count", size);
    let runs = match case.word("view") {
        "interleaved" | "ragged" => 2 * count,
        "many_runs" => 2 * (count + ranks * MANY_RUNS * case.number("accesses").max(1)),
        "striped" => count / 50,
        "far_apart" => 20 * count,
        _ => 0,
    };
    let buffer = case.number("cb_buffer_size");
    let rounds = (count * size).checked_div(buffer).unwrap_or(0) + case.number("accesses");
    let gaps = if ["", "plain"].contains(&case.word("memory_type")) { 0 } else { count / 20 };
    let own = match &*case.contract {
        "atomic" => 10_000 * ranks,
        "sizes" | "modes" => 6000,
        "shared" | "ordered" => 60 * ranks * case.number("rounds"),
        _ => runs + gaps + 40 * ranks * rounds + count * size * (4 + ranks) / 600,
    };
    let turns = if ["", "nothing"].contains(&case.word("after")) { 1 } else { 2 };
    Some(turns * (own + 2000 + 400 * ranks * case.number("nodes")))
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let has_fallback = harness.subject.framework == "fcoll" && case.is_on("fallback");
    let trial = Trial::new(harness, case, !has_fallback && !harness.is_addon())?;
    let mode = AccessMode { read_write: true, create: true, ..Default::default() };
    let file = match trial.open(mode) {
        Err(_) if trial.is_declined(harness, mode)? => {
            return Ok(harness.not_selected(trial.runtime));
        }
        opened => opened?,
    };
    let is_served =
        !has_fallback || harness.verdicts(trial.runtime).contains(&mca::Verdict::Chosen);
    let verdict = match &*case.contract {
        _ if !is_served => harness.not_selected(trial.runtime),
        "atomic" => rules::atomic(&trial, &file)?,
        "shared" => rules::shared(&trial, &file, Together::No).map(|()| Verdict::Passed)?,
        "ordered" => rules::shared(&trial, &file, Together::Yes).map(|()| Verdict::Passed)?,
        "sizes" => rules::sizes(&trial, &file).map(|()| Verdict::Passed)?,
        "modes" => return rules::modes(&trial, file).map(|()| Verdict::Passed),
        _ if has_fallback => {
            transfer::through_views(&trial, &file).map(|()| Verdict::PassedDown)?
        }
        _ => transfer::through_views(&trial, &file).map(|()| Verdict::Passed)?,
    };
    file.close()?;
    // Hundreds of cases would fill the disk.
    let _another_rank_was_first = std::fs::remove_file(&trial.path);
    Ok(verdict)
}
