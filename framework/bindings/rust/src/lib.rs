//! Safe, typed MPI. A program that uses this crate needs nothing installed, and runs alone or
//! under `mpirun`, `srun` or Hydra.
//!
//! ```
//! use mortise_mpi::prelude::*;
//!
//! fn main() -> mortise_mpi::Result<()> {
//!     mortise_mpi::run(|mpi| {
//!         let world = mpi.world();
//!         let total = world.allreduce_one(world.rank() + 1, op::Sum)?;
//!         assert_eq!(total, world.size() * (world.size() + 1) / 2);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Start, and choose components | [`run`], [`Builder`] |
//! | Send and receive | [`Comm`], [`Datatype`], [`Selection`] |
//! | Communicate all together | [`Collectives`], [`op`] |
//! | Overlap work and communication | [`Scope`], [`Owned`] |
//! | Arrange ranks | [`Group`], [`Grid`], [`Comm::graph`] |
//! | Reach others' memory | [`Window`] |
//! | Read and write in parallel | [`File`] |
//! | Use threads | [`Comm::into_send`] |
//! | Test on several ranks | [`test`](macro@test) |

#![warn(missing_docs)]

/// The standard's function of that name, less `MPI_`, under which tools show a call.
macro_rules! function {
    ($name:ident) => {
        const { &mortise_runtime::activity::Function::named(concat!("MPI_", stringify!($name))) }
    };
}

mod block;
mod call;
mod collective;
mod comm;
mod datatype;
mod file;
mod group;
mod library;
mod message;
pub mod op;
mod request;
mod start;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod threads;
mod topology;
mod window;

pub use block::{Block, BlockMut, Selection};
pub use collective::{Collectives, Root};
pub use comm::Comm;
pub use datatype::{Datatype, Layout, Located};
pub use file::{At, File, OpenOptions, Representation};
pub use group::{Group, Similarity};
pub use message::{ANY_TAG, Message, Source, Status};
#[cfg(feature = "builtin")]
use mortise_builtin as _;
pub use mortise_mpi_macros::Datatype;
/// Each rank is a process of the test program, so no MPI need be installed. A rank that panics or
/// returns an error fails the test.
///
/// | Argument | Meaning |
/// |---|---|
/// | `ranks = 4`, `ranks = [1, 3, 4]` | How many ranks; a job for each of a list |
/// | `timeout = 20` | Seconds after which a job fails, and says where its ranks wait; 300 by default |
/// | `threads` | As [`Builder::threads`] |
/// | `btl = "tcp,self"` | Any parameter, as [`Builder::set`] |
///
/// ```
/// use mortise_mpi::prelude::*;
///
/// #[mortise_mpi::test(ranks = 3)]
/// fn every_rank_is_heard(mpi: &Mpi) -> mortise_mpi::Result<()> {
///     let world = mpi.world();
///     assert_eq!(world.allgather_one(world.rank())?, [0, 1, 2]);
///     Ok(())
/// }
/// ```
#[cfg(feature = "testing")]
pub use mortise_mpi_macros::test;
// These are the SDK's too, and as stable as it is. No other type of the core may show here.
pub use mortise_runtime::{Class, Error, Result, coll::Operation, local::Distance};
pub use request::{Owned, Receive, Request, Scope, wait_any};
pub use start::{AlgorithmRun, Builder, Mpi, run};
pub use threads::SendComm;
pub use topology::{Axis, Grid, balanced_dims};
pub use window::{Epoch, Lock, Locked, Window};

/// What most programs need.
pub mod prelude {
    pub use crate::{ANY_TAG, Collectives, Comm, Datatype, Mpi, Source, op};
}
