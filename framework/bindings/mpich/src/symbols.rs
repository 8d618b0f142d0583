//! The names that are constants in the standard ABI, but symbols in MPICH's.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use mortise_binding::constants as standard;

use crate::Handle;
use crate::constants::{MPI_F_STATUS_SIZE, MPI_SUCCESS};

// Programs only pass these on, so they can hold the standard's values and need no translation.
#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: isize = standard::MPI_UNWEIGHTED as isize;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: isize = standard::MPI_WEIGHTS_EMPTY as isize;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: isize = standard::MPI_T_PVAR_ALL_HANDLES as isize;

type Status = [c_int; MPI_F_STATUS_SIZE as usize];

// The Fortran library points these at its common blocks.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *mut Status = null_mut();
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *mut Status = null_mut();

// What `mpi_f08` calls `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: Status = [0; _];
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: Status = [0; _];
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *mut Status = &raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *mut Status = &raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

/// `MPI_COMM_DUP_FN` and its kin.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _owner: Handle,
    _key: c_int,
    _state: usize,
    value: usize,
    copy: &mut MaybeUninit<usize>,
    keep: &mut MaybeUninit<c_int>,
) -> c_int {
    copy.write(value);
    keep.write(1);
    MPI_SUCCESS
}
