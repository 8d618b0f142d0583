//! Every operation, with whatever selection chooses.

use mortise_simulator::{Among, Case, Machine, Model, Operation};

use crate::Harness;

/// Each communicator that has `operation`, on six ranks.
fn communicators(operation: Operation) -> Vec<Among> {
    let graph = vec![vec![1, 1, 4], vec![], vec![2, 0], vec![5, 0, 5], vec![], vec![1]];
    let grids = [vec![(2, true), (3, false)], vec![(1, true), (6, true)]];
    match operation {
        Operation::SCAN | Operation::EXSCAN => vec![Among::World],
        _ if operation < Operation::NEIGHBOR_ALLGATHER => {
            vec![Among::World, Among::TwoGroups(1), Among::TwoGroups(4)]
        }
        _ => grids.into_iter().map(Among::Grid).chain([Among::Graph(graph)]).collect(),
    }
}

#[test]
fn every_operation_is_right_on_every_kind_of_communicator() {
    let machines = [
        Machine::one_node(6).over(Model::erratic(1)),
        Machine::round_robin(2, 3).over(Model::erratic(2)),
        Machine::one_node(6).over_real_btls(),
    ];
    for mut harness in machines.map(Harness::new) {
        for &operation in Operation::ALL {
            for among in communicators(operation) {
                for seed in 0..8 {
                    harness.run(&Case { among: among.clone(), ..Case::seeded(operation, 6, seed) });
                }
            }
        }
    }
}
