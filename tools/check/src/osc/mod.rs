//! `osc`: accesses under every kind of epoch in a real job, against a model of the windows.

mod contention;
mod epochs;
mod model;
mod trial;

use mortise_datatype::{Category, Predefined};
use mortise_plugin::Result;
use mortise_simulator::memory::Shape;

use self::model::Model;
use crate::case::{Case, Dial};
use crate::data;
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Cost, Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| {
        Contract::list(
            "put get accumulate get_accumulate contended_accumulate fetch_and_op compare_and_swap \
             exclusive_lock lock_kinds",
        )
    },
    dials,
    cost,
    budget: 12_000_000,
    patience: 10,
    launches: |_| Launch::JOBS,
    run,
};

fn dials(contract: &str) -> Vec<Dial> {
    let (reduces, is_contended) =
        (contract.ends_with("accumulate"), contract.starts_with("contended"));
    let moves = reduces || ["put", "get"].contains(&contract);
    let counts = ["fetch_and_op", "compare_and_swap"].contains(&contract);
    let operations = "sum sum replace max min prod land lor lxor band bor bxor minloc maxloc";
    let dials = Dial::applying([
        (true, Dial::choice("window", "allocated created dynamic shared")),
        (moves, Dial::choice("epoch", "fence post_start lock lock_all flush flush_local request")),
        (moves, data::COUNT),
        // Many accesses in one epoch meet back-pressure.
        (moves, Dial::number("accesses", "1 1 3 40 400", 1..=1_000_000)),
        (moves, Dial::choice("target_type", Shape::NAMES)),
        (moves && contract != "get", Dial::choice("origin_type", Shape::NAMES)),
        (contract.starts_with("get"), Dial::choice("result_type", Shape::NAMES)),
        (reduces, Dial::choice("op", if is_contended { "sum bxor" } else { operations })),
        (reduces, data::reduced_element()),
        (moves && !reduces, data::MOVED_ELEMENT),
        (counts, Dial::choice("element", "int uint8_t uint16_t long uint64_t")),
        (true, Dial::choice("unit", "byte element by_rank")),
        (moves, Dial::choice("first_window", "full full full empty")),
        (moves, data::GUARD),
        (contract == "lock_kinds", Dial::choice("holder", "exclusive shared all")),
        (contract == "lock_kinds", Dial::choice("waiter", "exclusive shared all")),
    ]);
    [Launch::DIALS.into(), dials].concat()
}

fn cost(case: &Case) -> Option<Cost> {
    let (ranks, element) = (case.number("ranks"), data::element(case).unwrap_or(Predefined::Int));
    let types = ["target_type", "origin_type", "result_type"];
    let has_gaps = types.iter().any(|dial| !["", "plain"].contains(&case.word(dial)));
    let is_shared = |dial| ["shared", "all"].contains(&case.word(dial));
    let op = data::builtin(case.word("op")).filter(|_| !case.word("element").is_empty());
    // MPI's operations are for pairs only as they are.
    let has_pairs = element.category() == Category::Pair && case.contract.ends_with("accumulate");
    if op.is_some_and(|op| !op.applies_to(element))
        || has_pairs && has_gaps
        || is_shared("holder") && is_shared("waiter")
    {
        return None;
    }
    let (count, accesses) = (case.count("count", element.size()), case.number("accesses").max(1));
    let reference = if case.contract.ends_with("accumulate") { count.min(500) / 4 } else { 0 };
    let access =
        15 + reference + count * element.size() / 200 + if has_gaps { count / 12 } else { 0 };
    let own = match &*case.contract {
        "lock_kinds" => 5000,
        _ if case.word("epoch").is_empty() && case.word("count").is_empty() => 0,
        _ => (ranks * ranks * accesses).saturating_mul(access),
    };
    let is_counting =
        ["fetch_and_op", "compare_and_swap", "exclusive_lock"].contains(&&*case.contract);
    Some(
        own.saturating_add(
            ranks * case.number("nodes") * if is_counting { 1500 } else { 250 } + 200,
        ),
    )
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let comm = harness.communicator(case)?;
    let model = Model::new(case, comm.size() as usize, harness.subject.tolerance)?;
    trial::with_window(harness, &comm, &model, |trial| match &*case.contract {
        "lock_kinds" => contention::lock_kinds(trial),
        _ if case.word("epoch").is_empty() => contention::draw_tickets(trial),
        _ => epochs::move_data(trial),
    })
}
