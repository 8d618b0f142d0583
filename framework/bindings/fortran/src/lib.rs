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

pub use array::{Array, Descriptor};
pub use output::{count_from_one, finish};
pub use predefined::*;
pub use section::Section;
pub use sentinel::{Abi, BUFFERS, Common, STATUSES, Sentinel, WEIGHTS};
pub use services::{announced, is_root, keep_for_file, keep_for_request, keep_for_window};
pub use text::{Characters, OutString, Strings, capacity_in_c, length_in_fortran};

const SUCCESS: i32 = 0;
