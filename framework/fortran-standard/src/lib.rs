//! The Fortran library over the standard ABI: its sentinels, and the generated entry points.

use constants::*;
use mortise_fortran::{Abi, Sentinel, common_blocks, conversion_null, copy_status, export};

/// `MPI_Comm_toint`, `MPI_Comm_fromint` and their kin keep a handle's number, so casts stand for them.
type Handle = isize;

struct Own;

common_blocks!(
    mortise_bottom_ mortise_in_place_ mortise_buffer_automatic_ mortise_status_ignore_
    mortise_statuses_ignore_ mortise_errcodes_ignore_ mortise_unweighted_ mortise_weights_empty_
    mortise_argv_null_ mortise_argvs_null_
);

impl Abi for Own {
    const STATUS_SIZE: usize = MPI_F_STATUS_SIZE as usize;

    #[inline(always)]
    fn sentinel(sentinel: Sentinel) -> ([*mut u8; 2], isize) {
        let (in_fortran, in_c) = match sentinel {
            Sentinel::Bottom => (mortise_bottom_.at(0), MPI_BOTTOM),
            Sentinel::InPlace => (mortise_in_place_.at(0), MPI_IN_PLACE),
            Sentinel::BufferAutomatic => (mortise_buffer_automatic_.at(0), MPI_BUFFER_AUTOMATIC),
            Sentinel::StatusIgnore => (mortise_status_ignore_.at(0), MPI_STATUS_IGNORE),
            Sentinel::StatusesIgnore => (mortise_statuses_ignore_.at(0), MPI_STATUSES_IGNORE),
            Sentinel::ErrcodesIgnore => (mortise_errcodes_ignore_.at(0), MPI_ERRCODES_IGNORE),
            Sentinel::Unweighted => (mortise_unweighted_.at(0), MPI_UNWEIGHTED),
            Sentinel::WeightsEmpty => (mortise_weights_empty_.at(0), MPI_WEIGHTS_EMPTY),
            Sentinel::ArgvNull => (mortise_argv_null_.at(0), MPI_ARGV_NULL),
            Sentinel::ArgvsNull => (mortise_argvs_null_.at(0), MPI_ARGVS_NULL),
            Sentinel::ConversionNull => (conversion_null(false), MPI_CONVERSION_FN_NULL),
            Sentinel::LargeConversionNull => (conversion_null(true), MPI_CONVERSION_FN_NULL_C),
        };
        ([in_fortran; 2], in_c as isize)
    }
}

export! {
    fn(from: *const i32, to: *mut i32, ierror: *mut i32) = copy_status::<Own> as
        "mpi_status_f2f08_f08_", "pmpi_status_f2f08_f08_", "mpi_status_f082f_f08_", "pmpi_status_f082f_f08_";
}

#[allow(unused)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// The safety contract of each procedure is the standard's.
#[allow(non_snake_case, unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use mortise_fortran::*;

    use super::{Handle, Own};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
