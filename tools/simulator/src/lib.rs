//! Runs the real pml and coll components for many ranks on one thread, and checks what they do.
//!
//! ```ignore
//! let machine = Machine::round_robin(4, 8).with("coll_tuned_allreduce_algorithm", "ring");
//! let mut simulation = Simulation::new(&machine)?;
//! let outcome = simulation.run(&Case { in_place: true, ..Case::new(Operation::ALLREDUCE, 64) })?;
//! assert_eq!((&*outcome.algorithm(), outcome.rounds), ("tuned:ring", 62));
//! ```
//!
//! A run fails if a result differs from MPI's definition, if memory beside it or in a send buffer
//! changes, if a rank leaves a barrier early, or if the ranks deadlock. The components are those
//! that the program links in, and any plugins that the settings name.
//!
//! [Without payloads](Machine::without_payloads) it checks no data, and models the time of far larger
//! runs, and of a recorded [`Trace`].

mod arithmetic;
mod buffers;
mod case;
mod counter;
mod execution;
mod fabric;
mod machine;
pub mod memory;
mod model;
pub mod numbers;
mod outcome;
mod pages;
mod phantom;
mod program;
mod real;
mod reference;
mod replay;
mod shape;
mod simulation;

pub use arithmetic::Arithmetic;
pub use case::{Among, Case, ELEMENT};
pub use fabric::LinkLoad;
pub use fabric::shape::ShapeRequest;
pub use machine::{Machine, Network};
pub use model::{Link, Model};
pub use mortise_abi::coll::{Form, Operation};
pub use outcome::{Outcome, Ran, Traffic};
pub use replay::{Cost, Replayed, Span, Trace};
pub use simulation::Simulation;

/// A generator that depends only on `seed` and `labels`, so that the order of use does not matter.
pub fn rng<const N: usize>(seed: u64, labels: [usize; N]) -> fastrand::Rng {
    let start = fastrand::Rng::with_seed(seed).fork();
    labels
        .into_iter()
        .fold(start, |mut rng, label| fastrand::Rng::with_seed(rng.u64(..) ^ label as u64).fork())
}
