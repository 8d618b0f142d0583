//! `coll`: each algorithm in the simulator, against MPI's definition of its operation.

use fastrand::Rng;
use mortise_datatype::{Category, Predefined};
use mortise_mca::Mca;
use mortise_plugin::{Error, Result};
use mortise_simulator::{self as simulator, Among, Arithmetic, Form, Machine, Model};
use mortise_simulator::{Operation, Ran, Simulation};

use crate::case::{Case, Dial};
use crate::data;
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Cost, Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts,
    dials,
    cost,
    budget: 10_000_000,
    patience: 200,
    launches: |_| Launch::ALONE,
    run,
};

/// Each dial that is a knob, and the end of its parameter's name.
const KNOBS: [(&str, &str); 4] = [
    ("segment", "segmentsize"),
    ("fanout", "tree_fanout"),
    ("radix", "knomial_radix"),
    ("max_requests", "max_requests"),
];

/// The calls before the case's own, if its history is `many`. A counter of one byte wraps.
const MANY: usize = 300;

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
    let (operation, algorithm) = split(contract);
    let (name, reduces, is_forced) = (operation.name(), operation.reduces(), algorithm.is_some());
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let (has_data, has_edges) = (name != "barrier", has(&["neighbor"]));
    let has_root = ["bcast", "reduce", "gather", "gatherv", "scatter", "scatterv"].contains(&name);
    let operations = "sum sum sum max max min prod land lor lxor band bor bxor minloc maxloc \
                      float_sum float_sum user_sum non_commutative non_commutative \
                      user_long_items";
    Dial::applying([
        (true, Dial::number("ranks", "1..=33 48 64 65 128 257", 1..=65_536).edge("1")),
        (true, Dial::choice("nodes", "one one blocks round_robin uneven each_alone halves random")),
        // Only `real` has shared memory.
        (true, Dial::choice("network", "steady steady erratic real")),
        (true, Dial::choice("bound", "no no yes")),
        (true, Dial::choice("communicator", "world world reversed shuffled split")),
        (has_edges, Dial::choice("among", "ring line grid cube graph")),
        (!has_edges && !has(&["scan"]), Dial::choice("among", "world world world two_groups")),
        (has_data, data::COUNT),
        (
            name.ends_with(['v', 'w']) || name == "reduce_scatter",
            Dial::choice("uneven", "no yes yes"),
        ),
        (has_root, Dial::number("root", "0 1 2 3 5 middle last", 0..=65_535)),
        (has_data, Dial::choice("mixed_types", "no no yes")),
        (has_data, Dial::choice("items", "short short short short long")),
        (has_data && !has_edges && name != "bcast", Dial::choice("in_place", "no yes")),
        // Rounding hides small errors, so a sum of floats does not prove the other dials' values.
        (reduces, Dial::choice("op", operations).edge("float_sum")),
        (reduces, data::reduced_element()),
        (has_data && !reduces, data::MOVED_ELEMENT),
        (true, Dial::choice("form", "blocking nonblocking persistent")),
        (true, Dial::number("calls", "1 1 1 2 3 20", 1..=1_000_000)),
        (
            true,
            Dial::choice("after", "nothing nothing nothing smaller larger other_communicator many"),
        ),
        (has_data, data::GUARD),
        (has_data && is_forced, Dial::number("segment", "0 0 0 10 250 32KiB", 0..=data::MAX_BYTES)),
        (is_forced, Dial::number("fanout", "0 0 0 1 2 3 7", 0..=65_536)),
        (is_forced, Dial::number("radix", "0 0 0 2 3 8", 0..=65_536)),
        (is_forced, Dial::number("max_requests", "0 0 1 3", 0..=65_536)),
        (true, Dial::SEED),
    ])
}

fn arithmetic(case: &Case) -> Arithmetic {
    match case.word("op") {
        "float_sum" => Arithmetic::FloatSum,
        "user_sum" | "user_long_items" => Arithmetic::UserSum,
        "non_commutative" => Arithmetic::NonCommutative,
        word => data::builtin(word).map_or(Arithmetic::Sum, Arithmetic::Predefined),
    }
}

/// `None` if the operation is not for the case's type.
fn element(case: &Case) -> Option<Predefined> {
    let Some(element) = data::element(case) else { return Some(Predefined::Int) };
    match arithmetic(case) {
        Arithmetic::Predefined(op) => op.applies_to(element).then_some(element),
        Arithmetic::Sum => Some(element),
        Arithmetic::FloatSum
            if matches!(element.category(), Category::Real | Category::Complex) =>
        {
            Some(element)
        }
        // These have a type of their own, which the dial's simplest value stands for.
        _ => (element == Predefined::Int).then_some(element),
    }
}

/// The elements of a block. `user_long_items` adds enough that an item is longer than most segments.
fn count(case: &Case, size: usize) -> usize {
    case.count("count", size) + if case.word("op") == "user_long_items" { 18_000 } else { 0 }
}

fn cost(case: &Case) -> Option<Cost> {
    let (name, size) = (split(&case.contract).0.name(), element(case)?.size());
    // Three ranks show more than two, so the explorer should leave room for them.
    let ranks = if case.word("ranks").is_empty() { 3.0 } else { case.number("ranks") as f64 };
    let count = count(case, size) as f64;
    let (blocks, is_personal) = match name {
        _ if name.starts_with("neighbor") => (4.0, false),
        _ if ["allgather", "alltoall", "reduce_scatter"].iter().any(|it| name.starts_with(it)) => {
            (ranks, true)
        }
        _ => (1.0, false),
    };
    let (is_real, network) = (case.word("network") == "real", case.word("network"));
    let is_over_tcp = is_real && !["", "one"].contains(&case.word("nodes"));
    let start = ranks
        * if is_over_tcp {
            1000.0 + 40.0 * ranks
        } else if is_real {
            500.0
        } else {
            60.0
        };
    // Each rank holds descriptors, and all are in one process.
    let most = if is_over_tcp {
        12.0
    } else if is_real {
        65.0
    } else {
        f64::MAX
    };
    let is_inter = case.word("among") == "two_groups";
    if ranks > most || case.number("radix") == 1 {
        return None;
    }
    // A reduce-scatter between groups has a block for each pair of ranks.
    let blocks = blocks
        * if is_inter && name.starts_with("reduce_scatter") { ranks / 4.0 + 1.0 } else { 1.0 };
    let (elements, bytes) = (ranks * blocks * count, ranks * blocks * count * size as f64);
    let pieces = match (network, case.number("segment")) {
        ("erratic", segment) => bytes / if segment == 0 { 96.0 } else { segment.min(96) as f64 },
        (_, 0) => 0.0,
        (_, segment) => bytes / segment as f64,
    };
    let is_slow = case.is_on("mixed_types")
        || matches!(
            arithmetic(case),
            Arithmetic::FloatSum | Arithmetic::NonCommutative | Arithmetic::UserSum
        )
        || case.word("op") == "prod"
        || element(case)?.category() == Category::Pair;
    let messages = ranks * if is_personal { 2.5 * ranks } else { 10.0 + 0.5 * ranks };
    let call = messages * if is_over_tcp { 5.0 } else { 1.0 }
        + 2.0 * pieces
        + bytes / 400.0
        // An algorithm may gather all ranks' vectors.
        + bytes * ranks / if is_personal { f64::MAX } else { 4000.0 }
        + if is_slow { elements / 20.0 } else { 0.0 }
        + if split(&case.contract).0.reduces() { ranks * blocks * count.min(500.0) / 8.0 } else { 0.0 };
    let calls = case.number("calls").max(1) as f64;
    let history = match case.word("after") {
        "many" => MANY as f64 * messages,
        "larger" => 2.0 * call,
        "other_communicator" | "smaller" => call,
        _ => 0.0,
    };
    Some((500.0 + start + calls * call + history) as Cost)
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let ((operation, algorithm), name) = (split(&case.contract), &harness.subject.name);
    let forced = format!("coll_{name}_{operation}_algorithm");
    let knobs = KNOBS.into_iter().filter(|(dial, _)| case.number(dial) > 0);
    let knobs = knobs.map(|(dial, end)| (format!("{forced}_{end}"), case.word(dial)));
    let mut knobs = Vec::from_iter(knobs);
    knobs.retain(|(parameter, _)| harness.subject.parameters.contains(parameter));
    let settings = knobs.iter().map(|(name, value)| (&**name, *value));
    let settings = Vec::from_iter(algorithm.map(|it| (&*forced, it)).into_iter().chain(settings));
    let mut simulation = Simulation::with_mca(&machine(case)?, harness.mca(&settings)?)?;

    let call = simulator::Case { tolerance: harness.subject.tolerance, ..call(case, operation) };
    for earlier in history(case, &call) {
        simulation.run(&earlier).map_err(|error| error.context("in an earlier call"))?;
    }
    let own = format!("{name}:");
    let is_wanted = |ran: &Ran| algorithm.is_none_or(|wanted| ran.name[own.len()..] == *wanted);
    let ran = simulation.run(&call)?.ran.into_iter().filter(|ran| !ran.nested);
    let (ours, others): (Vec<_>, Vec<_>) = ran.partition(|ran| ran.name.starts_with(&own));
    Ok(match ours.iter().any(is_wanted) {
        true if others.is_empty() => Verdict::Passed,
        false if !harness.is_addon() => why_it_did_not_run(harness, &simulation),
        _ => Verdict::PassedDown,
    })
}

/// A forced algorithm that cannot serve a call has its reason only in a warning.
fn why_it_did_not_run(harness: &Harness<'_>, simulation: &Simulation) -> Verdict {
    let warning = simulation.take_warnings().last().map(Error::summary).unwrap_or_default();
    match warning.split_once("calls: ") {
        Some((_, reason)) => Verdict::Declined(reason.to_owned()),
        None => harness.not_selected(&simulation.ranks()[0]),
    }
}

/// The ranks of the machine in the communicator's order. Of a `split` one, some others are left over.
fn members(case: &Case) -> Vec<usize> {
    let (ranks, mut random) = (case.number("ranks"), Rng::with_seed(case.number("seed") as u64));
    match case.word("communicator") {
        "reversed" => (0..ranks).rev().collect(),
        "split" => (0..).filter(|rank| rank % 5 != 0 || *rank > 10).take(ranks).collect(),
        "shuffled" => {
            let mut all = Vec::from_iter(0..ranks);
            random.shuffle(&mut all);
            all
        }
        _ => Vec::new(),
    }
}

fn machine(case: &Case) -> Result<Machine> {
    let ranks =
        members(case).into_iter().max().map_or(case.number("ranks"), |last| last + 1) as u32;
    let (seed, mut random) =
        (case.number("seed") as u64, Rng::with_seed(case.number("seed") as u64));
    let mut machine = Machine::new((0..ranks).map(|rank| match case.word("nodes") {
        "blocks" => rank / (2 + ranks / 12),
        "round_robin" => rank % (2 + ranks / 6),
        "uneven" => (rank + 1).ilog2(),
        "each_alone" => rank,
        "halves" => 2 * rank / ranks,
        "random" => random.u32(..2 + ranks / 5),
        _ => 0,
    }));
    if case.is_on("bound") {
        let cores = ranks.div_ceil(4).max(2) as usize;
        let topology = format!("package:2 l3cache:2 core:{cores}");
        machine = machine.bound_in(&topology, |rank| rank % 4 * cores + rank / 4)?;
    }
    Ok(match case.word("network") {
        "real" => machine.over_real_btls(),
        "erratic" => machine.over(Model::erratic(seed)),
        _ => machine.over(Model { seed, ..Model::default() }),
    })
}

/// The calls that the same ranks make first, for whatever the component keeps from call to call.
fn history(case: &Case, call: &simulator::Case) -> Vec<simulator::Case> {
    let (ranks, seed) = (case.number("ranks"), call.seed + 1);
    let other =
        simulator::Case { seed, calls: 1, item: 1, root: (call.root + 1) % ranks, ..call.clone() };
    vec![match case.word("after") {
        "smaller" => simulator::Case { count: call.count / 3, ..other },
        "larger" => simulator::Case { count: 2 * call.count + 1, ..other },
        "many" => {
            let form = if call.form == Form::Nonblocking { Form::Blocking } else { call.form };
            simulator::Case { count: 1, calls: MANY, form, guard: Default::default(), ..other }
        }
        "other_communicator" => {
            let member = |rank: usize| call.members.get(rank).copied().unwrap_or(rank);
            // Fewer ranks, unless the topology or the two groups need them all.
            let size = if call.among == Among::World { ranks - ranks / 3 } else { ranks };
            let members = (0..size).map(|rank| member((rank + 1) % ranks)).collect();
            simulator::Case { members, root: 0, ..other }
        }
        _ => return Vec::new(),
    }]
}

fn call(case: &Case, operation: Operation) -> simulator::Case {
    let (ranks, seed) = (case.number("ranks"), case.number("seed"));
    let mut random = Rng::with_seed(seed as u64);
    let mut edges = |_| (0..random.usize(..5)).map(|_| random.usize(..ranks)).collect();
    let factor =
        |number: usize| (2..=number.isqrt()).find(|it| number.is_multiple_of(*it)).unwrap_or(1);
    let (first, second) = (factor(ranks), factor(ranks / factor(ranks)));
    let among = match case.word("among") {
        "two_groups" if ranks > 1 => Among::TwoGroups(1 + seed * seed.max(5) / 5 % (ranks - 1)),
        "ring" => Among::Grid(vec![(ranks, true)]),
        "line" => Among::Grid(vec![(ranks, false)]),
        "grid" => Among::Grid(vec![(first, true), (ranks / first, false)]),
        "cube" => Among::Grid(vec![(ranks / first / second, true), (first, false), (second, true)]),
        "graph" => Among::Graph((0..ranks).map(&mut edges).collect()),
        _ => Among::World,
    };
    let element = element(case).expect("only valid cases are run");
    let count = count(case, element.size());
    // Only under a user's operation is a long item the unit that a reduction is cut in.
    let has_long_items = case.word("items") == "long" || case.word("op") == "user_long_items";
    let items = [3, 2].into_iter().find(|items| count.is_multiple_of(*items)).unwrap_or(1);
    simulator::Case {
        count,
        uneven: case.is_on("uneven"),
        root: match case.word("root") {
            "middle" => ranks / 2,
            "last" => ranks - 1,
            _ => case.number("root") % ranks,
        },
        in_place: case.is_on("in_place"),
        form: match case.word("form") {
            "nonblocking" => Form::Nonblocking,
            "persistent" => Form::Persistent,
            _ => Form::Blocking,
        },
        arithmetic: arithmetic(case),
        mixed_types: case.is_on("mixed_types"),
        element,
        item: if has_long_items { (count / items).max(1) } else { 1 },
        guard: data::guard(case),
        members: members(case),
        among,
        calls: case.number("calls"),
        seed: seed as u64,
        ..simulator::Case::new(operation, 0)
    }
}
