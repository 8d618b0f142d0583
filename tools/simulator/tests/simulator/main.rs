//! The shipped components, linked in and run in the simulator.

mod algorithms;
mod checks;
mod costs;
mod defaults;
mod han;
mod networks;
mod newer;
mod numbers;
mod selection;
mod sm;

use mortise_btl_self as _;
use mortise_btl_sm as _;
use mortise_btl_tcp as _;
use mortise_coll_basic as _;
use mortise_coll_han as _;
use mortise_coll_inter as _;
use mortise_coll_self as _;
use mortise_coll_sm as _;
use mortise_coll_tuned as _;
use mortise_network_dragonfly as _;
use mortise_network_fat_tree as _;
use mortise_network_torus as _;
use mortise_op_cpu as _;
use mortise_pml_ob1 as _;
use mortise_simulator::{Case, Machine, Outcome, Simulation};

/// A simulation that panics, with all that is needed to repeat it, where a real one would fail.
struct Harness {
    machine: Machine,
    simulation: Simulation,
}

impl Harness {
    #[track_caller]
    fn new(machine: Machine) -> Self {
        match Simulation::new(&machine) {
            Ok(simulation) => Self { machine, simulation },
            Err(error) => panic!("{error}\n{machine:?}"),
        }
    }

    #[track_caller]
    fn run(&mut self, case: &Case) -> Outcome {
        match self.simulation.run(case) {
            Ok(outcome) => outcome,
            Err(error) => panic!("{error}\n{case:?}\n{:?}", self.machine),
        }
    }
}
