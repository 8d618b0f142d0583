//! The Fortran library over the standard ABI: its sentinels, and the generated entry points.

use constants::*;
use mortise_fortran::{Abi, Sentinel, common_blocks, copy_status, export_external};

/// `MPI_Comm_toint`, `MPI_Comm_fromint` and their kin keep a handle's number, so casts stand for them.
type Handle = isize;

struct Own;

/// Defines each sentinel's common block under its names with one underscore, two and none.
macro_rules! sentinels {
    ($($function:ident: $($symbol:ident)*;)*) => {$(
        common_blocks!($($symbol)*);

        #[inline(always)]
        fn $function() -> [*mut u8; 3] {
            [$($symbol.at(0)),*]
        }
    )*};
}

sentinels! {
    bottom: mortise_bottom_ mortise_bottom__ mortise_bottom;
    in_place: mortise_in_place_ mortise_in_place__ mortise_in_place;
    buffer_automatic: mortise_buffer_automatic_ mortise_buffer_automatic__ mortise_buffer_automatic;
    status_ignore: mortise_status_ignore_ mortise_status_ignore__ mortise_status_ignore;
    statuses_ignore: mortise_statuses_ignore_ mortise_statuses_ignore__ mortise_statuses_ignore;
    errcodes_ignore: mortise_errcodes_ignore_ mortise_errcodes_ignore__ mortise_errcodes_ignore;
    unweighted: mortise_unweighted_ mortise_unweighted__ mortise_unweighted;
    weights_empty: mortise_weights_empty_ mortise_weights_empty__ mortise_weights_empty;
    argv_null: mortise_argv_null_ mortise_argv_null__ mortise_argv_null;
    argvs_null: mortise_argvs_null_ mortise_argvs_null__ mortise_argvs_null;
}

impl Abi for Own {
    const STATUS_SIZE: usize = MPI_F_STATUS_SIZE as usize;

    #[inline(always)]
    fn sentinel(sentinel: Sentinel) -> ([*mut u8; 3], isize) {
        let (in_fortran, in_c) = match sentinel {
            Sentinel::Bottom => (bottom(), MPI_BOTTOM),
            Sentinel::InPlace => (in_place(), MPI_IN_PLACE),
            Sentinel::BufferAutomatic => (buffer_automatic(), MPI_BUFFER_AUTOMATIC),
            Sentinel::StatusIgnore => (status_ignore(), MPI_STATUS_IGNORE),
            Sentinel::StatusesIgnore => (statuses_ignore(), MPI_STATUSES_IGNORE),
            Sentinel::ErrcodesIgnore => (errcodes_ignore(), MPI_ERRCODES_IGNORE),
            Sentinel::Unweighted => (unweighted(), MPI_UNWEIGHTED),
            Sentinel::WeightsEmpty => (weights_empty(), MPI_WEIGHTS_EMPTY),
            Sentinel::ArgvNull => (argv_null(), MPI_ARGV_NULL),
            Sentinel::ArgvsNull => (argvs_null(), MPI_ARGVS_NULL),
        };
        (in_fortran, in_c as isize)
    }
}

export_external! {
    fn(from: *const i32, to: *mut i32, ierror: *mut i32) = copy_status::<Own> as
        "mpi_status_f2f08_f08", "pmpi_status_f2f08_f08", "mpi_status_f082f_f08", "pmpi_status_f082f_f08";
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
