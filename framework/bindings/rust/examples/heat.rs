//! Heat spreads along a rod whose left end is held hot. Each rank has a stretch of it.
//!
//! ```text
//! cargo build --release -p mortise-mpi --example heat
//! mpirun -n 4 target/release/examples/heat
//! ```

use mortise_mpi::prelude::*;
use mortise_mpi::{Axis, Result};

const CELLS: usize = 240;
const STEPS: usize = 500;

fn main() -> Result<()> {
    mortise_mpi::run(|mpi| {
        let size = mpi.world().size();
        let rod = mpi.world().grid(&[Axis { len: size, periodic: false }])?.expect("all fit");
        let (left, right) = rod.shift(0, 1)?;
        let len = CELLS / size + usize::from(rod.rank() < CELLS % size);
        if CELLS < size {
            mpi.abort(2, "there are more ranks than cells");
        }

        let (mut now, mut next) = (vec![0.0; len], vec![0.0; len]);
        let smooth = |before: f64, here: f64, after: f64| 0.25 * (before + 2.0 * here + after);
        for _ in 0..STEPS {
            // At an end of the rod nothing is received, and these values stay.
            let (mut before, mut after) = ([100.0], [0.0]);
            rod.scope(|scope| {
                scope.receive(&mut before, left, 0)?;
                scope.receive(&mut after, right, 0)?;
                scope.send(&now[..1], left, 0)?;
                scope.send(&now[len - 1..], right, 0)?;
                // The inner cells need no neighbour, so they are computed while the messages fly.
                for (cell, old) in next[1..].iter_mut().zip(now.windows(3)) {
                    *cell = smooth(old[0], old[1], old[2]);
                }
                Ok(())
            })?;
            let at = |cell: usize| now.get(cell).copied().unwrap_or(after[0]);
            for cell in [0, len - 1] {
                next[cell] =
                    smooth(cell.checked_sub(1).map_or(before[0], at), at(cell), at(cell + 1));
            }
            std::mem::swap(&mut now, &mut next);
        }

        let heat = rod.allreduce_one(now.iter().sum::<f64>(), op::Sum)?;
        if rod.rank() == 0 {
            println!("mean temperature {:.6}", heat / CELLS as f64);
        }
        Ok(())
    })
}
