//! coll/han.

use mortise_simulator::{Arithmetic, Case, ELEMENT, Machine, Model, Operation, Outcome};

use crate::Harness;

const ALGORITHMS: &[(Operation, &[&str])] = &[
    (Operation::ALLGATHER, &["pipelined", "simple"]),
    (Operation::ALLGATHERV, &["pipelined", "simple"]),
    (Operation::ALLREDUCE, &["pipelined", "simple", "striped"]),
    (Operation::ALLTOALL, &["pipelined", "simple"]),
    (Operation::BARRIER, &["simple"]),
    (Operation::BCAST, &["pipelined", "simple"]),
    (Operation::GATHER, &["pipelined", "simple"]),
    (Operation::GATHERV, &["simple"]),
    (Operation::REDUCE, &["pipelined", "simple"]),
    (Operation::SCATTER, &["pipelined", "simple"]),
    (Operation::SCATTERV, &["simple"]),
];

/// In blocks, dealt round-robin, in ever larger nodes, and scattered over unequal ones.
fn layouts(ranks: u32) -> [Machine; 4] {
    let nodes = (2 + ranks % 4).min(ranks - 1);
    [
        Machine::new((0..ranks).map(|rank| rank / nodes)),
        Machine::new((0..ranks).map(|rank| rank % nodes)),
        Machine::new((0..ranks).map(|rank| (rank + 1).ilog2())),
        Machine::new((0..ranks).map(|rank| (rank * rank + rank / 5) % 3)),
    ]
}

/// Forces the algorithm at `index` of each operation, with pieces that end inside elements.
fn forcing(mut machine: Machine, index: usize) -> Machine {
    for (operation, names) in ALGORITHMS {
        machine =
            machine.with(&format!("coll_han_{operation}_algorithm"), names[index % names.len()]);
        if names.len() > 1 {
            let segment = if *operation == Operation::ALLTOALL { 6001 } else { 401 };
            machine = machine.with(&format!("coll_han_{operation}_segsize"), segment);
        }
    }
    machine
}

fn run_each_operation(machine: Machine, index: usize, seeds: std::ops::Range<u64>) {
    let ranks = machine.nodes.len();
    let mut harness = Harness::new(forcing(machine, index));
    for (operation, names) in ALGORITHMS {
        for seed in seeds.clone() {
            let ran = harness.run(&Case::seeded(*operation, ranks, seed)).algorithm();
            assert!(ran.starts_with(&format!("han:{}", names[index % names.len()])), "{ran}");
        }
    }
}

#[test]
fn every_algorithm_is_right_on_3_to_33_ranks_in_any_layout() {
    for ranks in 3..=33 {
        for (layout, machine) in layouts(ranks).into_iter().enumerate() {
            let seed = u64::from(ranks) * 8 + layout as u64 * 2;
            let seeds = seed..seed + if ranks <= 12 { 2 } else { 1 };
            run_each_operation(machine.over(Model::erratic(seed)), ranks as usize + layout, seeds);
        }
    }
}

#[test]
fn long_pipelines_are_right_for_every_root() {
    for machine in [Machine::round_robin(3, 2), Machine::new([2, 0, 0, 1, 0, 1, 0])] {
        let ranks = machine.nodes.len();
        let mut harness = Harness::new(forcing(machine.over(Model::erratic(1)), 0));
        for (operation, _) in ALGORITHMS {
            for root in 0..ranks {
                harness.run(&Case {
                    root,
                    count: 1200,
                    ..Case::seeded(*operation, ranks, root as u64)
                });
            }
        }
    }
}

#[test]
fn it_declines_where_there_is_only_one_level() {
    for machine in
        [1, 2, 5].into_iter().flat_map(|n| [Machine::one_node(n), Machine::one_per_node(n)])
    {
        let ran = Harness::new(machine).run(&Case::new(Operation::ALLREDUCE, 8)).algorithm();
        assert!(ran.starts_with("tuned:") || ran.starts_with("self:"), "{ran}");
    }
}

#[test]
fn operands_keep_their_order_by_passing_down_only_where_nodes_interleave() {
    let case =
        Case { arithmetic: Arithmetic::NonCommutative, ..Case::new(Operation::ALLREDUCE, 8) };
    assert!(!Harness::new(Machine::blocks(3, 2)).run(&case).algorithm().contains("tuned"));
    assert!(Harness::new(Machine::round_robin(3, 2)).run(&case).algorithm().contains("+tuned"));
}

#[test]
fn each_level_goes_to_the_component_that_is_named() {
    let steps = |outcome: Outcome| {
        let nested = outcome.ran.into_iter().filter(|ran| ran.nested);
        nested.map(|ran| format!("{} {}", ran.operation, ran.name)).collect::<Vec<_>>()
    };
    let machine = Machine::blocks(3, 3)
        .with("coll_han_low_module", "basic")
        .with("coll_han_allreduce_up_module", "tuned:ring");
    let ran = steps(Harness::new(machine).run(&Case::new(Operation::ALLREDUCE, 9)));
    assert_eq!(ran.len(), 3, "{ran:?}");
    for (step, start) in ran.iter().zip(["allreduce tuned:ring", "bcast basic:", "reduce basic:"]) {
        assert!(step.starts_with(start), "{ran:?}");
    }

    let by_number = Machine::blocks(3, 3).with("coll_han_bcast_dynamic_inter_node_module", 1);
    let ran = steps(Harness::new(by_number).run(&Case::new(Operation::BCAST, 9)));
    assert!(ran[0].starts_with("bcast basic:") && ran[1].starts_with("bcast tuned:"), "{ran:?}");
}

#[test]
fn data_enters_each_node_once_and_pieces_overlap_the_levels() {
    let case = Case { root: 5, ..Case::new(Operation::BCAST, 1 << 17) };
    let run = |algorithm| {
        let machine = Machine::round_robin(4, 4).with("coll_han_use_bcast_algorithm", algorithm);
        let machine = machine.with("coll_han_bcast_up_module", "tuned:binomial");
        Harness::new(machine.with("coll_han_bcast_segsize", "32KiB")).run(&case)
    };
    let (pipelined, simple) = (run("intra"), run("simple"));
    assert_eq!([pipelined.algorithm(), simple.algorithm()], ["han:pipelined", "han:simple"]);
    assert_eq!([pipelined.between.bytes, simple.between.bytes], [3 * case.count * ELEMENT; 2]);
    assert_eq!([pipelined.between.messages, simple.between.messages], [3 * 16, 3]);
    assert!(pipelined.time < simple.time, "{pipelined:?}\n{simple:?}");
}

#[test]
fn on_32_nodes_of_16_dealt_round_robin_it_beats_tuned_for_large_data() {
    let machine = Machine::round_robin(32, 16);
    let (mut han, mut tuned) =
        (Harness::new(machine.clone()), Harness::new(machine.with("coll", "^han")));
    for operation in [Operation::BCAST, Operation::ALLREDUCE] {
        let case = Case::new(operation, (256 << 10) / ELEMENT);
        let (han, tuned) = (han.run(&case), tuned.run(&case));
        assert!(han.algorithm().starts_with("han:") && tuned.algorithm().starts_with("tuned:"));
        assert!(han.between.bytes < tuned.between.bytes, "{:?} {:?}", han.between, tuned.between);
        assert!(han.time < tuned.time, "{operation}: {:?} {:?}", han.time, tuned.time);
    }
}
