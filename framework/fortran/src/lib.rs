//! How the arguments of Fortran's MPI procedures become C's, for any ABI.
//!
//! A Fortran library is the entry points that `mortise-table` generates, which use this crate, and
//! an [`Abi`]. It holds no state: it calls the C library of its ABI, whose handles and statuses are
//! Fortran's as they are. The calling convention is gfortran's.

mod array;
mod output;
mod predefined;
mod section;
mod sentinel;
mod services;
mod text;

pub use array::Array;
pub use output::{checked, count_from_one, finish};
pub use predefined::*;
pub use section::{Staged, Typed};
pub use sentinel::{Abi, BUFFERS, Common, STATUSES, Sentinel, WEIGHTS};
pub use services::is_root;
pub use text::{Answer, Characters, Strings, capacity_in_c, length_in_fortran};

const SUCCESS: i32 = 0;

/// An error is the code for `ierror`. Its handler has been run.
type Result<T> = std::result::Result<T, i32>;
