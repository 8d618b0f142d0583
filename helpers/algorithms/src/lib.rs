//! Collective algorithms, for any coll component to list, combine or learn from.
//!
//! There is a module for each collective. Each algorithm is one `async fn` that fits
//! [`algorithm!`](mortise_sdk::algorithm), and [`parts`] has what they are made of.
//!
//! ```
//! use mortise_algorithms::parts::{Shape, Tree};
//! use mortise_algorithms::{allreduce, bcast};
//! use mortise_sdk::coll::{Algorithm, Bcast, Coll, Collectives, Needs};
//! use mortise_sdk::{Result, algorithm};
//!
//! struct Mine;
//!
//! impl Collectives for Mine {
//!     type State = ();
//!     const ALGORITHMS: &[Algorithm<Self>] = &[
//!         algorithm!(ALLREDUCE, "ring", allreduce::ring).needs(Needs::COMMUTATIVE),
//!         algorithm!(BCAST, "octal", octal),
//!     ];
//! }
//!
//! async fn octal<'a>(cx: Coll<'a>, Bcast { data, root }: Bcast<'a>) -> Result<()> {
//!     bcast::along(cx, Tree::new(cx, Shape::Knomial(8), root), data, 4096).await
//! }
//! ```
//!
//! Unless its description says otherwise, an algorithm serves any number of ranks from one, any
//! operation, in-place calls and the `v` and `w` forms of its collective. What it *needs* must be
//! declared where it is listed. When it returns, all its transfers have ended, so another may
//! follow in the same call.
//!
//! In costs, *p* is the number of ranks and log is to base 2, rounded up. *n* is the bytes of the
//! vector in a broadcast or reduction, and otherwise of all one rank's blocks together.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod allgather;
pub mod allreduce;
pub mod alltoall;
pub mod barrier;
pub mod bcast;
pub mod exscan;
pub mod gather;
pub mod inter;
pub mod neighbor;
pub mod parts;
pub mod reduce;
pub mod reduce_scatter;
pub mod scan;
pub mod scatter;
