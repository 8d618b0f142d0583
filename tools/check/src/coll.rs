//! `coll`: each algorithm in the simulator, against MPI's definition of its operation.

use fastrand::Rng;
use mortise_mca::Mca;
use mortise_plugin::{Error, Result};
use mortise_simulator::{self as simulator, Among, Arithmetic, Form, Machine, Model};
use mortise_simulator::{Operation, Ran, Simulation};

use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite =
    Suite { contracts, dials, draws: 8, launch: |_| Launch::Alone, run };

/// `operation:algorithm` for each that can be forced; without any such, each operation.
fn contracts(mca: &Mca, _: &str, name: &str) -> Vec<Contract> {
    let mut named = Vec::new();
    for operation in Operation::ALL {
        let parameter = mca.parameter(&format!("coll_{name}_{operation}_algorithm"));
        let choices = parameter.iter().flat_map(|parameter| parameter.spec.choices.iter());
        for choice in choices.filter(|choice| choice.number > 0) {
            named.push(Contract { name: format!("{operation}:{}", choice.name), required: true });
        }
    }
    let any = |operation: &Operation| Contract { name: operation.to_string(), required: false };
    if named.is_empty() { Operation::ALL.iter().map(any).collect() } else { named }
}

fn split(contract: &str) -> (Operation, Option<&str>) {
    let (operation, algorithm) = contract.split_once(':').unzip();
    let operation = Operation::from_name(operation.unwrap_or(contract));
    (operation.expect("a contract starts with its operation"), algorithm)
}

fn dials(contract: &str) -> Vec<Dial> {
    let name = split(contract).0.name();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let (has_data, has_edges) = (name != "barrier", has(&["neighbor"]));
    let has_root = ["bcast", "reduce", "gather", "gatherv", "scatter", "scatterv"].contains(&name);
    let dials = [
        (true, Dial("ranks", "1 2 3 4 5 6 8 11")),
        (true, Dial("nodes", "one blocks round_robin uneven each_alone")),
        // Only `real` has shared memory. It has one node.
        (true, Dial("network", "steady erratic erratic real")),
        (has_edges, Dial("among", "ring line grid graph")),
        (!has_edges && !has(&["scan"]), Dial("among", "world world world two_groups")),
        (has_data, Dial("count", "1 0 2 6 7 30 66 301 1200 24000")),
        (name.ends_with(['v', 'w']) || name == "reduce_scatter", Dial("uneven", "no yes yes")),
        (has_root, Dial("root", "0 1 2 5")),
        (has_data, Dial("mixed_types", "no yes")),
        (has_data && !has_edges && name != "bcast", Dial("in_place", "no yes")),
        (has(&["reduce", "scan"]), Dial("op", "sum float_sum user_sum non_commutative")),
        (true, Dial("form", "blocking nonblocking persistent")),
        (true, Dial("calls", "1 2 3")),
        // For a component that sets itself up only once it is used often.
        (true, Dial("insist", "no no yes")),
        (has_data, Dial("segment", "0 0 250 10")),
        (true, Dial::SEED),
    ];
    Dial::applying(dials).collect()
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    /// How often a call is repeated while the component passes it down.
    const MAX_REPEATS: usize = 40;
    let ((operation, algorithm), name) = (split(&case.contract), &harness.subject.name);
    let forced = format!("coll_{name}_{operation}_algorithm");
    let (knob, segment) = (format!("{forced}_segmentsize"), case.number("segment").to_string());
    let settings = algorithm.map(|algorithm| [(&*forced, algorithm), (&*knob, &*segment)]);
    let mca = harness.mca(settings.as_ref().map_or(&[], |settings| settings))?;
    let mut simulation = Simulation::with_mca(&machine(harness, case), mca)?;
    let call = call(case, operation);

    let own = format!("{name}:");
    let is_wanted = |ran: &Ran| algorithm.is_none_or(|wanted| ran.name[own.len()..] == *wanted);
    let attempts = if case.is_on("insist") && call.count < 100 { MAX_REPEATS } else { 1 };
    for _ in 0..attempts {
        let ran = simulation.run(&call)?.ran.into_iter().filter(|ran| !ran.nested);
        let (ours, others): (Vec<_>, Vec<_>) = ran.partition(|ran| ran.name.starts_with(&own));
        if harness.is_addon() && (ours.is_empty() || !others.is_empty()) {
            break;
        }
        if !ours.iter().any(is_wanted) {
            return Ok(why_it_did_not_run(harness, &simulation));
        }
        if others.is_empty() {
            return Ok(Verdict::Passed);
        }
    }
    Ok(Verdict::PassedDown)
}

/// A forced algorithm that cannot serve a call has its reason only in a warning.
fn why_it_did_not_run(harness: &Harness<'_>, simulation: &Simulation) -> Verdict {
    let warning = simulation.take_warnings().last().map(Error::summary).unwrap_or_default();
    match warning.split_once("calls: ") {
        Some((_, reason)) => Verdict::Declined(reason.to_owned()),
        None => harness.not_selected(&simulation.ranks()[0]),
    }
}

fn machine(harness: &Harness<'_>, case: &Case) -> Machine {
    let (ranks, seed) = (case.number("ranks") as u32, case.number("seed") as u64);
    let machine = Machine::new((0..ranks).map(|rank| match case.word("nodes") {
        "blocks" => rank / 2,
        "round_robin" => rank % (2 + ranks / 6),
        "uneven" => (rank + 1).ilog2(),
        "each_alone" => rank,
        _ => 0,
    }));
    match case.word("network") {
        // An add-on may wait for time to pass, and a modelled clock stands still meanwhile.
        network if network == "real" || harness.is_addon() => {
            Machine::one_node(ranks).over_real_btls()
        }
        "erratic" => machine.over(Model::erratic(seed)),
        _ => machine.over(Model { seed, ..Model::default() }),
    }
}

fn call(case: &Case, operation: Operation) -> simulator::Case {
    let (ranks, mut random) = (case.number("ranks"), Rng::with_seed(case.number("seed") as u64));
    let mut edges = |_| (0..random.usize(..4)).map(|_| random.usize(..ranks)).collect();
    let among = match case.word("among") {
        "two_groups" if ranks > 1 => Among::TwoGroups(1 + case.number("seed") % (ranks - 1)),
        "ring" => Among::Grid(vec![(ranks, true)]),
        "line" => Among::Grid(vec![(ranks, false)]),
        "grid" => Among::Grid(vec![(2 - ranks % 2, true), (ranks / (2 - ranks % 2), false)]),
        "graph" => Among::Graph((0..ranks).map(&mut edges).collect()),
        _ => Among::World,
    };
    let plain = simulator::Case::new(operation, 0);
    // Elements on all ranks together: few where they travel in tiny pieces.
    let is_fine = case.word("network") == "erratic" || case.number("segment") > 0;
    let most = if is_fine { 6_000 } else { 100_000 } / (ranks * plain.blocks(ranks));
    simulator::Case {
        // Each of the mixed datatypes fits a multiple of six.
        count: case.number("count").min(most / 6 * 6),
        uneven: case.is_on("uneven"),
        root: case.number("root") % ranks,
        in_place: case.is_on("in_place"),
        form: match case.word("form") {
            "nonblocking" => Form::Nonblocking,
            "persistent" => Form::Persistent,
            _ => Form::Blocking,
        },
        arithmetic: match case.word("op") {
            "float_sum" => Arithmetic::FloatSum,
            "user_sum" => Arithmetic::UserSum,
            "non_commutative" => Arithmetic::NonCommutative,
            _ => Arithmetic::Sum,
        },
        mixed_types: case.is_on("mixed_types"),
        among,
        calls: case.number("calls"),
        seed: case.number("seed") as u64,
        ..plain
    }
}
