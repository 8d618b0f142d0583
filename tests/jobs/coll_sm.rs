//! coll/sm in real shared memory: against the simulator's reference, and among real processes.

use mortise_coll_sm as _;
use mortise_simulator::{Arithmetic, Case, ELEMENT, Form, Machine, Operation, Outcome, Simulation};
use mortise_tests::{Finished, Tree};

const ALGORITHMS: &[(Operation, &[&str])] = &[
    (Operation::BARRIER, &["flat", "tree"]),
    (Operation::BCAST, &["flat"]),
    (Operation::REDUCE, &["flat", "tree", "sliced"]),
    (Operation::ALLREDUCE, &["flat", "tree", "sliced"]),
    (Operation::ALLGATHER, &["flat"]),
    (Operation::ALLTOALL, &["flat"]),
];

/// Sizes at which a few hundred elements take many rounds and pass every threshold.
const CRAMPED: &[(&str, &str)] = &[
    ("attach_after", "0"),
    ("slot_size", "256"),
    ("slots", "2"),
    ("fragment_size", "100"),
    ("mailbox_size", "256"),
    ("flat_ranks", "5"),
    ("tree_radix", "3"),
    ("tree_size", "120"),
    ("flat_size", "512"),
];

fn machine(ranks: u32, settings: &[(&str, &str)]) -> Machine {
    let set = |machine: Machine, &(name, value)| machine.with(&format!("coll_sm_{name}"), value);
    settings.iter().fold(Machine::one_node(ranks).over_real_btls(), set)
}

fn operations() -> impl Iterator<Item = Operation> {
    ALGORITHMS.iter().map(|&(operation, _)| operation)
}

/// A seeded call in one of the two forms that coll/sm serves.
fn seeded(operation: Operation, ranks: u32, seed: u64) -> Case {
    let case = Case::seeded(operation, ranks as usize, seed);
    Case { form: if case.form == Form::Persistent { Form::Nonblocking } else { case.form }, ..case }
}

fn run(simulation: &mut Simulation, case: &Case) -> Outcome {
    simulation.run(case).unwrap_or_else(|error| panic!("{error}\n{case:?}"))
}

/// Runs `case` on a team that has its segment.
fn run_in_memory(simulation: &mut Simulation, case: &Case, algorithm: &str) -> Outcome {
    let outcome = run(simulation, case);
    assert_eq!(outcome.algorithm(), format!("sm:{algorithm}"), "{case:?}");
    assert_eq!(outcome.total().messages, 0, "{case:?}");
    outcome
}

fn attached(machine: &Machine) -> Simulation {
    let mut simulation = Simulation::new(&machine.clone().with("coll_sm_attach_size", 0)).unwrap();
    for form in [Form::Blocking, Form::Nonblocking] {
        run(&mut simulation, &Case { form, ..Case::new(Operation::BARRIER, 0) });
    }
    simulation
}

#[test]
fn all_operations_share_a_segment_at_any_number_of_ranks() {
    let cramped = (2..=33).map(|ranks| (ranks, CRAMPED));
    for (ranks, settings) in cramped.chain([2, 3, 8, 16, 17].map(|ranks| (ranks, &[][..]))) {
        let mut simulation = attached(&machine(ranks, settings));
        for seed in 0..if ranks < 10 { 8 } else { 1 } {
            for operation in operations() {
                run_in_memory(&mut simulation, &seeded(operation, ranks, seed), "auto");
            }
        }
    }
}

#[test]
fn each_algorithm_serves_any_size_when_it_is_forced() {
    for &(operation, algorithms) in ALGORITHMS {
        for algorithm in algorithms {
            for ranks in [2, 3, 4, 5, 9, 10, 28] {
                let parameter = format!("coll_sm_{operation}_algorithm");
                let mut simulation = attached(&machine(ranks, CRAMPED).with(&parameter, algorithm));
                for seed in 0..if ranks < 10 { 24 } else { 6 } {
                    run_in_memory(&mut simulation, &seeded(operation, ranks, seed), algorithm);
                }
            }
        }
    }
}

#[test]
fn large_data_goes_through_slots_of_the_default_size() {
    for ranks in [2, 3] {
        let mut simulation = attached(&machine(ranks, &[]));
        for (seed, operation) in (0..).zip(operations().chain(operations())) {
            let case = Case { count: 40_001, calls: 1, ..seeded(operation, ranks, seed) };
            run_in_memory(&mut simulation, &case, "auto");
        }
    }
}

#[test]
fn many_calls_are_outstanding_and_wrap_every_slot() {
    for ranks in [2, 3, 7] {
        let mut simulation = attached(&machine(ranks, CRAMPED));
        for operation in operations() {
            for count in [1, 28, 29, 150] {
                let case = seeded(operation, ranks, count as u64);
                let case = Case { count, calls: 70, form: Form::Nonblocking, ..case };
                run_in_memory(&mut simulation, &case, "auto");
            }
        }
    }
}

#[test]
fn a_node_of_128_ranks_works_with_the_defaults() {
    let mut simulation = attached(&machine(128, &[]));
    for operation in operations() {
        let has_blocks = matches!(operation, Operation::ALLGATHER | Operation::ALLTOALL);
        for count in [1, if has_blocks { 40 } else { 1000 }] {
            let case = Case { count, calls: 1, ..seeded(operation, 128, count as u64) };
            run_in_memory(&mut simulation, &case, "auto");
        }
    }
}

#[test]
fn sharing_the_work_does_not_change_the_bits() {
    let digest = |algorithm| {
        let machine = machine(7, CRAMPED).with("coll_sm_allreduce_algorithm", algorithm);
        let case =
            Case { arithmetic: Arithmetic::FloatSum, ..Case::new(Operation::ALLREDUCE, 999) };
        run_in_memory(&mut attached(&machine), &case, algorithm).digest
    };
    assert_eq!(digest("flat"), digest("sliced"));
}

#[test]
fn the_segment_waits_for_enough_calls_or_a_large_one() {
    let settings = [("attach_after", "3"), ("attach_size", "1KiB")];
    let small = Case::new(Operation::ALLREDUCE, 1024 / ELEMENT - 1);
    let mut simulation = Simulation::new(&machine(4, &settings)).unwrap();
    for _ in 0..3 {
        assert!(!run(&mut simulation, &small).algorithm().starts_with("sm:"));
    }
    assert_eq!(run(&mut simulation, &small).algorithm(), "sm:auto");
    run_in_memory(&mut simulation, &small, "auto");

    let mut simulation = Simulation::new(&machine(4, &settings)).unwrap();
    let large = Case::new(Operation::ALLREDUCE, 1024 / ELEMENT);
    assert_eq!(run(&mut simulation, &large).algorithm(), "sm:auto");
    run_in_memory(&mut simulation, &small, "auto");

    let mut simulation = Simulation::new(&machine(4, &settings)).unwrap();
    let nonblocking = Case { form: Form::Nonblocking, ..small };
    run(&mut simulation, &Case { calls: 10, ..nonblocking.clone() });
    run_in_memory(&mut simulation, &nonblocking, "auto");
}

#[test]
fn a_named_algorithm_runs_from_the_first_call() {
    let named = machine(4, &[("allreduce_algorithm", "auto")]);
    let small = Case::new(Operation::ALLREDUCE, 1);
    let mut simulation = Simulation::new(&named).unwrap();
    run(&mut simulation, &small);
    run_in_memory(&mut simulation, &small, "auto");
}

#[test]
fn what_it_cannot_serve_goes_to_another_component() {
    let declines = |machine: &Machine, case: Case| {
        let algorithm = run(&mut attached(machine), &case).algorithm();
        assert!(!algorithm.contains("sm:"), "{case:?}");
    };
    let allreduce = Case::new(Operation::ALLREDUCE, 5);
    declines(&machine(1, &[]), allreduce.clone());
    declines(&Machine::one_node(4), allreduce.clone());
    declines(&machine(4, &[]), Case { form: Form::Persistent, ..allreduce });
    declines(&machine(3, CRAMPED), Case::new(Operation::ALLTOALL, 16 * 256 / ELEMENT + 1));
}

fn job(flags: &str, scenario: &str) -> Finished {
    let tree = Tree::installed();
    let job = tree.mpirun(flags).arg(tree.compile("coll_sm")).words(scenario).run();
    assert_eq!(job.success().stdout, "ok\n");
    job
}

#[test]
fn real_processes_mix_all_operations() {
    job("-n 2", "medley 600").quiet();
    job("-n 5", "medley 100").quiet();
}

#[test]
fn ranks_that_sleep_carry_on() {
    job("-n 3 --mca coll_sm_attach_after 0", "sleepers").quiet();
}

#[test]
fn an_item_larger_than_a_slot_is_reduced_elsewhere() {
    job("-n 3 --mca coll_sm_attach_after 0", "wide").quiet();
}

#[test]
fn a_short_count_is_reported_and_harms_nothing() {
    job("-n 2 --mca coll_sm_attach_after 0", "short");
    job("-n 4 --mca coll_sm_attach_after 0", "short");
}

#[test]
fn all_fall_back_if_one_rank_cannot_map_the_segment() {
    for rank in [0, 2] {
        let flags = "-n 3 --mca coll_sm_slot_size 16MiB --mca coll_sm_slots 16";
        job(flags, &format!("limited {rank}")).says("coll/sm has no shared memory");
    }
}
