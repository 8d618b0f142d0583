//! Times MPI's operations, and verifies their results.
//!
//! [`Benchmark::measure`] measures one operation at one size on any communicator, such as one from
//! [`Comm::duplicate_with`](mortise_mpi::Comm::duplicate_with) that forces an algorithm. A [`Suite`]
//! measures many, and prints them.

#![forbid(unsafe_code)]

mod benchmark;
mod cases;
mod measure;
mod pattern;
mod report;
mod suite;

pub use benchmark::{Benchmark, Form, GROUPS, Io, OneSided, PointToPoint};
pub use measure::{Effort, Measurement};
pub use report::{Format, csv_record};
pub use suite::{Suite, parse_sizes};
