//! Says what serves its barrier. An argument is a plugin that it adds, and prefers, in code.

use mortise_mpi::prelude::*;
use mortise_mpi::{Builder, Operation, Result};

#[derive(Clone, Copy, Datatype)]
struct Vote {
    rank: u8,
    weight: f64,
}

fn main() -> Result<()> {
    let builder = match std::env::args_os().nth(1) {
        Some(plugin) => Builder::new().plugin(plugin).set("coll_token_priority", 100),
        None => Builder::new(),
    };
    builder.run(|mpi| {
        let world = mpi.world();
        world.barrier()?;
        let votes = world.allgather_one(Vote { rank: world.rank() as u8, weight: 0.5 })?;
        if world.rank() == 0 {
            let sum: f64 = votes.iter().map(|vote| f64::from(vote.rank) * vote.weight).sum();
            let algorithm = &mpi.algorithms_run(Operation::BARRIER)[0].name;
            println!("{} ranks, sum {sum}, {algorithm}", world.size());
        }
        Ok(())
    })
}
